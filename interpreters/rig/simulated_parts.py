"""A simulator's arms and cameras, in the form that interpreters and sessions use."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import PlannedMotion, Refusal, Setpoint, Vector
from showharness.interpreters.simulator import Simulator
from showharness.types import ArmState, Picture


@dataclass(frozen=True)
class SimulatedArm:
    """One arm of a simulator."""

    simulator: Simulator
    index: int

    def state(self) -> ArmState:
        """Return the arm's state, validated and converted to plain Python numbers."""
        state = self.simulator.arm_states()[self.index]
        pose = tuple(map(float, state.pose))
        width = float(state.gripper_width)
        if len(pose) != 7 or not np.isfinite([*pose, width]).all() or not any(pose[3:]):
            raise ShowHarnessError(
                f"{type(self.simulator).__name__}.arm_states() gave the pose {pose} and the width "
                f"{width}. A pose is x, y and z and then a quaternion x, y, z, w, all finite."
            )
        joints = tuple(map(float, state.joints))
        return ArmState(pose, joints, max(0.0, width), bool(state.gripper_closed))

    def plan(self, target: Setpoint) -> PlannedMotion | Refusal:
        reason = self.simulator.refusal(self.index, deepcopy(target))
        return Refusal(reason) if reason else PlannedMotion(target)

    def start(self, motion: PlannedMotion) -> None:
        """Do nothing, because the rig moves all of a simulator's arms in one call."""

    def moving(self) -> bool:
        return False

    def hold(self) -> None:
        self.simulator.hold(self.index)

    def recover(self) -> None:
        """Do nothing, because a simulated arm has no faults."""


@dataclass(frozen=True)
class SimulatedCamera:
    """One camera of a simulator."""

    simulator: Simulator
    name: str

    def read(self) -> Picture:
        """Return a copy of the picture, because a renderer may draw into the same array again."""
        picture = np.array(self.simulator.picture(self.name), order="C")
        if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
            raise ShowHarnessError(
                f"{type(self.simulator).__name__}.picture({self.name!r}) gave {picture.dtype} of "
                f"shape {picture.shape}. Return RGB as uint8, of shape (height, width, 3)."
            )
        return picture

    def project(self, point: Vector, arm: int) -> tuple[float, float] | None:
        """Return where a point appears in the picture. All simulated arms share one frame."""
        position = self.simulator.project(self.name, point.copy())
        return None if position is None else (float(position[0]), float(position[1]))

    def close(self) -> None:
        """Do nothing, because the simulator closes its own renderer."""
