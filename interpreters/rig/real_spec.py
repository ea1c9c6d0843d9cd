"""The description of a real rig: its TOML file, and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.driver import ArmSettings
from showharness.interpreters.cameras.source import CameraSettings
from showharness.interpreters.limits import Limits
from showharness.interpreters.plugins import find_driver
from showharness.interpreters.rig.calibration import ArmCalibration, Calibration
from showharness.tables import Name, Table, left_first
from showharness.types import Setup

REFERENCE = "scene"


def _by_driver(kind: Literal["arms", "cameras"], common: type[Table]) -> BeforeValidator:
    def parse(table: Any) -> Any:
        named = isinstance(table, dict) and isinstance(table.get("driver"), str)
        settings = find_driver(kind, table["driver"]).Settings if named else common
        return settings.model_validate(table)

    return BeforeValidator(parse)


class RigFile(Table):
    version: Literal[1]
    arms: Annotated[
        dict[Name, Annotated[ArmSettings, _by_driver("arms", ArmSettings)]],
        Field(min_length=1, max_length=2),
        AfterValidator(left_first),
    ]
    cameras: Annotated[
        dict[Name, Annotated[CameraSettings, _by_driver("cameras", CameraSettings)]],
        Field(max_length=8),
    ]
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if REFERENCE not in self.cameras:
            raise ValueError(f"add [cameras.{REFERENCE}]: directions are as that camera sees them")
        addresses = [arm.address for arm in self.arms.values()]
        for taken in (addresses, [camera.device for camera in self.cameras.values()]):
            if twice := [name for name in taken if name and taken.count(name) > 1]:
                raise ValueError(f"{twice[0]} is named twice")
        return self


@dataclass(frozen=True)
class RealSpec:
    path: Path
    arms: Mapping[str, ArmSettings]
    cameras: Mapping[str, CameraSettings]
    limits: Limits
    idle: Mapping[str, ArmSettings] = field(default_factory=dict)
    """The arm of a pair that is not in use. It is read for every step, and never commanded."""

    @classmethod
    def parse(cls, path: Path, document: dict[str, Any]) -> Self:
        file = RigFile.model_validate(document)
        return cls(path, file.arms, file.cameras, file.limits)

    def only(self, arm: str) -> Self:
        """One arm of two, without the other's wrist camera."""
        (other,) = self.arms.keys() - {arm}
        cameras = {name: c for name, c in self.cameras.items() if name != f"wrist_{other}"}
        idle = {other: self.arms[other]}
        return replace(self, arms={arm: self.arms[arm]}, cameras=cameras, idle=idle)

    def recorded_name(self, camera: str) -> str:
        """One arm of two records as a single arm does."""
        return "wrist" if self.idle and camera.removeprefix("wrist_") in self.arms else camera

    @property
    def setup(self) -> Setup:
        """The reference camera is first, whatever the order in the file."""
        names = sorted(map(self.recorded_name, self.cameras), key=lambda n: (n != REFERENCE, n))
        return Setup(len(self.arms), tuple(names))

    @property
    def all_arms(self) -> dict[str, ArmSettings]:
        return {**self.arms, **self.idle}

    @property
    def paired(self) -> bool:
        return len(self.all_arms) == 2

    @property
    def folder(self) -> Path:
        return self.path.with_suffix(".calibration")

    def picture_path(self, camera: str) -> Path:
        return self.folder / f"{camera}.png"

    def measured(self, arm: str) -> ArmCalibration:
        """What was measured with another tool, or another model of arm, counts for nothing."""
        blank, found = self._blank(arm), Calibration.read(self.folder).arms.get(arm)
        if found is None or self._changed(arm, found):
            return blank
        return found.model_copy(update={"model": blank.model})

    def remember(self, arm: str, **measured: object) -> None:
        """Add to an arm's calibration, on the disk."""
        updated = ArmCalibration.model_validate(dict(self.measured(arm)) | measured)
        Calibration(arms=Calibration.read(self.folder).arms | {arm: updated}).write(self.folder)

    def unfilled(self, cameras: bool = True) -> list[str]:
        arms = [f"address in [arms.{n}]" for n, a in self.all_arms.items() if not a.address]
        devices = [f"device in [cameras.{n}]" for n, c in self.cameras.items() if not c.device]
        return arms + devices * cameras

    def uncalibrated(self, cameras: bool = True) -> list[str]:
        arms = {n: self.measured(n).missing(self.paired, cameras) for n in self.all_arms}
        for name, found in Calibration.read(self.folder).arms.items():
            if name in arms and (changed := self._changed(name, found)):
                arms[name][-1] += f" (they were measured with another {changed})"
        pictures = [n for n in self.cameras if cameras and not self.picture_path(n).exists()]
        gaps = {f"{name}'s": missing for name, missing in arms.items()} | {"pictures of": pictures}
        return [f"{whose} {', '.join(missing)}" for whose, missing in gaps.items() if missing]

    def require(self, calibrated: bool = True, cameras: bool = True) -> None:
        """Refuse with all that is missing, at once."""
        mends = []
        if unfilled := self.unfilled(cameras):
            mends.append(f"Fill in: {'; '.join(unfilled)}.")
        if calibrated and (gaps := self.uncalibrated(cameras)):
            mends.append(f"Run `showharness rig calibrate` for: {'; '.join(gaps)}.")
        if mends:
            raise ShowHarnessError(f"The rig {self.path} is not ready. {' '.join(mends)}")

    def _blank(self, arm: str) -> ArmCalibration:
        settings = self.all_arms[arm]
        tool = settings.tool_offset, settings.finger_reach
        return ArmCalibration(tool=tool, model=str(getattr(settings, "model", "")))

    def _changed(self, arm: str, found: ArmCalibration) -> str | None:
        """The key that is no longer as it was at calibration, if there is one."""
        settings, now, model = self.all_arms[arm], self._blank(arm), found.model
        if model is None and settings.driver == "piper":  # version 1 knew only the plain Piper
            model = "piper"
        if model not in (None, now.model):
            return "model"
        return None if found.tool == now.tool else "tool_offset or finger_reach"
