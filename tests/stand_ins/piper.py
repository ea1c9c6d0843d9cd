"""Pipers in MuJoCo that answer on python-can's virtual bus. Without power they fall.

Their motors' currents carry gravity, friction, contact and noise, and are reported late. The
servos' gains and the firmware's smoothing of targets are estimates.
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

from stand_ins.physics import Physics

TICK_S = 0.01
SPEED = 3.0
"""Radians a second, at 100%."""
FINGER_SPEED = 0.08
SERVO_STEPS, MOST_TICKS = 5, 15
FRICTION_NM = (0.3, 0.3, 0.3, 0.1, 0.1, 0.1)
NM_PER_AMPERE = np.array([4.725] * 3 + [0.779] * 3)
"""By the maker's newer SDK. piper-sdk's `effort` is a quarter of this for joints 1 to 3."""
NOISE_NM, DELAY_TICKS = 0.08, 2


class Responder:
    def __init__(self, world, name, firmware, estimates):
        model = world.model
        self.world, self.firmware, self.channel = world, firmware, f"piper-{uuid.uuid4().hex}"
        self.bus = can.Bus(interface="virtual", channel=self.channel)
        self.servos = [a for a in range(model.nu) if model.actuator_trnid[a, 0] in self._ids(name)]
        self.gripper = model.actuator(f"{name}/gripper").id
        self.address = model.joint(f"{name}/joint1").qposadr[0]
        self.bodies = [b for b in range(model.nbody) if model.body(b).name.startswith(f"{name}/")]
        self.target, self.incoming = self.joints(), np.zeros(6)
        self.status = self.mode = self.percent = self.gripper_errors = 0
        self.heard, self.silent, self.mute_joints = [], False, False
        self.deaf = self.jammed = False
        self.name, self.levels = name, bytes(6)
        self.dofs = model.jnt_dofadr[self._ids(name)]
        self.current_scale, self.dice = estimates.torque / NM_PER_AMPERE, np.random.default_rng(0)
        self.currents = deque([np.zeros(6)] * DELAY_TICKS, DELAY_TICKS)
        self.smooth, self.torque = self.joints(), np.zeros(6)
        self.fingers, self.finger_speed = self.width() / 2, FINGER_SPEED
        self.pose_error = np.zeros(3)
        model.actuator_gainprm[self.servos] *= estimates.stiffness
        model.actuator_biasprm[self.servos] *= estimates.stiffness
        self.power(True)

    def _ids(self, name):
        return [self.world.model.joint(f"{name}/joint{i}").id for i in range(1, 7)]

    def joints(self):
        return self.world.data.qpos[self.address : self.address + 6].copy()

    def width(self):
        return self.world.data.qpos[self.address + 6 : self.address + 8].sum()

    def put(self, joints):
        """As if it had been left there."""
        self.world.data.qpos[self.address : self.address + 6] = joints
        self.world.data.ctrl[self.servos] = self.smooth = self.target = np.array(joints)

    def power(self, on):
        self.enabled, model = on, self.world.model
        model.actuator_forcerange[self.servos] = np.outer([25, 25, 25, 8, 8, 8], [-1, 1])
        if not on:
            model.actuator_forcerange[self.servos] *= 1e-4
        model.body_gravcomp[self.bodies] = on

    def tick(self):
        while message := self.bus.recv(0):
            if not (self.silent or self.deaf):
                self._obey(message.arbitration_id, bytes(message.data))
        noisy = self.torque + self.dice.normal(0, NOISE_NM, 6)
        self.currents.append(self.current_scale * noisy * self.enabled)
        if not self.silent:
            self._report()

    def servo(self, seconds):
        """Gravity is held by the motors, as by a servo's integral term."""
        data, stride = self.world.data, SPEED * self.percent / 100 * seconds
        share = 1 / SERVO_STEPS  # so a target is smoothed over about two ticks
        self.smooth = self.smooth + ((self.target - self.smooth) * share).clip(-stride, stride)
        data.ctrl[self.servos] += (self.smooth - data.ctrl[self.servos]) * share
        most = self.finger_speed * seconds
        data.ctrl[self.gripper] += min(max(self.fingers - data.ctrl[self.gripper], -most), most)
        torque = data.qfrc_actuator[self.dofs] + data.qfrc_gravcomp[self.dofs]
        self.torque += (torque - self.torque) * share

    def _obey(self, kind, data):
        self.heard.append(kind)
        if kind == 0x4AF:
            self._send(0x4AF, self.firmware.encode())
        elif kind == 0x471 and (data[1] == 2) != self.enabled:
            self.world.data.ctrl[self.servos] = self.smooth = self.joints()
            self.power(data[1] == 2)
        elif kind == 0x477 and data[0] == 2:
            self._send(0x47B, self.levels + bytes(2))
        elif kind == 0x47A:
            self.levels = data[:6]
        elif kind == 0x150 and data[0]:  # its stop and its reset
            self.power(False)
        elif kind == 0x151 and self.mode != 2:  # only a reset ends teaching
            self.mode, self.percent = data[0], data[2] if data[:2] == b"\1\1" else 0
        elif 0x155 <= kind <= 0x157 and self.mode == 1:
            first = 2 * (kind - 0x155)
            self.incoming[first : first + 2] = np.radians(struct.unpack(">ii", data)) / 1000
            if kind == 0x157:
                self._aim(self.incoming.copy())
        elif kind == 0x159 and data[6] & 1 and self.enabled and not self.jammed:
            self.gripper_errors *= data[6] != 3
            if (fingers := struct.unpack(">i", data[:4])[0] / 2e6) != self.fingers:
                self.fingers, self.world.data.ctrl[self.gripper] = fingers, self.width() / 2

    def _aim(self, target):
        low, high = self.world.model.actuator_ctrlrange[self.servos].T
        if ((target < low - 1e-4) | (target > high + 1e-4)).any():
            self.status = 4
        elif self.status in (0, 4):
            self.target, self.status = target, 0

    def _report(self):
        self._send(0x2A1, bytes([self.mode, self.status, 1, 0, 0, 0, 0, 0]))
        millidegrees = np.round(1000 * np.degrees(self.joints())).astype(int)
        for pair in range(0 if self.mute_joints else 3):
            self._send(0x2A5 + pair, struct.pack(">ii", *millidegrees[2 * pair : 2 * pair + 2]))
        for pair, values in enumerate(self._flange().reshape(3, 2)):
            self._send(0x2A2 + pair, struct.pack(">ii", *values))
        self._send(
            0x2A8, struct.pack(">iHBx", round(1e6 * self.width()), 0, 0x40 | self.gripper_errors)
        )
        for motor, amperes in enumerate(self.currents[0]):
            self._send(0x251 + motor, struct.pack(">hhi", 0, round(1000 * amperes), 0))
            self._send(0x261 + motor, bytes([0, 240, 0, 30, 30, 0x40 * self.enabled, 0, 0]))

    def _flange(self):
        """In thousandths of a millimetre and of a degree, from the base."""
        base, flange = (self.world.data.body(f"{self.name}/{b}") for b in ("base", "link6"))
        unturn = base.xmat.reshape(3, 3).T
        turn = Rotation.from_matrix(unturn @ flange.xmat.reshape(3, 3), assume_valid=True)
        position = unturn @ (flange.xpos - base.xpos) + self.pose_error
        angles = turn.as_euler("xyz", degrees=True, suppress_warnings=True)
        return np.round([*1e6 * position, *1000 * angles]).astype(int)

    def _send(self, kind, data):
        self.bus.send(can.Message(arbitration_id=kind, data=data, is_extended_id=False))


class Pipers:
    """Runs in real time, on a thread."""

    def __init__(self, rig, task, board, estimates, firmware="S-V1.8-2"):
        self.board, self.lock = board, threading.Lock()
        self.physics = Physics(rig, task, board, FRICTION_NM, estimates.mass)
        self.world, names = self.physics.world, [arm.name for arm in self.physics.arms]
        self.arms = {name: Responder(self.world, name, firmware, estimates) for name in names}
        self._done, self._thread = threading.Event(), threading.Thread(target=self._run)
        gc.freeze()  # or a full collection would silence the arms for half a second
        self._tick()
        self._thread.start()

    def close(self):
        self._done.set()
        self._thread.join()
        gc.unfreeze()
        for arm in self.arms.values():
            arm.bus.shutdown()

    def _run(self):
        """When it is late, one long tick makes up the time. In a slow world, the driver's moves
        would be fast, and their inertia would pass for contact."""
        due = time.monotonic() + TICK_S
        while not self._done.wait(due - time.monotonic()):
            ticks = 1 + max(0, int((time.monotonic() - due) / TICK_S))
            due += ticks * TICK_S
            if ticks > MOST_TICKS:  # this process stalled, and a real arm would have reported
                with self.lock:
                    for arm in self.arms.values():
                        arm.tick()
            self._tick(min(ticks, MOST_TICKS))

    def _tick(self, ticks=1):
        data, first = self.world.data, next(iter(self.arms.values()))
        seconds = ticks * TICK_S / SERVO_STEPS
        with self.lock:
            for _ in range(SERVO_STEPS):
                for arm in self.arms.values():
                    arm.servo(seconds)
                if self.physics.step(round(seconds / self.world.model.opt.timestep)):
                    for arm in self.arms.values():
                        arm.put(arm.joints())
                        data.ctrl[arm.gripper] = arm.fingers = arm.width() / 2
            for arm in self.arms.values():
                arm.tick()
        self.board["target"][:6] = first.target
        self.board["closed"] = first.fingers < 0.001
