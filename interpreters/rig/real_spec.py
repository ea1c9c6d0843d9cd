"""The description of a real rig: its TOML file, and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from showharness.config import Name, StrictConfig, left_first
from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.driver import ArmSettings
from showharness.interpreters.cameras.source import CameraSettings
from showharness.interpreters.driver_lookup import find_driver
from showharness.interpreters.limits import SafetyLimits
from showharness.interpreters.rig.calibration import ArmCalibration, Calibration
from showharness.types import Setup

REFERENCE_CAMERA = "scene"
"""The name of the camera whose picture defines the directions, such as left and forward."""


def _driver_validator(
    kind: Literal["arms", "cameras"], common: type[StrictConfig]
) -> BeforeValidator:
    """Return a validator that parses a TOML table with the settings class of its `driver`.

    A table that names no driver is parsed with `common`, which reports what is missing.
    """

    def parse(table: Any) -> Any:
        has_driver = isinstance(table, dict) and isinstance(table.get("driver"), str)
        settings_class = find_driver(kind, table["driver"]).Settings if has_driver else common
        return settings_class.model_validate(table)

    return BeforeValidator(parse)


class RigFile(StrictConfig):
    """The contents of a real rig's TOML file."""

    version: Literal[1]
    arms: Annotated[
        dict[Name, Annotated[ArmSettings, _driver_validator("arms", ArmSettings)]],
        Field(min_length=1, max_length=2),
        AfterValidator(left_first),
    ]
    cameras: Annotated[
        dict[Name, Annotated[CameraSettings, _driver_validator("cameras", CameraSettings)]],
        Field(max_length=8),
    ]
    limits: SafetyLimits = SafetyLimits()

    @model_validator(mode="after")
    def _check_cameras_and_addresses(self) -> Self:
        if REFERENCE_CAMERA not in self.cameras:
            raise ValueError(
                f"add [cameras.{REFERENCE_CAMERA}]: directions are as that camera sees them"
            )
        addresses = [arm.address for arm in self.arms.values()]
        devices = [camera.device for camera in self.cameras.values()]
        for names in (addresses, devices):
            duplicates = [name for name in names if name and names.count(name) > 1]
            if duplicates:
                raise ValueError(f"{duplicates[0]} is named twice")
        return self


@dataclass(frozen=True)
class RealRigSpec:
    """The settings of a real rig, with access to its calibration on the disk."""

    path: Path
    """The rig's TOML file."""
    arms: Mapping[str, ArmSettings]
    """The arms in use, by name. The left arm is first."""
    cameras: Mapping[str, CameraSettings]
    limits: SafetyLimits
    idle_arms: Mapping[str, ArmSettings] = field(default_factory=dict)
    """The arm of a pair that is not in use. It is read for every step, and never commanded."""

    @classmethod
    def parse(cls, path: Path, document: dict[str, Any]) -> Self:
        """Validate the TOML `document` that was read from `path`."""
        file = RigFile.model_validate(document)
        return cls(path, file.arms, file.cameras, file.limits)

    def with_only_arm(self, arm: str) -> Self:
        """Return the description for using one arm of two, without the idle arm's wrist camera."""
        (other,) = self.arms.keys() - {arm}
        cameras = {
            name: camera for name, camera in self.cameras.items() if name != f"wrist_{other}"
        }
        idle_settings = {other: self.arms[other]}
        return replace(self, arms={arm: self.arms[arm]}, cameras=cameras, idle_arms=idle_settings)

    def recorded_name(self, camera: str) -> str:
        """Return a camera's name in observations and datasets.

        When only one arm of two is used, its wrist camera is `wrist`, as on a rig with one arm.
        """
        return "wrist" if self.idle_arms and camera.removeprefix("wrist_") in self.arms else camera

    @property
    def setup(self) -> Setup:
        """The number of arms in use and the camera names, with the scene camera always first."""
        names = sorted(
            map(self.recorded_name, self.cameras), key=lambda name: (name != REFERENCE_CAMERA, name)
        )
        return Setup(len(self.arms), tuple(names))

    @property
    def all_arms(self) -> dict[str, ArmSettings]:
        """The arms in use and the idle arm, by name."""
        return {**self.arms, **self.idle_arms}

    @property
    def has_two_arms(self) -> bool:
        """Whether the rig has two arms, even if only one is in use."""
        return len(self.all_arms) == 2

    @property
    def calibration_folder(self) -> Path:
        """The folder beside the rig file that holds the calibration."""
        return self.path.with_suffix(".calibration")

    def picture_path(self, camera: str) -> Path:
        """Return the path of the picture that a camera took at calibration."""
        return self.calibration_folder / f"{camera}.png"

    def read_calibration(self, arm: str) -> ArmCalibration:
        """Read an arm's calibration. It is empty if it was made with another tool or arm model."""
        blank = self._blank_calibration(arm)
        stored = Calibration.read(self.calibration_folder).arms.get(arm)
        if stored is None or self._changed_setting(arm, stored):
            return blank
        return stored.model_copy(update={"model": blank.model})

    def update_calibration(self, arm: str, **measurements: object) -> None:
        """Add measurements to an arm's calibration, and save it."""
        updated = ArmCalibration.model_validate(dict(self.read_calibration(arm)) | measurements)
        Calibration(arms=Calibration.read(self.calibration_folder).arms | {arm: updated}).write(
            self.calibration_folder
        )

    def forget_geometry(self, camera: str) -> None:
        """Delete a camera's geometry from the calibration of every arm."""
        for arm in self.all_arms:
            geometries = dict(self.read_calibration(arm).cameras)
            if geometries.pop(camera, None):
                self.update_calibration(arm, cameras=geometries)

    def empty_settings(self, cameras: bool = True) -> list[str]:
        """List the rig file's empty `address` keys and, if `cameras`, its empty `device` keys."""
        addresses = [
            f"address in [arms.{name}]" for name, arm in self.all_arms.items() if not arm.address
        ]
        devices = [
            f"device in [cameras.{name}]"
            for name, camera in self.cameras.items()
            if not camera.device
        ]
        return addresses + devices if cameras else addresses

    def missing_calibration(self, cameras: bool = True) -> list[str]:
        """Return what still has to be calibrated, as phrases for a message.

        If `cameras` is false, the directions and the pictures are not needed.
        """
        missing = {
            name: self.read_calibration(name).missing_measurements(self.has_two_arms, cameras)
            for name in self.all_arms
        }
        for name, stored in Calibration.read(self.calibration_folder).arms.items():
            if name in missing and (setting := self._changed_setting(name, stored)):
                missing[name][-1] += f" (they were measured with another {setting})"
        phrases = [f"{name}'s {', '.join(items)}" for name, items in missing.items() if items]
        if cameras:
            without_picture = [
                name for name in self.cameras if not self.picture_path(name).exists()
            ]
            if without_picture:
                phrases.append(f"pictures of {', '.join(without_picture)}")
        return phrases

    def require_complete(self, calibrated: bool = True, cameras: bool = True) -> None:
        """Raise one error that lists everything missing from the rig file and the calibration."""
        fixes = []
        if empty_keys := self.empty_settings(cameras):
            fixes.append(f"Fill in: {'; '.join(empty_keys)}.")
        if calibrated and (missing := self.missing_calibration(cameras)):
            fixes.append(f"Run `showharness rig calibrate` for: {'; '.join(missing)}.")
        if fixes:
            raise ShowHarnessError(f"The rig {self.path} is not ready. {' '.join(fixes)}")

    def _blank_calibration(self, arm: str) -> ArmCalibration:
        settings = self.all_arms[arm]
        tool = settings.tool_offset, settings.finger_reach
        return ArmCalibration(tool=tool, model=str(getattr(settings, "model", "")))

    def _changed_setting(self, arm: str, stored: ArmCalibration) -> str | None:
        """Return the key of the rig file that has changed since the calibration, if any."""
        settings = self.all_arms[arm]
        current = self._blank_calibration(arm)
        model = stored.model
        if model is None and settings.driver == "piper":  # version 1 knew only the plain Piper
            model = "piper"
        if model not in (None, current.model):
            return "model"
        return None if stored.tool == current.tool else "tool_offset or finger_reach"
