"""A Panda, through frankx, for labs that have it built. No move was ever run through it."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Literal

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Frames, Vector, franka
from showharness.interpreters.arms.driver import RECOVER, ArmSettings, Driver
from showharness.interpreters.arms.franka import GRIPPER_SPEED, FrankaSettings, faults
from showharness.interpreters.plugins import Finding, import_sdk, sdk_finding

MEND = "It has no wheel for this Python: docs/franka.md says how to build it."
TOP_JOINT_SPEED = 2.61
GENTLE = 0.1
"""The share of the robot's acceleration and jerk to use."""
RELAX_S, STOP_S = 0.2, 0.05


class FrankxSettings(FrankaSettings):
    """frankx can set no collision thresholds, and always enforces a real-time kernel."""

    model: Literal["panda"] = "panda"
    realtime: Literal[True] = True

    def model_post_init(self, _: object) -> None:
        if self.model_fields_set & {"collision_torque", "collision_force"}:
            raise ValueError("frankx cannot set collision thresholds: take those keys out")


class Frankx(Driver):
    """Its calls block, so they run on a thread, which libfranka gives real-time priority."""

    Settings = FrankxSettings

    def __init__(self, settings: FrankxSettings) -> None:
        self._settings, self.chain = settings, settings.chain()
        import_sdk("frankx", MEND)  # its bindings load only after it, and have the exceptions
        self._sdk = sdk = import_sdk("_frankx", MEND)
        self._thread = ThreadPoolExecutor(1)
        self._jobs: list[Future[None]] = []
        franka.round_trip_ms(settings.address)
        with faults(sdk):
            # By default it would clear a collision, and carry on with the move.
            self._robot = self._thread.submit(
                sdk.Robot, settings.address, repeat_on_error=False, stop_at_python_signal=False
            ).result()
            self._robot.set_dynamic_rel(GENTLE)
            self._gripper = sdk.Gripper(settings.address)

    def joints(self) -> Vector:
        with faults(self._sdk):
            return np.array(self._robot.read_once().q)

    def width(self) -> float:
        with faults(self._sdk):
            return max(0.0, float(self._gripper.read_once().width))  # width() adds 4 mm

    def flange(self) -> Frames:
        """It reports no force, as its state cannot be read during a move."""
        with faults(self._sdk):
            state = self._robot.read_once()
        poses = (np.reshape(pose, (4, 4)).T for pose in (state.O_T_EE, state.F_T_EE))
        return franka.last_frame(self.chain, *poses)

    def check(self) -> None:
        with faults(self._sdk):
            franka.require_idle(self._robot.read_once().robot_mode.name)

    def move(self, joints: Vector, seconds: float) -> None:
        speed = max(np.abs(joints - self.joints()).max(), 1e-3) / seconds
        self._robot.velocity_rel = speed / TOP_JOINT_SPEED
        self._jobs.append(self._thread.submit(self._move, joints))

    def grip(self, closed: bool) -> None:
        franka.require_homed(self._max_width())
        self._jobs.append(self._thread.submit(self._grip, closed))

    def moving(self) -> bool:
        while self._jobs and self._jobs[0].done():
            self._jobs.pop(0).result()
        return bool(self._jobs)

    def hold(self) -> None:
        with faults(self._sdk):
            while wait(
                self._jobs, timeout=0
            ).not_done:  # a move that is only starting misses a stop
                with suppress(self._sdk.CommandException):
                    self._robot.stop()
                wait(self._jobs, timeout=STOP_S)
            self._jobs.clear()
            if self._robot.read_once().robot_mode.name == "Idle":
                self.move(self.joints(), RELAX_S)
                self._jobs.pop().result()

    def recover(self) -> None:
        with faults(self._sdk):
            if not self._robot.recover_from_errors():
                raise Fault("The Franka did not recover. See what Desk says.")

    def close(self) -> None:
        self._thread.shutdown()
        self._gripper = self._robot = None

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[Finding]:
        assert isinstance(settings, FrankaSettings)
        yield sdk_finding("frankx", MEND)
        yield from franka.prerequisites(settings, enforced=True)

    def findings(self) -> Iterator[Finding]:
        yield franka.hand_finding(self._max_width())

    def _max_width(self) -> float:
        with faults(self._sdk):
            return float(self._gripper.read_once().max_width)

    def _move(self, joints: Vector) -> None:
        with faults(self._sdk):
            self._robot.set_load(*self._settings.load())
            if not self._robot.move(self._sdk.JointMotion(joints.tolist())):
                raise Fault(f"The Franka stopped, as frankx printed. Clear the way, {RECOVER}")

    def _grip(self, closed: bool) -> None:
        """`grasp` opens it too, as each of frankx's other calls homes the hand after an error."""
        anything, force = self._settings.opening, self._settings.grip_force
        with faults(self._sdk), suppress(self._sdk.CommandException):  # the width tells how it went
            width = 0.0 if closed else self._max_width()
            self._gripper.grasp(width, GRIPPER_SPEED, force, anything, anything)
