"""The driver for an AgileX Piper.

The arm has no brakes. The SDK's emergency stop, its reset and its disable all let it fall, so this
driver stops the arm by commanding the position where it is.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from showharness.config import Point, Word
from showharness.errors import Fault
from showharness.interpreters.arms import Force, Frames, Vector
from showharness.interpreters.arms.can_adapter import adapter_identity, interface_problem
from showharness.interpreters.arms.clock import PolledClock
from showharness.interpreters.arms.driver import THEN_RECOVER, ArmSettings, Driver, Length
from showharness.interpreters.arms.gripper import OPEN_FRACTION
from showharness.interpreters.arms.piper_force import ForceEstimator
from showharness.interpreters.arms.piper_link import (
    INSTALL_HINT,
    LATE_AGE_S,
    LATENCY_HINT,
    SDK_MODULE,
    PiperLink,
)
from showharness.interpreters.arms.piper_models import (
    MODELS,
    NEW_GEOMETRY_FIRMWARE,
    ModelName,
    piper_chain,
)
from showharness.interpreters.arms.piper_trajectory import JointTrajectory
from showharness.interpreters.driver_lookup import CheckResult, check_sdk
from showharness.types import EMPTY_GRASP_M

MAX_SAG_RAD = 0.01
"""If the arm is this close to its last command, its next move starts from that command.

Otherwise the small errors that gravity causes would add up, and the arm would sink.
"""
MAX_LAG_RAD = 0.03
"""The next waypoint is sent only when the arm is this near the last one."""
MAX_OVERRUN_RAD = 0.05
"""The joints of a folded arm can read up to this far past their ranges."""
GRIP_STILL_M = 0.0002
"""A smaller change of width does not count as a movement of the fingers."""
GRIP_STILL_S = 0.3
"""Fingers that have not moved for this long have stopped."""
FORCE_UNKNOWN_DETAIL = (
    "not known, so max_force cannot stop the arm. The estimate needs an unfolded arm, motors that "
    "are on, an empty gripper, and motor currents that match the arm's weight"
)


class PiperSettings(ArmSettings):
    """A Piper's section in the rig file. Its `address` is a CAN interface, such as `can0`."""

    model: ModelName = "piper"
    interface: Word = "socketcan"
    """The kind of CAN bus, as python-can names it."""
    tool_offset: Point = (0, 0, 0.126)
    opening: float = Field(default=0.07, gt=0, le=0.1)
    """The distance between the open fingers, in metres."""
    finger_length: Length = 0.054
    hand_size: tuple[Length, Length] = (0.075, 0.15)
    base_radius: Length = 0.075
    grip_torque: float = Field(default=1, gt=0, le=5)
    """The torque of the gripper's motor, in Nm."""
    collision_level: int | None = Field(default=None, ge=0, le=8, strict=True)
    """The firmware's own collision protection, from 0 (none) to 8. None leaves it unchanged."""


class PiperDriver(Driver):
    """An AgileX Piper, on a CAN bus.

    Each call of `moving` sends one nearby waypoint. The arm never knows a distant target, so it
    stops within a millimetre or two if this program dies.
    """

    Settings = PiperSettings
    rest = np.zeros(6)
    """The joint angles of the folded arm, at which the motors can be switched off safely."""

    def __init__(self, settings: PiperSettings) -> None:
        self._settings = settings
        self._link = PiperLink(settings.address, settings.interface)
        self.chain = piper_chain(self._link.firmware, settings.model)
        torque_ratio = MODELS[settings.model].shoulder_torque_ratio
        self._estimator = ForceEstimator(self.chain, settings.tool_offset, torque_ratio)
        self._commanded_joints: Vector | None = None
        """The joint angles last sent. It is None until this driver has switched the motors on."""
        self._trajectory: JointTrajectory | None = None
        self._commanded_width: float | None = None
        """The width last sent to the gripper, in metres."""
        self._last_width: float | None = None
        """The width at the fingers' last movement. It is None once they have stopped."""
        self._since_fingers_moved = PolledClock()
        self._calibrate_force()

    def joints(self) -> Vector:
        return self._link.joints()

    def width(self) -> float:
        return self._link.width()

    def force(self) -> Force | None:
        currents = self._link.currents()
        if currents is None:
            return None
        return self._estimator.estimate(self.joints(), currents, moving=bool(self._trajectory))

    def feedback_is_late(self) -> bool:
        return self._link.is_late()

    def flange(self) -> Frames | None:
        flange = self._link.flange()
        return None if flange is None else self.chain.from_flange(flange)

    def identity(self) -> str | None:
        return adapter_identity(self._settings.address)

    def check(self) -> None:
        self._link.check()
        if self._link.gripper_failed():
            raise Fault(
                "The Piper's gripper has switched off to protect itself, and may drop its load. "
                f"Let it cool, {THEN_RECOVER}"
            )
        if self._commanded_joints is not None and not self._link.motors_enabled():
            raise Fault(f"A motor of the Piper has switched off. Support the arm, {THEN_RECOVER}")

    def move(self, joints: Vector, seconds: float) -> None:
        self._calibrate_force()
        measured = self.joints()
        commanded = self._ensure_motors_on()
        is_at_command = np.abs(commanded - measured).max() < MAX_SAG_RAD
        start = commanded if is_at_command else self._clip_to_ranges(measured)
        self._send(start)
        links_at_start, links_at_end = self.chain.frames(np.array([start, joints]))[..., :3, 3]
        metres = np.linalg.norm(links_at_end - links_at_start, axis=-1).max()
        self._trajectory = JointTrajectory(start, joints, seconds, metres)

    def grip(self, closed: bool) -> None:
        self._ensure_motors_on()
        self._last_width = self.width()
        is_first_command = self._commanded_width is None
        self._since_fingers_moved.restart()
        self._commanded_width = 0 if closed else self._settings.opening
        self._link.command_gripper(
            self._commanded_width, self._settings.grip_torque, clear=is_first_command
        )

    def moving(self) -> bool:
        """Send the next waypoint, and return whether the arm or the fingers are still moving."""
        self.check()
        if self.feedback_is_late():
            return True  # old feedback cannot show that anything has stopped
        trajectory = self._trajectory
        if trajectory is not None:
            if self._is_keeping_up():
                self._send(trajectory.next_waypoint())
            if trajectory.is_over():
                self._trajectory = None
        if self._last_width is not None and self._commanded_width is not None:
            # Repeat the command, because CAN frames can get lost.
            self._link.command_gripper(self._commanded_width, self._settings.grip_torque)
            width = self.width()
            if abs(width - self._last_width) > GRIP_STILL_M:
                self._last_width = width
                self._since_fingers_moved.restart()
            elif self._since_fingers_moved.poll() > GRIP_STILL_S:
                self._last_width = None
        return self._trajectory is not None or self._last_width is not None

    def hold(self) -> None:
        """Stop the arm by commanding its measured joint angles.

        If there is no feedback, this raises a `Fault`, and the arm stays at the last waypoint.
        """
        self._trajectory = None
        if self._commanded_joints is not None and self._link.accepts_commands():
            self._send(self._link.wait_for_joints())

    def recover(self) -> None:
        """Clear a refused target, by sending a reachable one, and clear the gripper's errors.

        Other faults need a reset, which would let the arm fall, so they are left to a person.
        """
        self._trajectory = self._commanded_joints = None
        if (
            self._link.accepts_commands()
            and self._link.motors_enabled()
            and self._link.refused_target()
        ):
            self._send(self._link.wait_for_joints())
        if self._link.gripper_failed():
            width = self.width() if self._commanded_width is None else self._commanded_width
            self._link.command_gripper(width, self._settings.grip_torque, clear=True)
        self._link.wait_for_errors_to_clear()

    def power_off(self) -> None:
        self._commanded_joints = None
        self._link.disable()

    def close(self) -> None:
        self._link.close()

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[CheckResult]:
        assert isinstance(settings, PiperSettings)
        yield check_sdk(SDK_MODULE, INSTALL_HINT)
        if settings.address and settings.interface == "socketcan":
            problem = interface_problem(settings.address)
            yield CheckResult("bus", not problem, problem or f"{settings.address} is up")

    def findings(self) -> Iterator[CheckResult]:
        version = self._link.firmware
        age_s = self._link.latency()
        geometry = "current" if version >= NEW_GEOMETRY_FIRMWARE else "old"
        yield CheckResult(
            "firmware", True, "S-V{}.{}-{}, with the {} geometry".format(*version, geometry)
        )
        is_on_time = age_s <= LATE_AGE_S
        fix = "" if is_on_time else f". {LATENCY_HINT}."
        yield CheckResult("latency", is_on_time, f"the feedback is {1000 * age_s:.0f} ms old{fix}")
        yield CheckResult("collision level", True, self._describe_collision_level())
        if self.force() is None:
            yield CheckResult("force", True, FORCE_UNKNOWN_DETAIL)

    def _describe_collision_level(self) -> str:
        levels = self._link.collision_levels()
        wanted = self._settings.collision_level
        current = (
            f"{levels}, one for each joint, where 0 is no protection" if levels else "not reported"
        )
        if wanted is None:
            return f"{current}; set collision_level to change it"
        return f"{current}; the first move sets {wanted}"

    def _calibrate_force(self) -> None:
        """Give the force estimator one more sample of the currents that carry the arm's weight."""
        may_hold_load = EMPTY_GRASP_M < self.width() < OPEN_FRACTION * self._settings.opening
        if may_hold_load:  # its weight would be mistaken for the arm's
            return
        currents = self._link.currents()
        if currents is not None:
            self._estimator.calibrate(self.joints(), currents)

    def _ensure_motors_on(self) -> Vector:
        """Switch the motors on, if this driver has not yet, and return the joints last sent."""
        if self._commanded_joints is None:
            if self._settings.collision_level is not None:
                self._link.set_collision_level(self._settings.collision_level)
            joints = self._clip_to_ranges(self._link.wait_for_joints())
            self._link.enable(joints)
            self._commanded_joints = joints
        return self._commanded_joints

    def _is_keeping_up(self) -> bool:
        """Return whether the arm is near its last waypoint.

        If waypoints ran ahead of an arm that missed commands or met an obstacle, it would jump.
        """
        lag = np.abs(self._clip_to_ranges(self.joints()) - self._ensure_motors_on()).max()
        return bool(lag < MAX_LAG_RAD)

    def _clip_to_ranges(self, joints: Vector) -> Vector:
        """Clip joint angles to their ranges, because the firmware refuses a target outside them.

        Raises:
            Fault: If a joint is far outside. The arm would move to the clipped angle too fast.
        """
        clipped = np.clip(joints, self.chain.low, self.chain.high)
        overrun = np.abs(joints - clipped)
        if overrun.max() > MAX_OVERRUN_RAD:
            raise Fault(
                f"The Piper's joint {overrun.argmax() + 1} is {np.degrees(overrun.max()):.0f}° "
                "past its range. Turn it back by hand, with the motors off."
            )
        return clipped

    def _send(self, joints: Vector) -> None:
        self._commanded_joints = self._clip_to_ranges(joints)
        self._link.command(self._commanded_joints)
