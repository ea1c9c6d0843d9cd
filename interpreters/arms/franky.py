"""A Franka, through franky-control."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from showharness.errors import Fault
from showharness.exits import uninterrupted
from showharness.interpreters.arms import Force, Frames, Vector, franka
from showharness.interpreters.arms.contact import NOTICEABLE_N
from showharness.interpreters.arms.driver import RECOVER, ArmSettings, Driver
from showharness.interpreters.arms.franka import GRIPPER_SPEED, FrankaSettings, faults
from showharness.interpreters.plugins import Finding, import_sdk, sdk_finding
from showharness.types import EMPTY_GRASP_M

SDK = "franky", 'Run `pip install ".[franka]"` in the showharness clone.'
SPEED_SHARE = 0.5
"""Of the speed allowed. The arm is heavy, and an impact at full speed sets off its reflex."""
RAMP_S, JERK_S = 0.1, 0.03
"""The times to reach that speed, and full acceleration."""
LEAST_SPEED = 0.02
"""Radians a second. Under smaller limits, franky's planner fails."""
RELAX_S = 0.05
AT_REST, REST_S = (0.001, 0.01), 3
"""The joint speed and acceleration that count as rest, and how long to wait for that."""
ASTRAY_RAD = 0.01
MOST_LOAD_N = 30
STIFFNESS = 3000, 3000, 3000, 300, 300, 300
"""N/m and Nm/rad. These are the most that the robot allows."""


class Franky(Driver):
    """Joint moves, so that the path is the one that was checked and the elbow is ours to keep.

    The robot's own Cartesian impedance follows them, so that contact builds up slowly.
    """

    Settings = FrankaSettings
    CONTROLLER = "CartesianImpedance"

    def __init__(self, settings: FrankaSettings) -> None:
        self._settings, self.chain = settings, settings.chain()
        self._sdk = sdk = import_sdk(*SDK)
        self._gripping: Any = None
        self._width = -math.inf, 0.0
        franka.round_trip_ms(settings.address)
        realtime = sdk.RealtimeConfig.Enforce if settings.realtime else sdk.RealtimeConfig.Ignore
        self._control = ThreadPoolExecutor(1)
        """libfranka gives top real-time priority to the thread that connects, and the control loop
        inherits it from the thread that starts a move. No other thread may have it."""
        with franka.connecting(sdk):
            self._robot = self._control.submit(
                sdk.Robot,
                settings.address,
                default_torque_threshold=settings.collision_torque,
                default_force_threshold=settings.collision_force,
                controller_mode=getattr(sdk.ControllerMode, self.CONTROLLER),
                realtime_config=realtime,
            ).result()
            self._gripper = sdk.Gripper(settings.address)
        self._loaded, self._holding = False, False
        self._tool_newtons = 0.0
        """What the hand carried at the first move, and Desk and the rig file do not declare."""
        self._load_newtons = 0.0
        """A load lowers a compliant arm, 3 mm a kilogram, and each hold would add as much again."""
        self._corridor = self.chain.low, self.chain.high

    def joints(self) -> Vector:
        with faults(self._sdk):
            return np.array(self._robot.state.q)

    def width(self) -> float:
        if time.monotonic() > self._width[0] + franka.WIDTH_LIFE_S:
            with faults(self._sdk):
                self._width = time.monotonic(), max(0.0, self._gripper.width)
        return self._width[1]

    def force(self) -> Force | None:
        """libfranka gives what the robot applies, and exactly 0 near a singularity."""
        with faults(self._sdk):
            applied = np.array(self._robot.state.O_F_ext_hat_K[:3])
        return Force(-applied, measured=True) if applied.any() else None

    def flange(self) -> Frames:
        with faults(self._sdk):
            state = self._robot.state
        return franka.last_frame(self.chain, state.O_T_EE.matrix, state.F_T_EE.matrix)

    def check(self) -> None:
        with faults(self._sdk):
            franka.require_idle(self._robot.state.robot_mode.name)

    def move(self, joints: Vector, seconds: float) -> None:
        """Limits in proportion to each joint's way give all one profile: a straight line."""
        robot = self._robot
        with faults(self._sdk):
            if not self._loaded:  # not on connecting, as the robot refuses it in a reflex
                robot.set_load(*self._settings.load())
                robot.set_cartesian_impedance(STIFFNESS)
                time.sleep(RELAX_S)  # for the robot's estimate of the force to follow
                self._loaded, self._tool_newtons = True, self._weight()
                self._weigh_load()
            start = self._rested().q_d
            load = min(self._load_newtons, max(0.0, self._weight()))
            joints = franka.raised(self.chain, joints, load / STIFFNESS[2])
            self._corridor = np.minimum(start, joints), np.maximum(start, joints)
            speed = np.maximum(SPEED_SHARE * np.abs(joints - start) / seconds, LEAST_SPEED)
            for limit, value in (
                (robot.joint_velocity_limit, speed),
                (robot.joint_acceleration_limit, speed / RAMP_S),
                (robot.joint_jerk_limit, speed / RAMP_S / JERK_S),
            ):
                limit.set(np.minimum(value, limit.max))
            with uninterrupted():  # or a hold could come before the move that it is to stop
                motion = self._sdk.JointMotion(joints)
                self._control.submit(robot.move, motion, asynchronous=True).result()

    def grip(self, closed: bool) -> None:
        """Any width is a good grasp: outside its window, the hand would let go."""
        gripper, anything = self._gripper, self._settings.opening
        with faults(self._sdk):
            franka.require_homed(gripper.max_width)
            self._holding = closed
            self._gripping = (
                gripper.grasp_async(0, GRIPPER_SPEED, self._settings.grip_force, anything, anything)
                if closed
                else gripper.open_async(GRIPPER_SPEED)
            )

    def moving(self) -> bool:
        with faults(self._sdk):
            if self._gripping is not None and self._gripping.wait(0):
                ended, self._gripping, self._width = self._gripping, None, (-math.inf, 0.0)
                with suppress(self._sdk.CommandException):  # the width tells how it went
                    ended.get()
            if self._robot.join_motion(0):
                self._weigh_load()
                return self._gripping is not None
            commanded = self._robot.state.q_d
        if np.abs(commanded - np.clip(commanded, *self._corridor)).max() > ASTRAY_RAD:
            raise Fault(f"The Franka left its planned path, and is held. Look at it, {RECOVER}")
        return True

    def hold(self) -> None:
        """After a stop, the robot pushes on toward its last command, so that is taken back."""
        with faults(self._sdk):
            with suppress(self._sdk.CommandException):  # the move may just have ended
                if self._robot.is_in_control:
                    self._robot.stop()
            with suppress(self._sdk.ControlException, self._sdk.CommandException, RuntimeError):
                self._robot.join_motion()
            if self._robot.state.robot_mode.name in ("Idle", "Move"):  # else it holds by itself
                self.move(self._rested().q, RELAX_S)
                self._robot.join_motion()

    def recover(self) -> None:
        with faults(self._sdk):
            if not self._robot.recover_from_errors():
                raise Fault("The Franka did not recover. See what Desk says.")

    def close(self) -> None:
        """The robot serves one client, and franky disconnects only when its objects go."""
        self._control.shutdown()
        self._gripping = self._gripper = self._robot = None

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[Finding]:
        assert isinstance(settings, FrankaSettings)
        yield sdk_finding(*SDK)
        yield from franka.prerequisites(settings, enforced=settings.realtime)

    def findings(self) -> Iterator[Finding]:
        yield Finding("firmware", True, "fits this franky-control")
        with faults(self._sdk):
            yield franka.hand_finding(self._gripper.max_width)

    def _weight(self) -> float:
        return 0.0 if (force := self.force()) is None else float(-force.vector[2])

    def _weigh_load(self) -> None:
        """Never in a move that is cut short, whose force may be a pull on something fixed."""
        weight = self._weight()
        if weight > NOTICEABLE_N and not (self._holding and self.width() > EMPTY_GRASP_M):
            weight = min(weight, self._tool_newtons)  # the rest is something that it pushes up
        self._load_newtons = min(weight, MOST_LOAD_N) if weight > NOTICEABLE_N else 0.0

    def _rested(self) -> Any:
        """franky plans from the last commanded acceleration. Under low limits, any overshoots."""
        deadline = time.monotonic() + REST_S
        while True:
            state = self._robot.state
            if np.less(np.abs([state.dq_d, state.ddq_d]).max(axis=1), AT_REST).all():
                return state
            if time.monotonic() > deadline:
                raise Fault(f"The Franka does not come to rest. Look at it, {RECOVER}")
