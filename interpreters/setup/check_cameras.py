"""The cameras' part of `rig check`.

The *snapshot* is the image that the command saves: a grid of the pictures that it took.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from showharness.errors import ShowHarnessError, one_line
from showharness.files import atomic_write
from showharness.interpreters.cameras.source import CameraSettings
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.driver_lookup import CheckResult, find_driver
from showharness.interpreters.rig.camera_monitor import CameraMonitor
from showharness.interpreters.rig.real_spec import RealRigSpec
from showharness.interpreters.setup.geometry import label_geometry
from showharness.types import Picture

TILE_SIZE = (480, 360)
"""The width and height of each picture in the snapshot, in pixels."""
COLUMNS = 4
"""The most pictures in one row of the snapshot."""


@dataclass
class CameraChecker:
    """Tests a real rig's cameras, and keeps the pictures that they take."""

    spec: RealRigSpec
    pictures: dict[str, Picture] = field(default_factory=dict)
    """The pictures that the checks took, by their label in the snapshot."""

    def check_camera(self, name: str) -> Iterator[CheckResult]:
        """Test one camera of the rig file, if its device is filled in."""
        settings = self.spec.cameras[name]
        if settings.device:
            yield CheckResult("camera", *self._take_picture(name, settings))

    def check_unused_devices(self) -> Iterator[CheckResult]:
        """Test the connected cameras that the rig file does not name, one at a time.

        This helps the user to fill in the file, so it covers only drivers with an empty `device`.
        """
        cameras = self.spec.cameras.values()
        number = 0
        used_devices = {Path(camera.device).resolve() for camera in cameras if camera.device}
        # Reversed, so that each driver gets the settings of its first camera without a device.
        settings_by_driver = {
            camera.driver: camera for camera in reversed([*cameras]) if not camera.device
        }
        for driver, settings in settings_by_driver.items():
            try:
                devices = find_driver("cameras", driver).devices()
            except Exception as error:  # whatever an SDK throws, the other checks go on
                yield CheckResult(
                    "cameras", False, f"{driver} cannot list them: {one_line(error)}."
                )
                continue
            free_devices = [
                device for device in devices if Path(device).resolve() not in used_devices
            ]
            if not free_devices:
                yield CheckResult("cameras", False, f"The driver {driver} finds no free camera.")
            for device in free_devices:
                number += 1
                label = f"found {number}"
                ok, detail = self._take_picture(
                    label, settings.model_copy(update={"device": device})
                )
                yield CheckResult(label, ok, f'driver = "{driver}", device = "{device}": {detail}')

    def compare_with_calibration(self, at_home: bool, gripping: bool) -> Iterator[CheckResult]:
        """Report each camera's geometry, and compare its picture with that from calibration."""
        monitor = CameraMonitor(self.spec)
        current = {name: self.pictures[name] for name in self.spec.cameras if name in self.pictures}
        settled = monitor.comparable_cameras(at_home, gripping)
        drifts = {drift.camera: drift for drift in monitor.compare(current, settled)}
        for name in current:
            yield from self._report_geometry(name, has_moved=name in drifts)
            if drift := drifts.get(name):
                self.pictures[f"{name}, then and now"] = drift.overlay
                next_step = "" if name in settled else " Then go home, and check again."
                yield CheckResult(f"{name}: view", False, f"{drift} {drift.fix}{next_step}")
            elif name in settled:
                yield CheckResult(f"{name}: view", True, "as at calibration")
            else:
                detail = "compared only in part, because the arm is not home with its gripper open"
                yield CheckResult(f"{name}: view", True, detail)

    def _report_geometry(self, name: str, has_moved: bool) -> Iterator[CheckResult]:
        """Say whether a camera has geometry for each arm that it sees. It is optional."""
        arms = list(self.spec.arms)
        fix = "Run `showharness rig calibrate --geometry`"
        for index in self.spec.setup.arms_seen_by(name):
            geometry = self.spec.read_calibration(arms[index]).cameras.get(name)
            if geometry is None:
                detail = f"none, so GUMI draws no marks on this picture. {fix} if you want them"
            elif not geometry.matches(self.spec.cameras[name]):
                detail = f"not used, because it was measured at another size or rotation. {fix}"
            elif has_moved:
                detail = "not used, because the view has changed"
            else:
                detail = f"known, with an error of {geometry.describe_error()}"
            yield CheckResult(label_geometry(self.spec, name, arms[index]), True, detail)

    def _take_picture(self, label: str, settings: CameraSettings) -> tuple[bool, str]:
        """Take a picture, and return whether that worked and a line for the report."""
        try:
            with closing(CameraStream(label, settings)) as stream:
                stream.read()
                stream.discard_earlier_pictures()
                self.pictures[label] = picture = stream.read()
                height, width, _ = picture.shape
                return True, f"{width}x{height}, {stream.rate:.0f} pictures a second"
        except ShowHarnessError as error:
            return False, str(error)


def write_picture_grid(pictures: dict[str, Picture], path: Path) -> None:
    """Save the pictures as one image: a grid with a label on each picture."""
    width, height = TILE_SIZE
    rows = (len(pictures) - 1) // COLUMNS + 1
    grid = Image.new("RGB", (width * min(len(pictures), COLUMNS), height * rows))
    for i, (label, picture) in enumerate(sorted(pictures.items())):
        tile = ImageOps.pad(Image.fromarray(picture), TILE_SIZE)
        ImageDraw.Draw(tile).text(
            (8, 6), label, "white", font_size=22, stroke_width=2, stroke_fill="black"
        )
        grid.paste(tile, (i % COLUMNS * width, i // COLUMNS * height))
    with atomic_write(path) as file:
        grid.save(file, "PNG")
