"""A stand-in with its rig file and its calibration."""

import math
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint
from showharness.interpreters.arms.franka import FrankaSettings
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture
from showharness.sim.tabletop.spec import SimSpec
from stand_ins.board import open_board
from stand_ins.camera import Mirror

TESTS = Path(__file__).parents[1]
MARKS = np.array([[-0.06, 0, 0], [0.06, 0, 0]])
LIMITS = "[limits]\nmax_speed = 0.25\nmax_joint_speed_degrees = 90\nmin_radius = 0.12\n"


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


class Lab:
    """`rig` is the simulated rig whose layout the stand-in has."""

    def __init__(self, folder, rig):
        self.file, self.simulated = folder / "rig.toml", rig
        self.board_file, self.layout = folder / "board", SimSpec.read(rig)
        self.board = open_board(self.board_file, "w+")
        self.mirror = Mirror(rig, self.board)

    def write(self, arms, cameras=("scene",)):
        tables = [f"[arms.{name}]\n{keys}\n" for name, keys in arms.items()]
        common = f'driver = "rendered"\nrig = "{self.simulated}"\nboard = "{self.board_file}"\n'
        tables += [f'[cameras.{name}]\ndevice = "{name}"\n{common}' for name in cameras]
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
            arms[name] = spec.measured(name).model_copy(
                update={
                    "park": (0.0,) * 6 if len(home) == 6 else (0.3, *home[1:]),
                    "parked_points": ((0, 0, 0.24), (0.18, 0, 0.34)),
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
        Calibration(arms=arms).write(spec.folder)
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
        assert self.truth().gap(before)[0] < 0.0005
        assert np.abs(self.board["target"][:count] - self.board["qpos"][:count]).max() < 0.004
        assert self.board["closed"] == closed
        assert count == 7 or self.arm.enabled


@contextmanager
def piper_lab(folder, rig="sim-piper", cameras=("scene",)):
    from stand_ins.piper import Pipers

    lab = Lab(folder, rig)
    lab.pipers = pipers = Pipers(rig, lab.board)
    try:
        lab.arm = next(iter(pipers.arms.values()))
        keys = 'driver = "piper"\ninterface = "virtual"\naddress = "{}"'
        lab.write({name: keys.format(arm.channel) for name, arm in pipers.arms.items()}, cameras)
        lab.calibrate()
        yield lab
    finally:
        pipers.close()
        lab.mirror.rig.close()


@contextmanager
def franka_lab(folder):
    lab, host = (
        Lab(folder, "sim-franka"),
        f"127.77.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}",
    )
    chain, home = FrankaSettings(driver="franky").chain(), np.diag([1.0, -1, -1, 1])
    home[:3, 3] = 0.5, 0, 0.13 + 0.1034
    command = [sys.executable, "-m", "stand_ins.franka", lab.board_file, host]
    joints = map(str, chain.solve(home, chain.ready))
    with subprocess.Popen([*command, *joints], cwd=TESTS) as lab.server:
        try:
            lab.wait(100)
            lab.write({"arm": f'driver = "franky"\nrealtime = false\naddress = "{host}"'})
            lab.calibrate()
            yield lab
        finally:
            lab.server.kill()
            lab.mirror.rig.close()
