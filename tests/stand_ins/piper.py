"""Stands in for AgileX Piper arms: MuJoCo arms that answer the real SDK on a virtual CAN bus.

Without power they fall. Their motor currents include gravity, friction, contact and noise, and
are reported late. The servos' gains and the firmware's smoothing of targets are estimates.
`PiperResponder` lists the faults that a test can cause.
"""

import gc
import struct
import threading
import time
import uuid
from collections import deque

import can
import numpy as np
from scipy.spatial.transform import Rotation

from stand_ins.physics import StandInPhysics

TICK_S = 0.01
"""The time between two reports of an arm's state."""
SERVO_STEPS_PER_TICK = 5
MAX_CATCH_UP_TICKS = 15
"""The most ticks that are simulated at once when the thread is late."""
MAX_JOINT_SPEED = 3.0
"""In radians a second, at a commanded speed of 100%."""
FINGER_SPEED = 0.08
"""In metres a second."""
FRICTION_NM = (0.3, 0.3, 0.3, 0.1, 0.1, 0.1)
NM_PER_AMPERE = np.array([4.725] * 3 + [0.779] * 3)
"""From the maker's newer SDK. piper-sdk's `effort` is a quarter of this for joints 1 to 3."""
TORQUE_NOISE_NM = 0.08
"""The standard deviation of a reported torque."""
DELAY_TICKS = 2
"""The length of the queue that delays the reported currents."""

MODE_CAN_CONTROL = 1
MODE_TEACHING = 2
STATUS_NORMAL = 0
STATUS_TARGET_OUT_OF_RANGE = 4


class PiperResponder:
    """The firmware of one Piper: it obeys CAN messages, drives the servos and reports its state.

    Attributes:
        heard: The id of each CAN message that it has obeyed, in order.
        enabled: Whether the motors have power.
        fingers: Half the commanded width of the gripper, in metres.
        levels: The collision protection level of each joint, as the client set it.

    A test causes a fault by setting one of these:
        silent: It neither obeys nor reports, as if its cable were pulled out.
        deaf: It reports, but ignores all commands.
        mute_joints: It reports everything except its joint angles.
        jammed: It ignores commands to the gripper.
        status, mode, gripper_errors: The codes that it reports.
        pose_error: An offset of the reported flange position, in metres.
        current_scale: The amperes that each motor reports for one Nm.
        finger_speed: The speed of each finger, in metres a second.
    """

    def __init__(self, world, name, firmware, estimates):
        model = world.model
        self.world = world
        self.name = name
        self.firmware = firmware
        self.channel = f"piper-{uuid.uuid4().hex}"
        self.bus = can.Bus(interface="virtual", channel=self.channel)
        self.rng = np.random.default_rng(0)

        # The places of this arm's parts in MuJoCo's arrays.
        joint_ids = [model.joint(f"{name}/joint{number}").id for number in range(1, 7)]
        self.servos = [a for a in range(model.nu) if model.actuator_trnid[a, 0] in joint_ids]
        self.gripper = model.actuator(f"{name}/gripper").id
        self.qpos_start = model.joint(f"{name}/joint1").qposadr[0]
        self.bodies = [b for b in range(model.nbody) if model.body(b).name.startswith(f"{name}/")]
        self.dofs = model.jnt_dofadr[joint_ids]

        self.heard = []
        self.levels = bytes(6)
        self.speed_percent = 0
        self.target = self.joints()
        self.partial_target = np.zeros(6)  # a target arrives in three messages
        self.smoothed_target = self.joints()
        self.fingers = self.width() / 2
        self.torque = np.zeros(6)
        self.currents = deque([np.zeros(6)] * DELAY_TICKS, DELAY_TICKS)

        self.silent = self.deaf = self.mute_joints = self.jammed = False
        self.status = self.mode = self.gripper_errors = 0
        self.pose_error = np.zeros(3)
        self.current_scale = estimates.torque / NM_PER_AMPERE
        self.finger_speed = FINGER_SPEED

        model.actuator_gainprm[self.servos] *= estimates.stiffness
        model.actuator_biasprm[self.servos] *= estimates.stiffness
        self.power(True)

    def joints(self):
        """Return the true joint angles, in radians."""
        return self.world.data.qpos[self.qpos_start : self.qpos_start + 6].copy()

    def width(self):
        """Return the true distance between the fingers, in metres."""
        return self.world.data.qpos[self.qpos_start + 6 : self.qpos_start + 8].sum()

    def put(self, joints):
        """Place the arm at these joint angles, as if someone had left it there."""
        self.world.data.qpos[self.qpos_start : self.qpos_start + 6] = joints
        self.world.data.ctrl[self.servos] = self.smoothed_target = self.target = np.array(joints)

    def power(self, on):
        """Switch the motors on or off. A Piper has no brakes, so it falls when they are off."""
        model = self.world.model
        self.enabled = on
        model.actuator_forcerange[self.servos] = np.outer([25, 25, 25, 8, 8, 8], [-1, 1])
        if not on:
            model.actuator_forcerange[self.servos] *= 1e-4
        model.body_gravcomp[self.bodies] = on

    def tick(self):
        """Obey the messages that have arrived, and report the state once."""
        while message := self.bus.recv(0):
            if not (self.silent or self.deaf):
                self._obey(message.arbitration_id, bytes(message.data))
        noisy_torque = self.torque + self.rng.normal(0, TORQUE_NOISE_NM, 6)
        self.currents.append(self.current_scale * noisy_torque * self.enabled)
        if not self.silent:
            self._report()

    def servo(self, seconds):
        """Advance the servos' setpoints toward the target, and update the motors' torques."""
        data = self.world.data
        max_joint_change = MAX_JOINT_SPEED * self.speed_percent / 100 * seconds
        gain = 1 / SERVO_STEPS_PER_TICK  # two filters in series smooth over about two ticks
        change = ((self.target - self.smoothed_target) * gain).clip(
            -max_joint_change, max_joint_change
        )
        self.smoothed_target = self.smoothed_target + change
        data.ctrl[self.servos] += (self.smoothed_target - data.ctrl[self.servos]) * gain
        max_finger_change = self.finger_speed * seconds
        finger_error = self.fingers - data.ctrl[self.gripper]
        data.ctrl[self.gripper] += min(max(finger_error, -max_finger_change), max_finger_change)
        # MuJoCo's gravity compensation plays the part of the servos' integral term.
        torque = data.qfrc_actuator[self.dofs] + data.qfrc_gravcomp[self.dofs]
        self.torque += (torque - self.torque) * gain

    def _obey(self, can_id, data):
        self.heard.append(can_id)
        if can_id == 0x4AF:  # ask for the firmware's version
            self._send(0x4AF, self.firmware.encode())
        elif can_id == 0x471 and (data[1] == 2) != self.enabled:  # enable or disable the motors
            self.world.data.ctrl[self.servos] = self.smoothed_target = self.joints()
            self.power(data[1] == 2)
        elif can_id == 0x477 and data[0] == 2:  # ask for the collision protection levels
            self._send(0x47B, self.levels + bytes(2))
        elif can_id == 0x47A:  # set the collision protection levels
            self.levels = data[:6]
        elif can_id == 0x150 and data[0]:  # the emergency stop and the reset both cut the power
            self.power(False)
        elif can_id == 0x151 and self.mode != MODE_TEACHING:  # only a reset ends teaching
            self.mode = data[0]
            is_joint_control = data[:2] == b"\1\1"
            self.speed_percent = data[2] if is_joint_control else 0
        elif 0x155 <= can_id <= 0x157 and self.mode == MODE_CAN_CONTROL:  # two joints' targets
            first = 2 * (can_id - 0x155)
            self.partial_target[first : first + 2] = np.radians(struct.unpack(">ii", data)) / 1000
            if can_id == 0x157:
                self._set_target(self.partial_target.copy())
        elif can_id == 0x159 and data[6] & 1 and self.enabled and not self.jammed:  # the gripper
            if data[6] == 3:  # enable it and clear its errors
                self.gripper_errors = 0
            fingers = struct.unpack(">i", data[:4])[0] / 2e6
            if fingers != self.fingers:
                self.fingers = fingers
                self.world.data.ctrl[self.gripper] = self.width() / 2

    def _set_target(self, target):
        low, high = self.world.model.actuator_ctrlrange[self.servos].T
        if ((target < low - 1e-4) | (target > high + 1e-4)).any():
            self.status = STATUS_TARGET_OUT_OF_RANGE
        elif self.status in (STATUS_NORMAL, STATUS_TARGET_OUT_OF_RANGE):
            self.target = target
            self.status = STATUS_NORMAL

    def _report(self):
        """Send the status, joint angles, flange pose, gripper state and each motor's state."""
        self._send(0x2A1, bytes([self.mode, self.status, 1, 0, 0, 0, 0, 0]))
        millidegrees = np.round(1000 * np.degrees(self.joints())).astype(int)
        if not self.mute_joints:
            for pair in range(3):
                self._send(0x2A5 + pair, struct.pack(">ii", *millidegrees[2 * pair : 2 * pair + 2]))
        for pair, values in enumerate(self._flange_pose().reshape(3, 2)):
            self._send(0x2A2 + pair, struct.pack(">ii", *values))
        self._send(
            0x2A8, struct.pack(">iHBx", round(1e6 * self.width()), 0, 0x40 | self.gripper_errors)
        )
        enabled_flag = 0x40 if self.enabled else 0
        for motor, amperes in enumerate(self.currents[0]):
            self._send(0x251 + motor, struct.pack(">hhi", 0, round(1000 * amperes), 0))
            self._send(0x261 + motor, bytes([0, 240, 0, 30, 30, enabled_flag, 0, 0]))

    def _flange_pose(self):
        """Return the flange's pose in the base's frame, in micrometres and millidegrees."""
        base = self.world.data.body(f"{self.name}/base")
        flange = self.world.data.body(f"{self.name}/link6")
        world_to_base = base.xmat.reshape(3, 3).T
        matrix = world_to_base @ flange.xmat.reshape(3, 3)
        rotation = Rotation.from_matrix(matrix, assume_valid=True)
        position = world_to_base @ (flange.xpos - base.xpos) + self.pose_error
        angles = rotation.as_euler("xyz", degrees=True, suppress_warnings=True)
        return np.round([*1e6 * position, *1000 * angles]).astype(int)

    def _send(self, can_id, data):
        self.bus.send(can.Message(arbitration_id=can_id, data=data, is_extended_id=False))


class PiperSimulation:
    """Runs all the Pipers of a rig in real time, on a thread. Hold `lock` to change their world."""

    def __init__(self, rig, task, board, estimates, firmware="S-V1.8-2"):
        self.board = board
        self.lock = threading.Lock()
        self.physics = StandInPhysics(rig, task, board, FRICTION_NM, estimates.mass)
        self.world = self.physics.world
        names = [arm.name for arm in self.physics.arms]
        self.arms = {name: PiperResponder(self.world, name, firmware, estimates) for name in names}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run)
        gc.freeze()  # or a full garbage collection would silence the arms for half a second
        self._tick()
        self._thread.start()

    def close(self):
        """Stop the thread, and disconnect the arms."""
        self._done.set()
        self._thread.join()
        gc.unfreeze()
        for arm in self.arms.values():
            arm.bus.shutdown()

    def _run(self):
        """Tick in real time. When the thread is late, one long tick makes up the time.

        If the world ran slow instead, the driver's moves would be too fast for it, and the arm's
        inertia would be mistaken for contact.
        """
        next_tick = time.monotonic() + TICK_S
        while not self._done.wait(next_tick - time.monotonic()):
            ticks = 1 + max(0, int((time.monotonic() - next_tick) / TICK_S))
            next_tick += ticks * TICK_S
            if ticks > MAX_CATCH_UP_TICKS:  # this process stalled, but a real arm would report
                with self.lock:
                    for arm in self.arms.values():
                        arm.tick()
            self._tick(min(ticks, MAX_CATCH_UP_TICKS))

    def _tick(self, ticks=1):
        data = self.world.data
        first_arm = next(iter(self.arms.values()))
        seconds = ticks * TICK_S / SERVO_STEPS_PER_TICK
        with self.lock:
            for _ in range(SERVO_STEPS_PER_TICK):
                for arm in self.arms.values():
                    arm.servo(seconds)
                has_new_layout = self.physics.step(round(seconds / self.world.model.opt.timestep))
                if has_new_layout:  # hold the arms and their fingers where the layout put them
                    for arm in self.arms.values():
                        arm.put(arm.joints())
                        data.ctrl[arm.gripper] = arm.fingers = arm.width() / 2
            for arm in self.arms.values():
                arm.tick()
        self.board["target"][:6] = first_arm.target
        self.board["closed"] = first_arm.fingers < 0.001
