"""Pipers in MuJoCo that answer on python-can's virtual bus. Without power they fall."""

import struct
import threading
import time
import uuid

import can
import mujoco
import numpy as np

from showharness.interpreters.rig import open_rig

TICK_S = 0.01
SPEED = 3.0
"""Radians a second, at 100%."""


class Responder:
    def __init__(self, world, name, firmware):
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
        self.deaf = False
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
        self.world.data.ctrl[self.servos] = self.target = np.array(joints)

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
        ctrl, stride = self.world.data.ctrl, SPEED * self.percent / 100 * TICK_S
        ctrl[self.servos] += np.clip(self.target - ctrl[self.servos], -stride, stride)
        if not self.silent:
            self._report()

    def _obey(self, kind, data):
        self.heard.append(kind)
        if kind == 0x4AF:
            self._send(0x4AF, self.firmware.encode())
        elif kind == 0x471 and (data[1] == 2) != self.enabled:
            self.world.data.ctrl[self.servos] = self.joints()
            self.power(data[1] == 2)
        elif kind == 0x150 and data[0]:  # its stop and its reset
            self.power(False)
        elif kind == 0x151 and self.mode != 2:  # only a reset ends teaching
            self.mode, self.percent = data[0], data[2] if data[:2] == b"\1\1" else 0
        elif 0x155 <= kind <= 0x157 and self.mode == 1:
            first = 2 * (kind - 0x155)
            self.incoming[first : first + 2] = np.radians(struct.unpack(">ii", data)) / 1000
            if kind == 0x157:
                self._aim(self.incoming.copy())
        elif kind == 0x159 and data[6] & 1 and self.enabled:
            self.gripper_errors *= data[6] != 3
            self.world.data.ctrl[self.gripper] = struct.unpack(">i", data[:4])[0] / 2e6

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
        self._send(
            0x2A8, struct.pack(">iHBx", round(1e6 * self.width()), 0, 0x40 | self.gripper_errors)
        )
        for motor in range(6):
            self._send(0x261 + motor, bytes([0, 240, 0, 30, 30, 0x40 * self.enabled, 0, 0]))

    def _send(self, kind, data):
        self.bus.send(can.Message(arbitration_id=kind, data=data, is_extended_id=False))


class Pipers:
    """Runs in real time, on a thread."""

    def __init__(self, rig, board, firmware="S-V1.8-2"):
        self.board, self.lock = board, threading.Lock()
        with open_rig(rig, "handover" if "dual" in rig else "lift") as simulated:
            self.world, arms = simulated.simulator.world, simulated.simulator.arms
        for arm in arms:
            arm.place(np.array(arm.spec.home))
        self.arms = {arm.name: Responder(self.world, arm.name, firmware) for arm in arms}
        self._done, self._thread = threading.Event(), threading.Thread(target=self._run)
        self._tick()
        self._thread.start()

    def close(self):
        self._done.set()
        self._thread.join()
        for arm in self.arms.values():
            arm.bus.shutdown()

    def _run(self):
        due = time.monotonic()
        while not self._done.wait(due - time.monotonic()):
            due = max(due + TICK_S, time.monotonic() - 5 * TICK_S)
            self._tick()

    def _tick(self):
        model, data, first = self.world.model, self.world.data, next(iter(self.arms.values()))
        with self.lock:
            for arm in self.arms.values():
                arm.tick()
            mujoco.mj_step(model, data, nstep=round(TICK_S / model.opt.timestep))
            self.board["qpos"][: model.nq], self.board["target"][:6] = data.qpos, first.target
        self.board["closed"] = data.ctrl[first.gripper] < 0.001
        self.board["ticks"] += round(1000 * TICK_S)
