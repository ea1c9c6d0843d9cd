"""The arm driver `rehearsal`, which drives an arm in MuJoCo in real time.

A rehearsal is a simulated rig on which you practise the commands for real hardware. Its arms and
cameras share one MuJoCo world, whose state is saved in a folder.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from pydantic import model_validator

from showharness.errors import unknown_name_error
from showharness.interpreters.arms import Force, Frames, Vector
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.arms.franka import FrankaSettings
from showharness.interpreters.arms.piper import PiperSettings
from showharness.interpreters.arms.piper_models import NEW_GEOMETRY_FIRMWARE, piper_chain
from showharness.interpreters.driver_lookup import CheckResult
from showharness.sim.rehearsal.scene import RigKind
from showharness.sim.rehearsal.sharing import shared_world


class RehearsalArmSettings(ArmSettings):
    """The keys of a rehearsal arm in the rig file. Its `address` is `WORLD_FOLDER/ARM_NAME`."""

    kind: RigKind

    @model_validator(mode="before")
    @classmethod
    def _add_real_arm_defaults(cls, section: Any) -> Any:
        """Use the real arm's default for each key that the arm's section in the rig file omits."""
        real_settings = FrankaSettings if section.get("kind") == "franka" else PiperSettings
        common_keys = set(ArmSettings.model_fields)
        defaults = real_settings(driver="rehearsal").model_dump(include=common_keys)
        return defaults | section


class RehearsalArm(Driver):
    """A driver with the real arm's kinematic chain, whose measurements come from MuJoCo."""

    Settings = RehearsalArmSettings

    def __init__(self, settings: RehearsalArmSettings) -> None:
        self._opening = settings.opening
        if settings.kind == "franka":
            self.chain = FrankaSettings(driver=settings.driver).chain()
        else:
            self.chain = piper_chain(NEW_GEOMETRY_FIRMWARE)
            self.rest = np.zeros(6)  # a Piper is folded when all six joint angles are zero
        with ExitStack() as stack:
            world, name = stack.enter_context(shared_world(settings.address, settings.kind))
            if name not in world.arms:
                raise unknown_name_error("arm at the end of the address", name, world.arms)
            self._world = world
            self._name = name
            self._servos = world.arms[name]
            self._resources = stack.pop_all()  # nothing failed, so keep the world until `close`

    def joints(self) -> Vector:
        with self._world.reading():
            return self._servos.joints()

    def width(self) -> float:
        with self._world.reading():
            return self._servos.width()

    def move(self, joints: Vector, seconds: float) -> None:
        with self._world.commanding():
            self._servos.move(joints, seconds)

    def grip(self, closed: bool) -> None:
        with self._world.commanding():
            self._servos.grip(0 if closed else self._opening)

    def moving(self) -> bool:
        with self._world.reading():
            return self._servos.is_moving()

    def hold(self) -> None:
        with self._world.commanding():
            self._servos.hold()

    def force(self) -> Force:
        with self._world.reading():
            return Force(self._servos.force(), measured=True)

    def flange(self) -> Frames:
        with self._world.reading():
            return self._servos.flange()

    def identity(self) -> str:
        return f"rehearsal {self._world.kind} {self._name}"

    def close(self) -> None:
        self._resources.close()

    def findings(self) -> Iterator[CheckResult]:
        folder = self._world.folder
        yield CheckResult("rehearsal", True, f"simulated, with its state and pictures in {folder}")
