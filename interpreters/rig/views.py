"""Whether a real rig's cameras see what they saw at calibration. If not, no policy drives."""

import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from showharness.files import atomic_write
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.cameras.drift import Drift, find_drifts
from showharness.interpreters.rig.calibration import read_picture
from showharness.interpreters.rig.real_spec import REFERENCE, RealSpec
from showharness.types import Picture

ACCEPT = (
    " If the change is intended, give the command --accept-cameras, or call "
    "rig.accept_cameras() in Python."
)


class Views:
    """A failed comparison stands until one passes at home, also from one program to the next.

    It is kept as the camera's overlay in the calibration folder, with the problem in the PNG's
    text. A new calibration picture voids it.
    """

    def __init__(self, spec: RealSpec) -> None:
        self._spec = spec
        unused = (f"wrist_{arm}" for arm in spec.idle)  # one in use may be swapped with it
        names = [*spec.cameras, *(name for name in unused if spec.picture_path(name).exists())]
        self._then = {name: read_picture(spec.picture_path(name)) for name in names}
        self._failed = {name: drift for name in spec.cameras if (drift := self._recall(name))}
        self._written: dict[str, str] = {}
        self._accepted: dict[str, Picture | None] = {}
        """What each accepted camera sees at home, once the arms have been there."""
        self.drifts = list(self._failed.values())
        """What the last comparison found, and no person has accepted."""

    @property
    def swapped(self) -> bool:
        return any(drift.swapped for drift in self.drifts)

    def settled(self, at_home: bool, gripping: bool) -> Collection[str]:
        """The cameras that can be compared in full. A wrist camera's landmarks are open fingers."""
        if not at_home:
            return []
        return [REFERENCE] if gripping else list(self._spec.cameras)

    def compare(self, now: Mapping[str, Picture], settled: Collection[str]) -> list[Drift]:
        found = {d.camera: d for d in find_drifts(now, self._then, settled, [REFERENCE])}
        for name in now:
            known = self._failed.get(name)
            if name in found and (name in settled or not (known and known.swapped)):
                self._remember(found[name])
            elif known and name in settled:
                del self._failed[name]
                self._accepted.pop(name, None)
                self._written.pop(name, None)
                with suppress(OSError):
                    self._path(name).unlink()
        for name, picture in self._accepted.items():
            if picture is None and name in settled and name in now:
                self._accepted[name] = now[name]
        self.drifts = [d for d in self._failed.values() if not self._is_accepted(d, now, settled)]
        return self.drifts

    def accept(self) -> None:
        """Take the cameras that the last comparison found moved as they are."""
        if self.swapped:
            self.require()
        self._accepted |= {drift.camera: None for drift in self.drifts}

    def require(self) -> None:
        if self.drifts:
            rule = (
                "No policy moves the arm until the cameras pass a comparison at home. If you have "
                "mended this already, run `showharness rig home` and open the gripper."
            )
            raise CameraFault(f"{self.describe()} {rule}{'' if self.swapped else ACCEPT}")

    def describe(self) -> str:
        first = max(self.drifts, key=lambda drift: drift.swapped)
        return f"{' '.join(map(str, self.drifts))} See {self._path(first.camera)}. {first.mend}"

    def _is_accepted(
        self, drift: Drift, now: Mapping[str, Picture], settled: Collection[str]
    ) -> bool:
        """A camera that moves again has to be accepted again."""
        if drift.swapped or (name := drift.camera) not in self._accepted:
            return False
        then = self._accepted[name]
        if then is not None and find_drifts({name: now[name]}, {name: then}, settled, [REFERENCE]):
            del self._accepted[name]
        return name in self._accepted

    def _remember(self, drift: Drift) -> None:
        self._failed[name := drift.camera] = drift
        if self._written.get(name) == drift.problem:
            return
        self._written[name], text = drift.problem, PngImagePlugin.PngInfo()
        text.add_text(self._key(name), drift.problem)
        with suppress(OSError), atomic_write(self._path(name)) as file:  # it may be read-only
            Image.fromarray(drift.overlay).save(file, "PNG", pnginfo=text)

    def _recall(self, name: str) -> Drift | None:
        with suppress(OSError), Image.open(self._path(name)) as overlay:
            if problem := overlay.info.get(self._key(name)):
                return Drift(name, problem, np.array(overlay.convert("RGB")))
        return None

    def _key(self, name: str) -> str:
        return f"Differs from {zlib.crc32(self._then[name].tobytes()):08x}"

    def _path(self, name: str) -> Path:
        return self._spec.folder / f"overlay-{name}.png"
