"""Checks that a real rig's cameras see what they saw at calibration.

A camera that has moved, or is swapped with another, has a *drift*. No policy may move the arms
while a camera has a drift.
"""

import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from showharness.files import atomic_write
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.cameras.drift import CameraDrift, find_drifts
from showharness.interpreters.rig.calibration import read_picture
from showharness.interpreters.rig.real_spec import REFERENCE_CAMERA, RealRigSpec
from showharness.types import Picture

ACCEPT_ADVICE = (
    " If the change is intended, give the command --accept-cameras, or call "
    "rig.accept_cameras() in Python."
)


class CameraMonitor:
    """Compares the cameras with their calibration pictures, and remembers the failures.

    A failure counts until a comparison passes with the arms at home, even if the program is
    restarted. It is stored in the calibration folder as a PNG file, which overlays the two pictures
    and has the problem in its metadata. A new calibration picture cancels the failure.
    """

    def __init__(self, spec: RealRigSpec) -> None:
        self._spec = spec
        # Also load the idle arm's wrist picture, because its camera may be swapped with one in use.
        unused = (f"wrist_{arm}" for arm in spec.idle_arms)
        names = [*spec.cameras, *(name for name in unused if spec.picture_path(name).exists())]
        self._references = {name: read_picture(spec.picture_path(name)) for name in names}
        self._failures = {
            name: drift for name in spec.cameras if (drift := self._load_failure(name))
        }
        self._saved_problems: dict[str, str] = {}
        """The problem that was last saved for each camera, so that it is saved only once."""
        self._accepted: dict[str, Picture | None] = {}
        """What each accepted camera sees at home, once the arms have been there."""
        self.drifts = list(self._failures.values())
        """The drifts that the last comparison found, without those that a person has accepted."""

    @property
    def has_swapped_cameras(self) -> bool:
        """Whether any camera is swapped with another."""
        return any(drift.swapped for drift in self.drifts)

    def has_moved(self, camera: str) -> bool:
        """Return whether a camera is known to have a drift, even one that a person has accepted."""
        return camera in self._failures

    def comparable_cameras(self, at_home: bool, gripping: bool) -> Collection[str]:
        """Return the names of the cameras that can be compared in full.

        A full comparison needs the arms at their home poses. A wrist camera also needs an open
        gripper, because the open fingers are its landmarks.
        """
        if not at_home:
            return []
        return [REFERENCE_CAMERA] if gripping else list(self._spec.cameras)

    def compare(
        self, pictures: Mapping[str, Picture], settled: Collection[str]
    ) -> list[CameraDrift]:
        """Compare pictures with the calibration, and return the drifts that are not accepted.

        This also saves each new failure on the disk, and deletes each failure that has been fixed.

        Args:
            pictures: The current picture of each camera, by name.
            settled: The cameras that can be compared in full. Only these can clear a failure.
        """
        detected = {
            drift.camera: drift
            for drift in find_drifts(pictures, self._references, settled, [REFERENCE_CAMERA])
        }
        for name in pictures:
            earlier = self._failures.get(name)
            # A partial comparison must not replace a known swap with a smaller problem.
            if name in detected and (name in settled or not (earlier and earlier.swapped)):
                self._save_failure(detected[name])
            elif earlier and name in settled:
                del self._failures[name]
                self._accepted.pop(name, None)
                self._saved_problems.pop(name, None)
                with suppress(OSError):
                    self._overlay_path(name).unlink()
        for name, picture in self._accepted.items():
            if picture is None and name in settled and name in pictures:
                self._accepted[name] = pictures[name]
        self.drifts = [
            drift
            for drift in self._failures.values()
            if not self._is_accepted(drift, pictures, settled)
        ]
        return self.drifts

    def accept(self) -> None:
        """Accept the cameras that have moved. Raise a `CameraFault` if any cameras are swapped."""
        if self.has_swapped_cameras:
            self.require_no_drift()
        self._accepted |= {drift.camera: None for drift in self.drifts}

    def require_no_drift(self) -> None:
        """Raise a `CameraFault` if there is a drift that is not accepted."""
        if self.drifts:
            rule = (
                "No policy moves the arm until the cameras pass a comparison at home. If you have "
                "fixed this already, run `showharness rig home` and open the gripper."
            )
            raise CameraFault(
                f"{self.describe()} {rule}{'' if self.has_swapped_cameras else ACCEPT_ADVICE}"
            )

    def describe(self) -> str:
        """Return a message that lists the drifts, with the fix for the most serious one."""
        worst = max(self.drifts, key=lambda drift: drift.swapped)
        problems = " ".join(map(str, self.drifts))
        return f"{problems} See {self._overlay_path(worst.camera)}. {worst.fix}"

    def _is_accepted(
        self, drift: CameraDrift, pictures: Mapping[str, Picture], settled: Collection[str]
    ) -> bool:
        """Return whether a drift is accepted. A camera that moves again loses its acceptance."""
        name = drift.camera
        if drift.swapped or name not in self._accepted:
            return False
        accepted_picture = self._accepted[name]
        if accepted_picture is not None and find_drifts(
            {name: pictures[name]}, {name: accepted_picture}, settled, [REFERENCE_CAMERA]
        ):
            del self._accepted[name]
        return name in self._accepted

    def _save_failure(self, drift: CameraDrift) -> None:
        """Record a failure in memory and, if the folder is writable, on the disk."""
        name = drift.camera
        self._failures[name] = drift
        if self._saved_problems.get(name) == drift.problem:
            return
        self._saved_problems[name] = drift.problem
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text(self._metadata_key(name), drift.problem)
        with suppress(OSError), atomic_write(self._overlay_path(name)) as file:
            Image.fromarray(drift.overlay).save(file, "PNG", pnginfo=metadata)

    def _load_failure(self, name: str) -> CameraDrift | None:
        """Return the failure that an earlier run saved for this camera, if there is one."""
        with suppress(OSError), Image.open(self._overlay_path(name)) as overlay:
            if problem := overlay.info.get(self._metadata_key(name)):
                return CameraDrift(name, problem, np.array(overlay.convert("RGB")))
        return None

    def _metadata_key(self, name: str) -> str:
        """Return the PNG metadata key, which ties a failure to one calibration picture."""
        return f"Differs from {zlib.crc32(self._references[name].tobytes()):08x}"

    def _overlay_path(self, name: str) -> Path:
        return self._spec.calibration_folder / f"overlay-{name}.png"
