"""Sets up a lab: simulated arms and cameras, with the rig file and calibration that a user has.

The code under test opens `lab.file` as a real rig, through the real drivers and the makers' SDKs.
The test then checks what truly happened in MuJoCo.
"""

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
from stand_ins.camera import MirrorRig
from stand_ins.physics import OUT_OF_SCENE_POSE, EstimateFactors

TESTS_DIR = Path(__file__).parents[1]
TABLE_MARKS = np.array([[-0.06, 0, 0], [0.06, 0, 0]])
"""The two calibration marks on the table, in metres in the world's frame."""
LIMITS_TOML = "[limits]\nmax_speed = 0.25\nmax_joint_speed_degrees = 90\nmin_radius = 0.12\n"
DEFAULT_ESTIMATES = EstimateFactors()


def wait_until(condition):
    """Wait until `condition()` is true, and fail the test after a minute."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "The condition did not become true in time."
        time.sleep(0.002)


class StandInLab:
    """A test's view of the simulated arms. `piper_lab` and `franka_lab` create it.

    Attributes:
        file: The path of the rig file.
        board: The state that is shared with the arms and cameras. See board.py.
        mirror: A simulated rig that copies that state.
        simulated_rig: The name of the simulated rig whose arms and cameras the lab has.
        pipers, arm: With Pipers, the `PiperSimulation` and its first `PiperResponder`.
        server: With a Franka, the process that simulates it.
    """

    def __init__(self, folder, rig, task):
        self.file = folder / "rig.toml"
        self.simulated_rig = rig
        self.sim_spec = SimSpec.read(rig)
        self.board_file = folder / "board"
        self.board = open_board(self.board_file, "w+")
        self.mirror = MirrorRig(rig, self.board, task)
        self.board["fixtures"] = OUT_OF_SCENE_POSE

    def lay_out(self, seed=None):
        """Arrange the task's scene for this seed.

        With no seed, the arms are at home, and a single arm has the task's first object near it.
        """
        self.mirror.rig.reset(seed or 0)
        simulator = self.mirror.rig.simulator
        if seed is None:
            for arm in simulator.arms:
                arm.place(np.array(arm.spec.home))
            if len(simulator.arms) == 1 and simulator.task.props:
                simulator.world.place(simulator.task.props[0], (0.04, -0.04))
        self.put(simulator.world.data)

    def put(self, data):
        """Copy this MuJoCo state into the arms' world, and wait until that is done."""
        self.board["layout"][: len(data.qpos)] = data.qpos
        fixtures = np.hstack([data.mocap_pos, data.mocap_quat])
        self.board["fixtures"][-1 - len(fixtures) :] = [*fixtures, OUT_OF_SCENE_POSE]
        self.board["lay_out"] = True
        wait_until(lambda: not self.board["lay_out"])

    def write(self, arms, cameras=("scene",)):
        """Write the rig file. `arms` maps each arm's name to the TOML text of its table."""
        tables = [f"[arms.{name}]\n{keys}\n" for name, keys in arms.items()]
        common = f'driver = "rendered"\nrig = "{self.simulated_rig}"\nboard = "{self.board_file}"\n'
        tables += [f'[cameras.{name}]\ndevice = "{name}"\n{common}' for name in cameras]
        if not cameras:  # a rig file must name a camera, even if the test never opens it
            tables.append('[cameras.scene]\ndriver = "opencv"\ndevice = "unused"')
        self.file.write_text("\n".join(["version = 1", *tables, LIMITS_TOML]))

    def edit(self, old, new):
        """Replace text in the rig file."""
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))

    def to_arm_frame(self, name, points):
        """Return world points in the frame of the arm `name`, and the rotation into that frame.

        Heights are not changed.
        """
        arm = self.sim_spec.arms[name]
        world_to_arm = Rotation.from_euler("z", -arm.yaw_degrees, degrees=True)
        return world_to_arm.apply(points - np.array([*arm.base[:2], 0])), world_to_arm

    def calibrate(self, table=0.0):
        """Write a calibration from the known geometry, without the guided procedure.

        Args:
            table: An error to add to the table's height, in metres.
        """
        spec = read_rig(self.file)
        mirrored = self.mirror.update()
        arms = {}
        for name, interpreter in zip(spec.arms, mirrored.interpreters, strict=True):
            arm = self.sim_spec.arms[name]
            home = interpreter.arm.state().joints
            centre, _ = self.to_arm_frame(name, np.array(arm.home))
            marks, _ = self.to_arm_frame(name, TABLE_MARKS)
            arms[name] = spec.read_calibration(name).model_copy(
                update={
                    "park": (0.0,) * 6 if len(home) == 6 else (0.3, *home[1:]),
                    "table_z": table - arm.base[2],
                    "marks": tuple(map(tuple, marks[:, :2].tolist())),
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
        """Return the tool's pose in the arm's frame, by MuJoCo's kinematics, not the driver's."""
        tool = self.mirror.update().setpoints[arm]
        position, world_to_arm = self.to_arm_frame(list(self.sim_spec.arms)[arm], tool.position)
        return Setpoint(position, world_to_arm * tool.rotation, tool.closed)

    def wait(self, ms):
        """Wait for this many milliseconds of simulated time."""
        end = self.board["ticks"] + ms
        wait_until(lambda: self.board["ticks"] >= end)

    def assert_held(self, closed):
        """Assert that the arm is still, powered, and at its target, with its gripper as given."""
        self.wait(300)
        joint_count = len(self.mirror.rig.interpreters[0].arm.state().joints)
        before = self.truth()
        self.wait(300)
        assert self.truth().distance_to(before)[0] < 0.0005
        joint_errors = self.board["target"][:joint_count] - self.board["qpos"][:joint_count]
        assert np.abs(joint_errors).max() < 0.004
        assert self.board["closed"] == closed
        is_franka = joint_count == 7  # its motors are never switched off
        assert is_franka or self.arm.enabled


@contextmanager
def piper_lab(folder, rig="sim-piper", cameras=("scene",), task=None, estimates=DEFAULT_ESTIMATES):
    """Yield a calibrated lab with one or two Pipers, which run on a thread of this process."""
    from stand_ins.piper import PiperSimulation

    task = task or ("handover" if "dual" in rig else "lift")
    lab = StandInLab(folder, rig, task)
    lab.pipers = pipers = PiperSimulation(rig, task, lab.board, estimates)
    try:
        lab.lay_out()
        lab.arm = next(iter(pipers.arms.values()))
        keys = 'driver = "piper"\ninterface = "virtual"\naddress = "{}"'
        lab.write({name: keys.format(arm.channel) for name, arm in pipers.arms.items()}, cameras)
        if cameras:  # they render in this process, which makes the arms jerk on a busy machine
            lab.edit(LIMITS_TOML, f"{LIMITS_TOML}max_force = 30\n")
        lab.calibrate()
        yield lab
    finally:
        pipers.close()
        lab.mirror.rig.close()


@contextmanager
def franka_lab(folder, cameras=("scene",), task="lift", estimates=DEFAULT_ESTIMATES):
    """Yield a calibrated lab with one Franka, which runs in a process of its own."""
    lab = StandInLab(folder, "sim-franka", task)
    # A Franka's ports are fixed, so each test process uses a loopback address of its own.
    host = f"127.77.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"
    command = [sys.executable, "-m", "stand_ins.franka", lab.board_file, host, task]
    with subprocess.Popen([*command, *map(str, astuple(estimates))], cwd=TESTS_DIR) as lab.server:
        try:
            lab.lay_out()
            lab.write({"arm": f'driver = "franky"\nrealtime = false\naddress = "{host}"'}, cameras)
            lab.calibrate()
            yield lab
        finally:
            lab.server.kill()
            lab.mirror.rig.close()
