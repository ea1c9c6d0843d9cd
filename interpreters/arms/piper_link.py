"""The CAN connection to a Piper, through piper-sdk.

The SDK counts in thousandths of a degree, micrometres and milliamperes, and it only logs its
errors. This wrapper converts to SI units, and raises `Fault`.

In *teaching* mode, a person guides the arm by hand. A *leader* is an arm that a person moves in
order to teleoperate another arm. The arm obeys no commands in either mode.
"""

import re
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import Fault, one_line
from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.arms.can_adapter import BITRATE, interface_problem
from showharness.interpreters.arms.clock import POLL_S, PolledClock
from showharness.interpreters.arms.driver import THEN_RECOVER, UNKNOWN_STATE
from showharness.interpreters.driver_lookup import import_sdk

SDK_MODULE = "piper_sdk"
INSTALL_HINT = 'Run `pip install ".[piper]"` in the showharness clone.'

LATE_AGE_S = 0.05
"""Feedback that is older than this is *late*: a move waits until newer feedback arrives."""
LATE_TIMEOUT_S = 2
"""Feedback that stays late for this long is a fault."""
STALE_AGE_S = 0.5
"""Feedback that is older than this is *stale*: the connection counts as lost."""
ANSWER_TIMEOUT_S = 2
"""How long the arm may take to show that it has obeyed a request."""
RETRY_S = 0.05
"""The time between two tries of a request."""
SPEED_PERCENT = 50
"""The firmware's own speed limit. The timing of the waypoints keeps a move well under it."""

# Codes of the Piper's CAN protocol.
ASK_COLLISION_LEVELS = 2
CAN_CONTROL = 1
"""The control mode in which the arm obeys commands. Teaching and leader have higher codes."""
JOINT_MODE = 1
"""The move mode in which targets are joint angles."""
GRIPPER_ON = 1
GRIPPER_ON_AND_CLEAR = 3
GRIPPER_ERROR_BITS = 0b111111
JOINT_COMMUNICATION_ERROR_BITS = 0b111111
EMERGENCY_STOP_STATUS = 1
REFUSAL_STATUSES = (2, 3, 4)
"""The statuses with which the firmware refuses a target. A reachable target clears them."""

LATENCY_HINT = "Give each arm its own CAN adapter, and do not connect it through a USB hub"
RESTART_HINT = (
    "The arm will fall when its power is off. Support the arm first, and then switch it off and on."
)
STATUS_MESSAGES = {
    1: f"is in its emergency stop. {RESTART_HINT}",
    2: f"found no way to its target. Choose another target, {THEN_RECOVER}",
    3: f"is at a singularity. Choose another path, {THEN_RECOVER}",
    4: f"refused its target as out of reach. Choose another target, {THEN_RECOVER}",
    7: f"detected a collision. Clear the way, {THEN_RECOVER}",
    14: "is overheating. Let it cool.",
    15: "is overheating. Let it cool.",
}
"""The message for each of the firmware's status codes. It follows the arm's name."""


class PiperLink:
    """Reads one Piper's feedback, and sends it commands. Creating a link moves nothing.

    The constructor connects to the arm. Every method that reads feedback raises `Fault` if the
    feedback is *stale*, which means older than `STALE_AGE_S`.

    Args:
        channel: The name of the CAN interface, such as `can0`.
        interface: The kind of bus, as python-can names it, such as `socketcan`.
    """

    def __init__(self, channel: str, interface: str) -> None:
        sdk = import_sdk(SDK_MODULE, INSTALL_HINT)
        if interface == "socketcan" and (problem := interface_problem(channel)):
            raise Fault(problem)
        self._name = f"The Piper on {channel}"
        opened_at = time.time()
        self._late_for: PolledClock | None = None
        """Counts how long the feedback has been late. It is None while the feedback is on time."""
        self._arm = sdk.C_PiperInterface_V2(
            channel, judge_flag=False, can_auto_init=False, logger_level=sdk.LogLevel.SILENT
        )
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._arm.CreateCanBus(channel, bustype=interface, expected_bitrate=BITRATE)
            self._arm.ConnectPort()
            self._retry_until(
                lambda: self._oldest_report_time() > opened_at,
                "is silent, or its gripper is silent. Check the power, the cable and the bitrate "
                "(1000000). Check that the arm is not set up as a leader (for teleoperation), "
                "and that the gripper has been set up.",
            )
            self.firmware = self._read_firmware_version()
            """The firmware's version, such as (1, 6, 3)."""
        except (OSError, Fault) as error:
            self.close()
            raise Fault(f"{one_line(error)}.") from error

    def joints(self) -> Vector:
        """Return the joint angles, in radians."""
        state = self._fresh_arm().GetArmJointMsgs().joint_state
        return np.radians([getattr(state, f"joint_{i}") / 1000 for i in range(1, 7)])

    def width(self) -> float:
        """Return the distance between the fingers, in metres."""
        micrometres = self._fresh_arm().GetArmGripperMsgs().gripper_state.grippers_angle
        return max(0.0, float(micrometres) / 1e6)

    def flange(self) -> Frames | None:
        """Return the 4x4 pose of the maker's flange in the base's frame, if it was reported."""
        report = self._fresh_arm().GetArmEndPoseMsgs()
        if not report.time_stamp:
            return None
        pose = report.end_pose
        angles = np.array([pose.RX_axis, pose.RY_axis, pose.RZ_axis]) / 1000
        flange = np.eye(4)
        flange[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        flange[:3, 3] = np.array([pose.X_axis, pose.Y_axis, pose.Z_axis]) / 1e6
        return flange

    def currents(self) -> Vector | None:
        """Return the motor currents in amperes, or None if the motors are off or send no report."""
        report = self._fresh_arm().GetArmHighSpdInfoMsgs()
        if time.time() - report.time_stamp > STALE_AGE_S or not self.motors_enabled():
            return None
        return np.array([getattr(report, f"motor_{i}").current / 1000 for i in range(1, 7)])

    def collision_levels(self) -> list[int] | None:
        """Return each joint's collision protection level (0 is off), or None without an answer."""
        asked_at = time.time()
        for _ in range(10):
            self._arm.ArmParamEnquiryAndConfig(ASK_COLLISION_LEVELS)
            time.sleep(RETRY_S)
            report = self._arm.GetCrashProtectionLevelFeedback()
            if report.time_stamp > asked_at:
                levels = report.crash_protection_level_feedback
                return [getattr(levels, f"joint_{i}_protection_level") for i in range(1, 7)]
        return None

    def set_collision_level(self, level: int) -> None:
        """Set the firmware's collision protection for every joint, from 0 (off) to 8."""

        def try_to_set() -> bool:
            self._arm.CrashProtectionConfig(*[level] * 6)
            return self.collision_levels() == [level] * 6

        self._retry_until(
            try_to_set, "does not accept collision_level. Remove that key from the rig file."
        )

    def motors_enabled(self) -> bool:
        """Return whether all the motors are on."""
        return all(self._fresh_arm().GetArmEnableStatus())

    def check(self) -> None:
        """Raise `Fault` if the arm reports a state in which it cannot move."""
        status = self._fresh_arm().GetArmStatus().arm_status
        code = int(status.arm_status)
        if code != 0:
            message = STATUS_MESSAGES.get(code, f"reports status {code}. {RESTART_HINT}")
            raise Fault(f"{self._name} {message}")
        if int(status.ctrl_mode) > CAN_CONTROL:
            raise Fault(f"{self._name} is in teaching or leader mode. {RESTART_HINT}")
        if status.err_code & JOINT_COMMUNICATION_ERROR_BITS:
            raise Fault(f"{self._name} has lost communication with a joint. {RESTART_HINT}")

    def gripper_failed(self) -> bool:
        """Return whether the gripper reports an error."""
        return bool(
            self._fresh_arm().GetArmGripperMsgs().gripper_state.status_code & GRIPPER_ERROR_BITS
        )

    def accepts_commands(self) -> bool:
        """Return False in an emergency stop, and in modes in which a person may hold the arm."""
        status = self._fresh_arm().GetArmStatus().arm_status
        return (
            int(status.ctrl_mode) <= CAN_CONTROL and int(status.arm_status) != EMERGENCY_STOP_STATUS
        )

    def refused_target(self) -> bool:
        """Return whether the firmware has refused its last target."""
        return int(self._fresh_arm().GetArmStatus().arm_status.arm_status) in REFUSAL_STATUSES

    def wait_for_errors_to_clear(self) -> None:
        """Give the firmware time to report that a refusal or a gripper's error is gone."""
        time.sleep(2 * RETRY_S)
        deadline = time.monotonic() + STALE_AGE_S
        while (self.refused_target() or self.gripper_failed()) and time.monotonic() < deadline:
            time.sleep(RETRY_S)

    def is_late(self) -> bool:
        """Return whether the joint angles or the width are too old to act on.

        Raises:
            Fault: If the feedback has been late for `LATE_TIMEOUT_S`, counted over repeated calls.
        """
        if self._position_age() <= LATE_AGE_S:
            self._late_for = None
            return False
        self._late_for = self._late_for or PolledClock()
        if self._late_for.poll() > LATE_TIMEOUT_S:
            self._late_for = None
            raise Fault(
                f"{self._name} sends its feedback more than {1000 * LATE_AGE_S:.0f} ms late, so no "
                f"step can continue. {LATENCY_HINT}, {THEN_RECOVER}"
            )
        return True

    def latency(self) -> float:
        """Return the age of the joint and gripper feedback in seconds (the lowest of ten)."""
        ages = []
        for _ in range(10):
            ages.append(self._position_age())
            time.sleep(2 * POLL_S)
        return min(ages)

    def wait_for_joints(self) -> Vector:
        """Wait for a report that is newer than this call, and return its joint angles."""
        asked_at = time.time()
        while self._fresh_arm().GetArmJointMsgs().time_stamp <= asked_at:
            time.sleep(0.002)
        return self.joints()

    def enable(self, joints: Vector) -> None:
        """Switch the motors on, with `joints`, in radians, as their target.

        The target is sent before each try, so that the arm never moves toward a target that remains
        from an earlier run.
        """

        def try_to_enable() -> bool:
            self.command(joints)
            enabled = self._arm.EnablePiper()
            status = self._arm.GetArmStatus().arm_status
            return bool(
                enabled and (status.ctrl_mode, status.mode_feed) == (CAN_CONTROL, JOINT_MODE)
            )

        self._retry_until(try_to_enable, f"does not switch its motors on. {RESTART_HINT}")

    def disable(self) -> None:
        """Switch the motors off. The arm has no brakes, so it falls unless it is at rest."""
        self._retry_until(lambda: not self._arm.DisablePiper(), "does not switch its motors off.")

    def command(self, joints: Vector) -> None:
        """Send target joint angles, in radians."""
        self._arm.MotionCtrl_2(CAN_CONTROL, JOINT_MODE, SPEED_PERCENT, 0)
        self._arm.JointCtrl(*_to_millidegrees(joints))

    def command_gripper(self, width: float, torque: float, clear: bool = False) -> None:
        """Send the gripper a width in metres and a torque in Nm. `clear` clears its errors."""
        code = GRIPPER_ON_AND_CLEAR if clear else GRIPPER_ON
        self._arm.GripperCtrl(round(1e6 * width), round(1000 * torque), code, 0)

    def close(self) -> None:
        """Disconnect, and leave the motors as they are."""
        self._arm.DisconnectPort()

    def _oldest_report_time(self) -> float:
        """Return when the least recent of the four kinds of report arrived, as `time.time`."""
        reports = (
            self._arm.GetArmStatus(),
            self._arm.GetArmJointMsgs(),
            self._arm.GetArmGripperMsgs(),
            self._arm.GetArmLowSpdInfoMsgs(),
        )
        return float(min(report.time_stamp for report in reports))

    def _feedback_age(self) -> float:
        return time.time() - self._oldest_report_time()

    def _position_age(self) -> float:
        reports = self._fresh_arm().GetArmJointMsgs(), self._arm.GetArmGripperMsgs()
        return float(time.time() - min(report.time_stamp for report in reports))

    def _fresh_arm(self) -> Any:
        """Return the SDK's interface to the arm, or raise `Fault` if its feedback is stale.

        Without feedback, the SDK would keep returning the last numbers, and a normal status.
        """
        if self._feedback_age() > STALE_AGE_S:
            # This program itself may have paused. Give the SDK's reader thread time to catch up.
            waited = PolledClock(max_gap_s=2 * POLL_S)
            while waited.poll() < RETRY_S:
                time.sleep(POLL_S)
            if self._feedback_age() > STALE_AGE_S:
                raise Fault(
                    f"{self._name} has sent no feedback for {STALE_AGE_S} s. {UNKNOWN_STATE}"
                )
        return self._arm

    def _read_firmware_version(self) -> tuple[int, ...]:
        # Ask several times: the SDK empties its buffer after it asks, so a quick answer gets lost.
        for _ in range(10):
            time.sleep(2 * RETRY_S)
            text = str(self._arm.GetPiperFirmwareVersion())
            if match := re.fullmatch(r"S-V(\d)\.(\d)-(\d)", text):
                return tuple(map(int, match.groups()))
            self._arm.SearchPiperFirmwareVersion()
        raise Fault(
            f"{self._name} does not report its firmware version, on which its geometry "
            f"depends. {RESTART_HINT}"
        )

    def _retry_until(self, condition: Callable[[], bool], message: str) -> None:
        """Retry until `condition` holds, or raise `Fault` with the arm's name and a message."""
        deadline = time.monotonic() + ANSWER_TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise Fault(f"{self._name} {message}")
            time.sleep(RETRY_S)


def _to_millidegrees(joints: Vector) -> list[int]:
    """Convert radians to Python integers, as the SDK drops a command with any other type."""
    return [round(1000 * degrees) for degrees in np.degrees(joints).tolist()]
