"""The driver for a Franka FR3 or Panda, through franky-control."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from showharness.errors import Fault
from showharness.interpreters.arms import Force, Frames, Vector, franka
from showharness.interpreters.arms.contact import FORCE_NOISE_N
from showharness.interpreters.arms.driver import THEN_RECOVER, ArmSettings, Driver
from showharness.interpreters.arms.franka import GRIPPER_SPEED_M_PER_S, FrankaSettings, sdk_faults
from showharness.interpreters.driver_lookup import CheckResult, check_sdk, import_sdk
from showharness.signals import defer_signals
from showharness.types import EMPTY_GRASP_M

SDK_MODULE = "franky"
INSTALL_HINT = 'Run `pip install ".[franka]"` in the showharness clone.'
SPEED_FRACTION = 0.5
"""The fraction of the allowed speed to use.

At full speed, an impact would trigger a reflex, which is the robot's protective stop.
"""
RAMP_S = 0.1
"""The time to reach a move's top speed, which sets the acceleration limit."""
JERK_S = 0.03
"""The time to reach full acceleration, which sets the jerk limit."""
MIN_SPEED_RAD_PER_S = 0.02
"""The lowest speed limit that a joint is given. With a lower limit, franky's planner fails."""
HOLD_MOVE_S = 0.05
"""The duration of the move to the measured joint angles with which `hold` ends."""
FORCE_UPDATE_S = 0.05
"""How long the robot's estimate of the force takes to follow a change of payload."""
REST_SPEED = 0.001
"""A joint is at rest only if its commanded speed is lower than this, in rad/s."""
REST_ACCELERATION = 0.01
"""A joint is at rest only if its commanded acceleration is lower than this, in rad/s²."""
REST_TIMEOUT_S = 3
"""How long to wait for the arm to come to rest."""
MAX_PATH_ERROR_RAD = 0.01
"""How far a joint's command may go outside the range between its start and its target."""
MAX_LOAD_N = 30
"""The largest weight of a load that is compensated for, by moving each target higher."""
STIFFNESS = 3000, 3000, 3000, 300, 300, 300
"""The Cartesian stiffness along x, y and z in N/m, and about them in Nm/rad: the maximum."""


class FrankyDriver(Driver):
    """A Franka, through franky-control.

    It commands moves in joint space, so that the arm takes the path that was checked, and our
    inverse kinematics decide where the elbow goes. The robot follows them with its own Cartesian
    impedance controller, so that a contact force builds up slowly.
    """

    Settings = FrankaSettings
    CONTROLLER = "CartesianImpedance"

    def __init__(self, settings: FrankaSettings) -> None:
        self._settings = settings
        self.chain = settings.chain()
        self._sdk = sdk = import_sdk(SDK_MODULE, INSTALL_HINT)
        self._grip_future: Any = None
        """The future of the gripper command that is under way, if there is one."""
        self._cached_width = -math.inf, 0.0
        """When the gripper's width was last read, and that width in metres."""
        franka.round_trip_ms(settings.address)  # fails quickly if the robot does not answer
        realtime = sdk.RealtimeConfig.Enforce if settings.realtime else sdk.RealtimeConfig.Ignore
        self._control_thread = ThreadPoolExecutor(1)
        """The thread that connects and starts every move, and the only one with real-time priority.

        libfranka gives top priority to the thread that connects, and the control loop inherits the
        priority of the thread that starts a move.
        """
        with franka.connection_faults(sdk):
            self._robot = self._control_thread.submit(
                sdk.Robot,
                settings.address,
                default_torque_threshold=settings.collision_torque,
                default_force_threshold=settings.collision_force,
                controller_mode=getattr(sdk.ControllerMode, self.CONTROLLER),
                realtime_config=realtime,
            ).result()
            self._gripper = sdk.Gripper(settings.address)
        self._is_configured = False
        self._grasp_commanded = False
        self._undeclared_tool_newtons = 0.0
        """The weight on the hand at the first move, which Desk and the rig file do not declare."""
        self._load_newtons = 0.0
        """The weight that the hand carries. Each target is moved higher to compensate for it.

        A load lowers the compliant arm by 3 mm per kilogram. Without this correction, each hold
        would lower it by as much again.
        """
        self._move_bounds = self.chain.low, self.chain.high
        """The lowest and highest angle of each joint during the current move, in radians."""

    def joints(self) -> Vector:
        with sdk_faults(self._sdk):
            return np.array(self._robot.state.q)

    def width(self) -> float:
        read_at, width = self._cached_width
        if time.monotonic() > read_at + franka.WIDTH_CACHE_S:
            with sdk_faults(self._sdk):
                read_at = time.monotonic()
                width = max(0.0, self._gripper.width)
                self._cached_width = read_at, width
        return width

    def force(self) -> Force | None:
        # libfranka gives the force that the robot applies, which is the opposite of the external
        # one. Near a singularity, where it is unknown, it is exactly 0.
        with sdk_faults(self._sdk):
            applied = np.array(self._robot.state.O_F_ext_hat_K[:3])
        return Force(-applied, measured=True) if applied.any() else None

    def flange(self) -> Frames:
        with sdk_faults(self._sdk):
            state = self._robot.state
        return franka.reported_last_frame(self.chain, state.O_T_EE.matrix, state.F_T_EE.matrix)

    def check(self) -> None:
        with sdk_faults(self._sdk):
            franka.require_ready_mode(self._robot.state.robot_mode.name)

    def move(self, joints: Vector, seconds: float) -> None:
        robot = self._robot
        with sdk_faults(self._sdk):
            if not self._is_configured:
                self._configure_robot()
            start = self._wait_for_rest().q_d
            load_newtons = min(self._load_newtons, max(0.0, self._downward_force()))
            load_drop_m = load_newtons / STIFFNESS[2]
            joints = franka.raise_hand(self.chain, joints, load_drop_m)
            self._move_bounds = np.minimum(start, joints), np.maximum(start, joints)
            # With limits in proportion to each joint's travel, all joints follow the same profile,
            # so the path is a straight line in joint space.
            speed = np.maximum(
                SPEED_FRACTION * np.abs(joints - start) / seconds, MIN_SPEED_RAD_PER_S
            )
            for limit, value in (
                (robot.joint_velocity_limit, speed),
                (robot.joint_acceleration_limit, speed / RAMP_S),
                (robot.joint_jerk_limit, speed / RAMP_S / JERK_S),
            ):
                limit.set(np.minimum(value, limit.max))
            # After an interrupt here, `hold` could run before the move that it has to stop.
            with defer_signals():
                motion = self._sdk.JointMotion(joints)
                self._control_thread.submit(robot.move, motion, asynchronous=True).result()

    def grip(self, closed: bool) -> None:
        gripper = self._gripper
        # Accept any final width, because the hand lets go if the width is outside this tolerance.
        tolerance = self._settings.opening
        with sdk_faults(self._sdk):
            franka.require_homed(gripper.max_width)
            self._grasp_commanded = closed
            if closed:
                self._grip_future = gripper.grasp_async(
                    0, GRIPPER_SPEED_M_PER_S, self._settings.grip_force, tolerance, tolerance
                )
            else:
                self._grip_future = gripper.open_async(GRIPPER_SPEED_M_PER_S)

    def moving(self) -> bool:
        """Return whether the arm or the gripper is still moving.

        Once the arm has stopped, this also weighs the load. While the arm moves, this raises
        `Fault` if the arm leaves its planned path.
        """
        with sdk_faults(self._sdk):
            if self._grip_future is not None and self._grip_future.wait(0):
                finished_grip = self._grip_future
                self._grip_future = None
                self._cached_width = -math.inf, 0.0  # the cached width is out of date
                with suppress(self._sdk.CommandException):  # the caller checks the measured width
                    finished_grip.get()
            if self._robot.join_motion(0):
                self._weigh_load()
                return self._grip_future is not None
            commanded = self._robot.state.q_d
        if np.abs(commanded - np.clip(commanded, *self._move_bounds)).max() > MAX_PATH_ERROR_RAD:
            raise Fault(
                f"The Franka left its planned path, and is held. Inspect the arm, {THEN_RECOVER}"
            )
        return True

    def hold(self) -> None:
        with sdk_faults(self._sdk):
            with suppress(self._sdk.CommandException):  # the move may just have ended
                if self._robot.is_in_control:
                    self._robot.stop()
            with suppress(self._sdk.ControlException, self._sdk.CommandException, RuntimeError):
                self._robot.join_motion()
            # After a stop, the robot keeps pushing toward its last command, so replace that with
            # the measured joint angles. In any other mode, the robot holds by itself.
            if self._robot.state.robot_mode.name in ("Idle", "Move"):
                self.move(self._wait_for_rest().q, HOLD_MOVE_S)
                self._robot.join_motion()

    def recover(self) -> None:
        with sdk_faults(self._sdk):
            if not self._robot.recover_from_errors():
                raise Fault("The Franka did not recover. Read the error message in Desk.")

    def close(self) -> None:
        self._control_thread.shutdown()
        # The robot serves only one client, and franky disconnects only when its objects are freed.
        self._grip_future = self._gripper = self._robot = None

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[CheckResult]:
        assert isinstance(settings, FrankaSettings)
        yield check_sdk(SDK_MODULE, INSTALL_HINT)
        yield from franka.check_computer(settings, needs_realtime=settings.realtime)

    def findings(self) -> Iterator[CheckResult]:
        # libfranka refuses to connect if the firmware does not fit, so here it always fits.
        yield CheckResult("firmware", True, "fits this franky-control")
        with sdk_faults(self._sdk):
            yield franka.check_hand(self._gripper.max_width)

    def _configure_robot(self) -> None:
        """Set the payload and the stiffness, and weigh what else the hand carries.

        This is done at the first move and not on connecting, because the robot refuses these
        commands after a reflex (its protective stop).
        """
        self._robot.set_load(*self._settings.payload_arguments())
        self._robot.set_cartesian_impedance(STIFFNESS)
        time.sleep(FORCE_UPDATE_S)
        self._undeclared_tool_newtons = self._downward_force()
        self._is_configured = True
        self._weigh_load()

    def _downward_force(self) -> float:
        """Return the downward force on the tool in newtons, or 0 if it is unknown."""
        force = self.force()
        return 0.0 if force is None else float(-force.vector[2])

    def _weigh_load(self) -> None:
        """Measure the weight that the hand carries.

        Never call this after an interrupted move. The hand may then be pulling on something fixed,
        and that force is not a weight.
        """
        weight = self._downward_force()
        if weight > FORCE_NOISE_N and not self._is_holding_object():
            # A force beyond the tool's weight comes from an obstacle above the hand.
            weight = min(weight, self._undeclared_tool_newtons)
        self._load_newtons = min(weight, MAX_LOAD_N) if weight > FORCE_NOISE_N else 0.0

    def _is_holding_object(self) -> bool:
        return bool(self._grasp_commanded and self.width() > EMPTY_GRASP_M)

    def _wait_for_rest(self) -> Any:
        """Wait until the commanded speed and acceleration are zero, and return the robot's state.

        franky plans from the last commanded acceleration. With limits as low as ours, any
        acceleration that remains would make the next move overshoot.
        """
        deadline = time.monotonic() + REST_TIMEOUT_S
        while True:
            state = self._robot.state
            speed = np.abs(state.dq_d).max()  # libfranka's `_d` means desired, or commanded
            acceleration = np.abs(state.ddq_d).max()
            if speed < REST_SPEED and acceleration < REST_ACCELERATION:
                return state
            if time.monotonic() > deadline:
                raise Fault(f"The Franka does not come to rest. Inspect the arm, {THEN_RECOVER}")
