"""The cameras' part of `rig check`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from showharness.errors import ShowHarnessError, reason
from showharness.interpreters.cameras.source import CameraSettings
from showharness.interpreters.cameras.stream import Stream
from showharness.interpreters.plugins import Finding, find_driver
from showharness.interpreters.rig.real_spec import RealSpec
from showharness.interpreters.rig.views import Views
from showharness.types import Picture

TILE, COLUMNS = (480, 360), 4


@dataclass
class CameraInspection:
    spec: RealSpec
    pictures: dict[str, Picture] = field(default_factory=dict)
    """By the label that each has in the snapshot."""

    def named(self, name: str) -> Iterator[Finding]:
        if (settings := self.spec.cameras[name]).device:
            yield Finding("camera", *self._look(name, settings))

    def unnamed(self) -> Iterator[Finding]:
        """While a device is not filled in: its driver's other cameras, opened one at a time."""
        cameras, number = self.spec.cameras.values(), 0
        taken = {Path(camera.device).resolve() for camera in cameras if camera.device}
        unfilled = {camera.driver: camera for camera in reversed([*cameras]) if not camera.device}
        for driver, settings in unfilled.items():
            try:
                devices = find_driver("cameras", driver).devices()
            except Exception as error:  # whatever an SDK throws, the other checks go on
                yield Finding("cameras", False, f"{driver} cannot list them: {reason(error)}.")
                continue
            if not (free := [device for device in devices if Path(device).resolve() not in taken]):
                yield Finding("cameras", False, f"The driver {driver} finds no free camera.")
            for device in free:
                label = f"found {(number := number + 1)}"
                ok, detail = self._look(label, settings.model_copy(update={"device": device}))
                yield Finding(label, ok, f'driver = "{driver}", device = "{device}": {detail}')

    def compared(self, at_home: bool, gripping: bool) -> Iterator[Finding]:
        views = Views(self.spec)
        now = {name: self.pictures[name] for name in self.spec.cameras if name in self.pictures}
        settled = views.settled(at_home, gripping)
        drifts = {drift.camera: drift for drift in views.compare(now, settled)}
        for name in now:
            if drift := drifts.get(name):
                self.pictures[f"{name}, then and now"] = drift.overlay
                again = "" if name in settled else " Then go home, and check again."
                yield Finding(f"{name}: view", False, f"{drift} {drift.mend}{again}")
            elif name in settled:
                yield Finding(f"{name}: view", True, "as at calibration")
            else:
                partly = "compared only in part, as the arm is not home with its gripper open"
                yield Finding(f"{name}: view", True, partly)

    def _look(self, label: str, settings: CameraSettings) -> tuple[bool, str]:
        try:
            with closing(Stream(label, settings)) as stream:
                stream.read()
                stream.outdate()
                self.pictures[label] = picture = stream.read()
                height, width, _ = picture.shape
                return True, f"{width}x{height}, {stream.rate:.0f} pictures a second"
        except ShowHarnessError as error:
            return False, str(error)


def write_sheet(pictures: dict[str, Picture], path: Path) -> None:
    (width, height), rows = TILE, (len(pictures) - 1) // COLUMNS + 1
    sheet = Image.new("RGB", (width * min(len(pictures), COLUMNS), height * rows))
    for i, (label, picture) in enumerate(sorted(pictures.items())):
        tile = ImageOps.pad(Image.fromarray(picture), TILE)
        ImageDraw.Draw(tile).text(
            (8, 6), label, "white", font_size=22, stroke_width=2, stroke_fill="black"
        )
        sheet.paste(tile, (i % COLUMNS * width, i // COLUMNS * height))
    sheet.save(path)
