"""Stands in for arms of three shapes: an SO-101 with five joints, a Piper and a Franka.

They have kinematics but no physics. Like real hardware, each keeps its state when its driver
disconnects. A test causes faults through the fields of `ArmHardware`, and unplugs an arm by
removing it from `ARMS_BY_ADDRESS`.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from showharness import Fault, Unit
from showharness.interpreters.arms.chain import Chain, Link
from showharness.interpreters.arms.driver import ArmSettings, Driver
from showharness.interpreters.arms.franka import FrankaSettings
from showharness.interpreters.arms.piper import PiperSettings, piper_chain
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture

ENTRY_POINTS = {
    "showharness.arms": {"shape": "stand_ins.arm_shapes:ShapedArmDriver"},
    "showharness.cameras": {"memory": "stand_ins.in_memory_rig:InMemoryCamera"},
}
SO101 = Chain(  # from so101_new_calib.xml in TheRobotStudio/SO-ARM100, with the base on joint 1
    [
        Link(0, 0, 0.1166, 0, -110, 110),
        Link(-90, 0.0304, 0, -76.03, -100, 100),
        Link(0, 0.116, 0, 73.82, -96.8, 96.8),
        Link(0, 0.135, 0, -87.79, -95, 95),
        Link(-90, 0, 0.0611, 90, -157, 157),
    ],
    ready=(0, 15, 0, 75, 0),
)
ROLL_UNITS = frozenset({Unit.RT_ROLL_LEFT, Unit.RT_ROLL_RIGHT})
SHAPES = {
    "so101": (SO101, ArmSettings(driver="", tool_offset=(0, 0.0079, 0.0981), base_radius=0.05)),
    "piper": (piper_chain((1, 8, 2)), PiperSettings(driver="")),
    "franka": (FrankaSettings(driver="").chain(), FrankaSettings(driver="")),
}
"""The kinematic chain and the settings of each kind of arm."""
ARMS_BY_ADDRESS = {}
"""The arm that is plugged in at each address."""


@dataclass
class ArmHardware:
    """The state of one arm, which a test may read and change."""

    chain: Chain
    joints: np.ndarray
    opening: float
    """The width of the open gripper that the rig file states, in metres."""
    width: float
    """The gripper's present width, in metres."""
    identity: str | None = None
    """What the arm reports to identify itself, such as a serial number."""
    impossible_units: frozenset = frozenset()
    true_chain: Chain | None = None
    """The chain from which it computes its flange's pose. With `None`, it reports no pose."""
    opens_to: float | None = None
    """The width to which the gripper truly opens, if that is not `opening`."""
    tick: float = 1e-12
    """The resolution of its encoders, in radians."""
    commands: list = field(default_factory=list)
    """The name of each command that it has received, in order."""


class ShapedArmDriver(Driver):
    """A driver for the `ArmHardware` at its address. It reaches each target at once."""

    def __init__(self, settings):
        machine = ARMS_BY_ADDRESS.get(settings.address)
        if machine is None:
            raise Fault("The arm does not answer.")
        self.machine = machine
        self.chain = machine.chain
        self.impossible_units = machine.impossible_units

    def joints(self):
        return np.round(self.machine.joints / self.machine.tick) * self.machine.tick

    def width(self):
        return self.machine.width

    def move(self, joints, seconds):
        self.machine.commands.append("move")
        self.machine.joints = joints

    def grip(self, closed):
        machine = self.machine
        machine.commands.append("grip")
        open_width = machine.opening if machine.opens_to is None else machine.opens_to
        machine.width = 0 if closed else open_width

    def moving(self):
        return False

    def hold(self):
        self.machine.commands.append("hold")

    def flange(self):
        return self.machine.true_chain and self.machine.true_chain.frames(self.joints())[-1]

    def identity(self):
        return self.machine.identity


def write_shaped_rig(folder, install, shape, apart=None, limits="", **calibrated):
    """Write a calibrated rig file, and return its path and then each arm's `ArmHardware`.

    The arms start at home.

    Args:
        install: The fixture of that name.
        shape: A key of `SHAPES`.
        apart: The distance in metres between two arms that face each other. `None` for one arm.
        limits: Lines for the rig file's `[limits]` table.
        calibrated: Fields to replace in each arm's calibration.
    """
    install(Path(__file__).parents[1], ENTRY_POINTS)
    chain, settings = SHAPES[shape]
    names = ("left", "right") if apart else ("arm",)
    keys = settings.model_dump(include=ArmSettings.model_fields.keys() - {"driver", "address"})
    lines = [f"{key} = {np.array(value).tolist()}" for key, value in keys.items()]
    tables = [
        "\n".join([f"[arms.{name}]", 'driver = "shape"', f'address = "{folder / name}"', *lines])
        for name in names
    ]
    camera = '[cameras.scene]\ndriver = "memory"\ndevice = "eye"\nwidth = 16\nheight = 16'
    file = folder / "shape.toml"
    file.write_text("\n".join(["version = 1", *tables, camera, "latency = 0", "[limits]", limits]))
    spec = read_rig(file)
    ready = tuple(chain.ready.tolist())
    middle = (apart or 0) / 2
    common = {"park": ready, "home": ready, "table_z": 0.0, "heading": 0.0}
    common |= {"workspace": Workspace((-1, -1, 0), (1, 1, 1))} | calibrated
    arms = {
        name: spec.read_calibration(name).model_copy(
            update=common | {"marks": ((middle, -y), (middle, y))}
        )
        for name, y in zip(names, (0.1, -0.1), strict=False)
    }
    write_picture(spec.picture_path("scene"), np.zeros((16, 16, 3), np.uint8))
    Calibration(arms=arms).write(spec.calibration_folder)
    opening = settings.opening
    machines = [ArmHardware(chain, np.array(common["home"]), opening, opening) for _ in names]
    ARMS_BY_ADDRESS.update(zip((str(folder / name) for name in names), machines, strict=True))
    return file, *machines
