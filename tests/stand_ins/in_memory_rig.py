"""Stands in for a real rig and its operator, with no physics and no SDK.

The rig is a `RealRig` with all its safeguards. Only its arms and camera are replaced. They never
fail by themselves: a test patches their methods, or moves an arm with `put`.
"""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from showharness.interpreters.arms.dry_run import DryRunDriver
from showharness.interpreters.arms.franka import FrankaSettings
from showharness.interpreters.cameras.source import Source
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture
from showharness.interpreters.rig.real import RealRig

FRANKA_CHAIN = FrankaSettings(driver="franky").chain()
ENTRY_POINTS = {
    "showharness.arms": {"memory": "stand_ins.in_memory_rig:InMemoryArm"},
    "showharness.cameras": {"memory": "stand_ins.in_memory_rig:InMemoryCamera"},
}


class InMemoryArm(DryRunDriver):
    """A Franka driver that reaches each target at once.

    It starts with its flange at x = 0.447 m and z = 0.497 m.

    Attributes:
        moves: For each move, the joint angles at its start and end, and its duration in seconds.
        powered: Whether `power_off` has not yet been called.
    """

    def __init__(self, settings):
        # A dry run starts from the state of a real driver, which this object imitates.
        start = SimpleNamespace(
            chain=FRANKA_CHAIN, joints=lambda: FRANKA_CHAIN.ready, width=lambda: 0.08
        )
        start.impossible_units, start.force = frozenset(), lambda: None
        super().__init__(settings, start)
        self.moves = []
        self.powered = True

    def move(self, joints, seconds):
        self.moves.append((self.joints(), joints, seconds))
        self.put(joints)

    def put(self, joints):
        """Place the arm at these joint angles, as if someone had moved it by hand."""
        self._joints = joints

    def power_off(self):
        self.powered = False


class InMemoryCamera(Source):
    """A camera whose pictures are plain blue. The shade follows the clock, so each is new."""

    WARM_UP_S = 0

    def __init__(self, settings):
        pass

    def grab(self):
        time.sleep(0.01)
        return np.full((16, 16, 3), (0, 0, int(100 * time.monotonic()) % 256), np.uint8)

    def close(self):
        pass


class ScriptedOperator:
    """An operator who answers yes to every question of yes or no.

    At other questions, they press the next of `keys`, and then Enter when none is left.
    """

    def __init__(self, keys=""):
        self.keys = iter(keys)

    def choose(self, question, keys):
        return "y" if keys == "yn" else next(self.keys, "\n")


def execute_step(rig, *units):
    """Plan and execute one step, with one unit for each arm."""
    return rig.execute(rig.plan(units, StepSize()), StepSize())


def open_in_memory_rig(folder, install, arms=("arm",), table_z=0.0, latency=0):
    """Write a calibrated rig file with in-memory devices, and return the opened rig.

    Args:
        install: The fixture of that name.
        arms: The arms' names. Two arms face each other, with their bases 1.08 m apart.
        table_z: The table's height in each arm's frame, in metres.
        latency: The camera's latency in the rig file, in seconds.
    """
    install(Path(__file__).parents[1], ENTRY_POINTS)
    tables = [f'[arms.{name}]\ndriver = "memory"\naddress = "{folder / name}"' for name in arms]
    camera = f'driver = "memory"\ndevice = "eye"\nwidth = 16\nheight = 16\nlatency = {latency}'
    file = folder / "memory.toml"
    file.write_text("\n".join(["version = 1", *tables, "[cameras.scene]", camera]))
    spec = read_rig(file)
    ready = tuple(FRANKA_CHAIN.ready.tolist())
    common = {"park": ready, "home": ready, "table_z": table_z, "heading": 0.0}
    common["workspace"] = Workspace((0.2, -0.2, 0), (0.6, 0.2, 0.7))
    calibrations = {
        name: spec.read_calibration(name).model_copy(
            update=common | {"marks": ((0.54, -y), (0.54, y))}
        )
        for name, y in zip(arms, (0.1, -0.1), strict=False)
    }
    write_picture(spec.picture_path("scene"), np.zeros((16, 16, 3), np.uint8))
    Calibration(arms=calibrations).write(spec.calibration_folder)
    return RealRig(spec, "Try")
