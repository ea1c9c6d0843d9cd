"""A stand-in with its rig file and its calibration."""

import math
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture
from showharness.sim.tabletop.spec import SimSpec
from stand_ins.board import open_board
from stand_ins.camera import Mirror
from stand_ins.physics import AWAY, Estimates

TESTS = Path(__file__).parents[1]
MARKS = np.array([[-0.06, 0, 0], [0.06, 0, 0]])
LIMITS = "[limits]\nmax_speed = 0.25\nmax_joint_speed_degrees = 90\nmin_radius = 0.12\n"
AS_ESTIMATED = Estimates()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


class Lab:
    """`rig` is the simulated rig whose layout the stand-in has."""

    def __init__(self, folder, rig, task):
        self.file, self.simulated = folder / "rig.toml", rig
        self.board_file, self.layout = folder / "board", SimSpec.read(rig)
        self.board = open_board(self.board_file, "w+")
        self.mirror = Mirror(rig, self.board, task)
        self.board["fixtures"] = AWAY

    def lay_out(self, seed=None):
        """A layout of the task. With no seed, the arms are at home and a cube lies near."""
        self.mirror.rig.reset(seed or 0)
        simulator = self.mirror.rig.simulator
        if seed is None:
            for arm in simulator.arms:
                arm.place(np.array(arm.spec.home))
            for prop in simulator.task.props[: len(simulator.arms) == 1]:
                simulator.world.place(prop, (0.04, -0.04))
        self.put(simulator.world.data)

    def put(self, data):
        """Gives the stand-in's world the state of another."""
        self.board["layout"][: len(data.qpos)] = data.qpos
        fixtures = np.hstack([data.mocap_pos, data.mocap_quat])
        self.board["fixtures"][-1 - len(fixtures) :] = [*fixtures, AWAY]
        self.board["lay_out"] = True
        until(lambda: not self.board["lay_out"])

    def write(self, arms, cameras=("scene",)):
        tables = [f"[arms.{name}]\n{keys}\n" for name, keys in arms.items()]
        common = f'driver = "rendered"\nrig = "{self.simulated}"\nboard = "{self.board_file}"\n'
        tables += [f'[cameras.{name}]\ndevice = "{name}"\n{common}' for name in cameras]
        tables += [] if cameras else ['[cameras.scene]\ndriver = "opencv"\ndevice = "unused"']
        self.file.write_text("\n".join(["version = 1", *tables, LIMITS]))

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))

    def own_frame(self, name, points):
        arm = self.layout.arms[name]
        unturn = Rotation.from_euler("z", -arm.yaw_degrees, degrees=True)
        return unturn.apply(points - np.array([*arm.base[:2], 0])), unturn

    def calibrate(self, table=0.0):
        """From the layout, with no guide. `table` is an error in the table's height."""
        spec, mirrored, arms = read_rig(self.file), self.mirror.update(), {}
        for name, interpreter in zip(spec.arms, mirrored.interpreters, strict=True):
            arm, home = self.layout.arms[name], interpreter.arm.state().joints
            centre = self.own_frame(name, np.array(arm.home))[0]
            arms[name] = spec.read_calibration(name).model_copy(
                update={
                    "park": (0.0,) * 6 if len(home) == 6 else (0.3, *home[1:]),
                    "table_z": table - arm.base[2],
                    "marks": tuple(map(tuple, self.own_frame(name, MARKS)[0][:, :2].tolist())),
                    "workspace": Workspace(
                        (float(centre[0]) - 0.14, -0.16, 0),
                        (float(centre[0]) + 0.14, 0.16, 0.18 - table),
                    ),
                    "home": home,
                    "heading": -math.radians(arm.yaw_degrees),
                }
            )
        Calibration(arms=arms).write(spec.calibration_folder)
        for name in spec.cameras:
            write_picture(spec.picture_path(name), mirrored.cameras[name].read())

    def truth(self, arm=0):
        """Where the tool really is, by MuJoCo's kinematics and not the driver's."""
        tool = self.mirror.update().setpoints[arm]
        position, unturn = self.own_frame(list(self.layout.arms)[arm], tool.position)
        return Setpoint(position, unturn * tool.rotation, tool.closed)

    def wait(self, ms):
        """In the stand-in's own time."""
        end = self.board["ticks"] + ms
        until(lambda: self.board["ticks"] >= end)

    def assert_held(self, closed):
        """It stays, with its motors on, its target where it is, and its grip as it was."""
        self.wait(300)
        count, before = len(self.mirror.rig.interpreters[0].arm.state().joints), self.truth()
        self.wait(300)
        assert self.truth().distance_to(before)[0] < 0.0005
        assert np.abs(self.board["target"][:count] - self.board["qpos"][:count]).max() < 0.004
        assert self.board["closed"] == closed
        assert count == 7 or self.arm.enabled


@contextmanager
def piper_lab(folder, rig="sim-piper", cameras=("scene",), task=None, estimates=AS_ESTIMATED):
    from stand_ins.piper import Pipers

    task = task or ("handover" if "dual" in rig else "lift")
    lab = Lab(folder, rig, task)
    lab.pipers = pipers = Pipers(rig, task, lab.board, estimates)
    try:
        lab.lay_out()
        lab.arm = next(iter(pipers.arms.values()))
        keys = 'driver = "piper"\ninterface = "virtual"\naddress = "{}"'
        lab.write({name: keys.format(arm.channel) for name, arm in pipers.arms.items()}, cameras)
        if cameras:  # they render in this process, and make its arms jerk on a busy machine
            lab.edit(LIMITS, f"{LIMITS}max_force = 30\n")
        lab.calibrate()
        yield lab
    finally:
        pipers.close()
        lab.mirror.rig.close()


@contextmanager
def franka_lab(folder, cameras=("scene",), task="lift", estimates=AS_ESTIMATED):
    lab = Lab(folder, "sim-franka", task)
    host = f"127.77.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"
    command = [sys.executable, "-m", "stand_ins.franka", lab.board_file, host, task]
    with subprocess.Popen([*command, *map(str, astuple(estimates))], cwd=TESTS) as lab.server:
        try:
            lab.lay_out()
            lab.write({"arm": f'driver = "franky"\nrealtime = false\naddress = "{host}"'}, cameras)
            lab.calibrate()
            yield lab
        finally:
            lab.server.kill()
            lab.mirror.rig.close()
