"""A Piper's CAN link, through piper-sdk: in SI units, and raising what the SDK only logs."""

import re
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import Fault, reason
from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.arms.can_adapter import BITRATE, bus_trouble
from showharness.interpreters.arms.clock import POLL_S, PolledClock
from showharness.interpreters.arms.driver import RECOVER, UNKNOWN_STATE
from showharness.interpreters.plugins import import_sdk

SDK = "piper_sdk", 'Run `pip install ".[piper]"` in the showharness clone.'
STALE_S, ANSWER_S, RETRY_S = 0.5, 2, 0.05
FRESH_S = 0.05
"""Older feedback is late."""
LATE_S = 2
"""Feedback that is late for this long is a fault."""
OWN_ADAPTER = "Give each arm an adapter of its own, not on a USB hub"
ASK_COLLISION_LEVELS = 2
CAN_CONTROL, JOINT_MODE = 1, 1
SPEED_PERCENT = 50
"""The firmware's own cap. The pace of the waypoints keeps a move well under it."""
GRIPPER_ON, GRIPPER_ON_AND_CLEAR, GRIPPER_ERRORS = 1, 3, 0b111111
REFUSALS = (2, 3, 4)
"""The statuses that a target within reach clears."""
RESTART = "Support the arm, as it falls without power, and switch it off and on."
STATUS = {
    1: f"is in its emergency stop. {RESTART}",
    2: f"found no way to its target. Choose another, {RECOVER}",
    3: f"is at a singularity. Choose another way, {RECOVER}",
    4: f"refused its target as out of reach. Choose another, {RECOVER}",
    7: f"detected a collision. Clear the way, {RECOVER}",
    14: "is overheating. Let it cool.",
    15: "is overheating. Let it cool.",
}


class PiperLink:
    def __init__(self, channel: str, interface: str) -> None:
        sdk = import_sdk(*SDK)
        if interface == "socketcan" and (trouble := bus_trouble(channel)):
            raise Fault(trouble)
        self._name, self._opened = f"The Piper on {channel}", time.time()
        self._late_for: PolledClock | None = None
        self._arm = sdk.C_PiperInterface_V2(
            channel, judge_flag=False, can_auto_init=False, logger_level=sdk.LogLevel.SILENT
        )
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._arm.CreateCanBus(channel, bustype=interface, expected_bitrate=BITRATE)
            self._arm.ConnectPort()
            self._until(
                lambda: self._oldest_report() > self._opened,
                "is silent, or its gripper is. Check the power, the cable, the bitrate (1000000), "
                "that it is not set up as a leader, and that the gripper has been set up.",
            )
            self.firmware = self._firmware()
        except (OSError, Fault) as error:
            self.close()
            raise Fault(f"{reason(error)}.") from error

    def joints(self) -> Vector:
        state = self._fresh().GetArmJointMsgs().joint_state
        return np.radians([getattr(state, f"joint_{i}") / 1000 for i in range(1, 7)])

    def width(self) -> float:
        return max(0.0, float(self._fresh().GetArmGripperMsgs().gripper_state.grippers_angle) / 1e6)

    def flange(self) -> Frames | None:
        if not (report := self._fresh().GetArmEndPoseMsgs()).time_stamp:
            return None
        flange, end = np.eye(4), report.end_pose
        angles = np.array([end.RX_axis, end.RY_axis, end.RZ_axis]) / 1000
        flange[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        flange[:3, 3] = np.array([end.X_axis, end.Y_axis, end.Z_axis]) / 1e6
        return flange

    def currents(self) -> Vector | None:
        """In amperes, while the motors are on and report them."""
        report = self._fresh().GetArmHighSpdInfoMsgs()
        if time.time() - report.time_stamp > STALE_S or not self.enabled():
            return None
        return np.array([getattr(report, f"motor_{i}").current / 1000 for i in range(1, 7)])

    def collision_levels(self) -> list[int] | None:
        """The firmware's own protection for each joint, if it tells. 0 is none."""
        asked = time.time()
        for _ in range(10):
            self._arm.ArmParamEnquiryAndConfig(ASK_COLLISION_LEVELS)
            time.sleep(RETRY_S)
            if (report := self._arm.GetCrashProtectionLevelFeedback()).time_stamp > asked:
                levels = report.crash_protection_level_feedback
                return [getattr(levels, f"joint_{i}_protection_level") for i in range(1, 7)]
        return None

    def set_collision_level(self, level: int) -> None:
        def taken() -> bool:
            self._arm.CrashProtectionConfig(*[level] * 6)
            return self.collision_levels() == [level] * 6

        self._until(taken, "does not take collision_level. Take that key out of the rig file.")

    def enabled(self) -> bool:
        return all(self._fresh().GetArmEnableStatus())

    def check(self) -> None:
        status = self._fresh().GetArmStatus().arm_status
        if code := int(status.arm_status):
            raise Fault(f"{self._name} {STATUS.get(code, f'reports status {code}. {RESTART}')}")
        if int(status.ctrl_mode) > CAN_CONTROL:
            raise Fault(f"{self._name} is in teaching or leader mode. {RESTART}")
        if status.err_code & 0x3F:
            raise Fault(f"{self._name} has lost touch with a joint. {RESTART}")

    def gripper_failed(self) -> bool:
        return bool(self._fresh().GetArmGripperMsgs().gripper_state.status_code & GRIPPER_ERRORS)

    def obeys(self) -> bool:
        """Not in its emergency stop, nor in teaching, when a hand may be on it."""
        status = self._fresh().GetArmStatus().arm_status
        return int(status.ctrl_mode) <= CAN_CONTROL and int(status.arm_status) != 1

    def refused(self) -> bool:
        return int(self._fresh().GetArmStatus().arm_status.arm_status) in REFUSALS

    def await_clearing(self) -> None:
        """Give the firmware time to report that a refusal or a gripper's error is gone."""
        time.sleep(2 * RETRY_S)
        deadline = time.monotonic() + STALE_S
        while (self.refused() or self.gripper_failed()) and time.monotonic() < deadline:
            time.sleep(RETRY_S)

    def is_late(self) -> bool:
        """Whether the joints or the width are too old to act on. Raises if that goes on."""
        if self._position_age() <= FRESH_S:
            self._late_for = None
            return False
        self._late_for = self._late_for or PolledClock()
        if self._late_for.poll() > LATE_S:
            self._late_for = None
            raise Fault(
                f"{self._name} sends its feedback more than {1000 * FRESH_S:.0f} ms late, so no "
                f"step can go on. {OWN_ADAPTER}, {RECOVER}"
            )
        return True

    def latency(self) -> float:
        """The least age of the joints and the width in ten readings, in seconds."""
        ages = []
        for _ in range(10):
            ages.append(self._position_age())
            time.sleep(2 * POLL_S)
        return min(ages)

    def next_joints(self) -> Vector:
        """From a report that is newer than this call."""
        asked = time.time()
        while self._fresh().GetArmJointMsgs().time_stamp <= asked:
            time.sleep(0.002)
        return self.joints()

    def enable(self, joints: Vector) -> None:
        """`joints` go before each try, so that the motors never wake to an earlier run's target."""

        def awake() -> bool:
            self.command(joints)
            enabled, status = self._arm.EnablePiper(), self._arm.GetArmStatus().arm_status
            return bool(
                enabled and (status.ctrl_mode, status.mode_feed) == (CAN_CONTROL, JOINT_MODE)
            )

        self._until(awake, f"does not switch its motors on. {RESTART}")

    def disable(self) -> None:
        self._until(lambda: not self._arm.DisablePiper(), "does not switch its motors off.")

    def command(self, joints: Vector) -> None:
        self._arm.MotionCtrl_2(CAN_CONTROL, JOINT_MODE, SPEED_PERCENT, 0)
        self._arm.JointCtrl(*_millidegrees(joints))

    def command_gripper(self, width: float, torque: float, clear: bool = False) -> None:
        code = GRIPPER_ON_AND_CLEAR if clear else GRIPPER_ON
        self._arm.GripperCtrl(round(1e6 * width), round(1000 * torque), code, 0)

    def close(self) -> None:
        self._arm.DisconnectPort()

    def _oldest_report(self) -> float:
        arm = self._arm
        kinds = arm.GetArmStatus, arm.GetArmJointMsgs, arm.GetArmGripperMsgs
        return float(min(kind().time_stamp for kind in (*kinds, arm.GetArmLowSpdInfoMsgs)))

    def _feedback_age(self) -> float:
        return time.time() - self._oldest_report()

    def _position_age(self) -> float:
        reports = self._fresh().GetArmJointMsgs(), self._arm.GetArmGripperMsgs()
        return float(time.time() - min(report.time_stamp for report in reports))

    def _fresh(self) -> Any:
        """The SDK. Without feedback it would go on giving the last numbers, and a normal status."""
        if self._feedback_age() > STALE_S:
            waited = PolledClock(max_gap_s=2 * POLL_S)
            while waited.poll() < RETRY_S:
                time.sleep(POLL_S)  # if this program was what paused, the SDK's reader catches up
            if self._feedback_age() > STALE_S:
                raise Fault(f"{self._name} has sent no feedback for {STALE_S} s. {UNKNOWN_STATE}")
        return self._arm

    def _firmware(self) -> tuple[int, ...]:
        """The SDK empties its buffer after it asks, so a quick answer can be lost."""
        for _ in range(10):
            time.sleep(2 * RETRY_S)
            text = str(self._arm.GetPiperFirmwareVersion())
            if found := re.fullmatch(r"S-V(\d)\.(\d)-(\d)", text):
                return tuple(map(int, found.groups()))
            self._arm.SearchPiperFirmwareVersion()
        raise Fault(f"{self._name} does not tell its firmware, which sets its geometry. {RESTART}")

    def _until(self, condition: Callable[[], bool], otherwise: str) -> None:
        deadline = time.monotonic() + ANSWER_S
        while not condition():
            if time.monotonic() > deadline:
                raise Fault(f"{self._name} {otherwise}")
            time.sleep(RETRY_S)


def _millidegrees(joints: Vector) -> list[int]:
    """As Python's own integers: the SDK drops a frame with any other number."""
    return [round(1000 * degrees) for degrees in np.degrees(joints).tolist()]
