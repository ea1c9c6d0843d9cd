"""The driver for a Franka Panda through frankx, for labs that already have frankx built.

The driver's calls are checked against frankx's signatures, but it has never moved an arm.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Literal

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Frames, Vector, franka
from showharness.interpreters.arms.driver import THEN_RECOVER, ArmSettings, Driver
from showharness.interpreters.arms.franka import GRIPPER_SPEED_M_PER_S, FrankaSettings, sdk_faults
from showharness.interpreters.driver_lookup import CheckResult, check_sdk, import_sdk

INSTALL_HINT = (
    "frankx has no wheel for Python after 3.9, so build it in this environment: install libfranka "
    "0.9.0, Eigen and pybind11, clone frankx with its submodules, and run `pip install .` there."
)
MAX_JOINT_SPEED_RAD_PER_S = 2.61
"""The Panda's highest joint speed. frankx takes a speed as a fraction of the robot's highest."""
DYNAMICS_FRACTION = 0.1
"""The fraction of the robot's maximum acceleration and jerk to use."""
HOLD_MOVE_S = 0.2
"""The duration of the move to the measured joint angles with which `hold` ends."""
STOP_RETRY_S = 0.05
"""How long to wait for a move to end before the stop is sent again."""


class FrankxSettings(FrankaSettings):
    """A Panda's section in the rig file.

    frankx cannot set collision thresholds, and always requires a real-time kernel.
    """

    model: Literal["panda"] = "panda"
    realtime: Literal[True] = True

    def model_post_init(self, _: object) -> None:
        if self.model_fields_set & {"collision_torque", "collision_force"}:
            raise ValueError("frankx cannot set collision thresholds: remove those keys")


class FrankxDriver(Driver):
    """A Panda, through frankx. It reports no force, because frankx cannot read during a move.

    frankx's calls block, so they run on a worker thread, which libfranka gives real-time priority.
    """

    Settings = FrankxSettings

    def __init__(self, settings: FrankxSettings) -> None:
        self._settings = settings
        self.chain = settings.chain()
        # Only the bindings, `_frankx`, have the exception classes. They load only after `frankx`.
        import_sdk("frankx", INSTALL_HINT)
        self._sdk = sdk = import_sdk("_frankx", INSTALL_HINT)
        self._worker = ThreadPoolExecutor(1)
        self._jobs: list[Future[None]] = []
        franka.round_trip_ms(settings.address)  # fails quickly if the robot does not answer
        with sdk_faults(sdk):
            # By default, frankx would clear a collision error and continue the move.
            self._robot = self._worker.submit(
                sdk.Robot, settings.address, repeat_on_error=False, stop_at_python_signal=False
            ).result()
            self._robot.set_dynamic_rel(DYNAMICS_FRACTION)
            self._gripper = sdk.Gripper(settings.address)

    def joints(self) -> Vector:
        with sdk_faults(self._sdk):
            return np.array(self._robot.read_once().q)

    def width(self) -> float:
        with sdk_faults(self._sdk):
            # frankx's own `width()` would add 4 mm.
            return max(0.0, float(self._gripper.read_once().width))

    def flange(self) -> Frames:
        with sdk_faults(self._sdk):
            state = self._robot.read_once()
        # libfranka stores its matrices column by column.
        effector = np.reshape(state.O_T_EE, (4, 4)).T
        effector_in_flange = np.reshape(state.F_T_EE, (4, 4)).T
        return franka.reported_last_frame(self.chain, effector, effector_in_flange)

    def check(self) -> None:
        with sdk_faults(self._sdk):
            franka.require_ready_mode(self._robot.read_once().robot_mode.name)

    def move(self, joints: Vector, seconds: float) -> None:
        speed = max(np.abs(joints - self.joints()).max(), 1e-3) / seconds
        self._robot.velocity_rel = speed / MAX_JOINT_SPEED_RAD_PER_S
        self._jobs.append(self._worker.submit(self._move_blocking, joints))

    def grip(self, closed: bool) -> None:
        franka.require_homed(self._max_width())
        self._jobs.append(self._worker.submit(self._grip_blocking, closed))

    def moving(self) -> bool:
        """Return whether a command is still running. Raise the `Fault` of any that has failed."""
        while self._jobs and self._jobs[0].done():
            self._jobs.pop(0).result()  # raises the job's fault, if it had one
        return bool(self._jobs)

    def hold(self) -> None:
        with sdk_faults(self._sdk):
            # Repeat the stop, because a move that is only just starting misses it.
            while wait(self._jobs, timeout=0).not_done:
                with suppress(self._sdk.CommandException):
                    self._robot.stop()
                wait(self._jobs, timeout=STOP_RETRY_S)
            self._jobs.clear()
            if self._robot.read_once().robot_mode.name == "Idle":
                # Replace the last command, toward which the robot would keep pushing.
                self.move(self.joints(), HOLD_MOVE_S)
                self._jobs.pop().result()

    def recover(self) -> None:
        with sdk_faults(self._sdk):
            if not self._robot.recover_from_errors():
                raise Fault("The Franka did not recover. Read the error message in Desk.")

    def close(self) -> None:
        self._worker.shutdown()
        self._gripper = self._robot = None

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[CheckResult]:
        assert isinstance(settings, FrankaSettings)
        yield check_sdk("frankx", INSTALL_HINT)
        yield from franka.check_computer(settings, needs_realtime=True)

    def findings(self) -> Iterator[CheckResult]:
        yield franka.check_hand(self._max_width())

    def _max_width(self) -> float:
        with sdk_faults(self._sdk):
            return float(self._gripper.read_once().max_width)

    def _move_blocking(self, joints: Vector) -> None:
        with sdk_faults(self._sdk):
            self._robot.set_load(*self._settings.payload_arguments())
            if not self._robot.move(self._sdk.JointMotion(joints.tolist())):
                raise Fault(
                    f"The Franka stopped, and frankx printed why. Clear the way, {THEN_RECOVER}"
                )

    def _grip_blocking(self, closed: bool) -> None:
        """Close or open the hand with frankx's `grasp`.

        After an error, frankx's other calls would home the hand, which moves the fingers through
        their whole stroke.
        """
        tolerance = self._settings.opening  # so that any final width counts as a good grasp
        force = self._settings.grip_force
        # A failed command is ignored here, because the caller checks the measured width.
        with sdk_faults(self._sdk), suppress(self._sdk.CommandException):
            width = 0.0 if closed else self._max_width()
            self._gripper.grasp(width, GRIPPER_SPEED_M_PER_S, force, tolerance, tolerance)
