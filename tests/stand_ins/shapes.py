"""Arms of three shapes that exist only in memory, and that outlast a connection."""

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
    "showharness.arms": {"shape": "stand_ins.shapes:Shape"},
    "showharness.cameras": {"memory": "stand_ins.memory:Camera"},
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
ROLLS = frozenset({Unit.RT_ROLL_LEFT, Unit.RT_ROLL_RIGHT})
SHAPES = {
    "so101": (SO101, ArmSettings(driver="", tool_offset=(0, 0.0079, 0.0981), base_radius=0.05)),
    "piper": (piper_chain((1, 8, 2)), PiperSettings(driver="")),
    "franka": (FrankaSettings(driver="").chain(), FrankaSettings(driver="")),
}
PLUGGED_IN = {}
"""The machine at each address."""


@dataclass
class Machine:
    chain: Chain
    joints: np.ndarray
    opening: float
    width: float
    identity: str | None = None
    impossible_units: frozenset = frozenset()
    true_chain: Chain | None = None
    """By which it reports its flange."""
    opens_to: float | None = None
    tick: float = 1e-12
    """Of its encoders, in radians."""
    commands: list = field(default_factory=list)


class Shape(Driver):
    """It arrives at once."""

    def __init__(self, settings):
        if (machine := PLUGGED_IN.get(settings.address)) is None:
            raise Fault("The arm does not answer.")
        self.machine, self.chain = machine, machine.chain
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
        opened = machine.opening if machine.opens_to is None else machine.opens_to
        machine.width = 0 if closed else opened

    def moving(self):
        return False

    def hold(self):
        self.machine.commands.append("hold")

    def flange(self):
        return self.machine.true_chain and self.machine.true_chain.frames(self.joints())[-1]

    def identity(self):
        return self.machine.identity


def shaped_rig(folder, install, shape, apart=None, limits="", **calibrated):
    """A calibrated rig file and its machines, at home. Two face each other, `apart` metres."""
    install(Path(__file__).parents[1], ENTRY_POINTS)
    (chain, settings), names = SHAPES[shape], ("left", "right") if apart else ("arm",)
    keys = settings.model_dump(include=ArmSettings.model_fields.keys() - {"driver", "address"})
    lines = [f"{key} = {np.array(value).tolist()}" for key, value in keys.items()]
    tables = [
        "\n".join([f"[arms.{name}]", 'driver = "shape"', f'address = "{folder / name}"', *lines])
        for name in names
    ]
    camera = '[cameras.scene]\ndriver = "memory"\ndevice = "eye"\nwidth = 16\nheight = 16'
    (file := folder / "shape.toml").write_text(
        "\n".join(["version = 1", *tables, camera, "latency = 0", "[limits]", limits])
    )
    spec, ready, middle = read_rig(file), tuple(chain.ready.tolist()), (apart or 0) / 2
    known = {"park": ready, "home": ready, "table_z": 0.0, "heading": 0.0}
    known |= {"workspace": Workspace((-1, -1, 0), (1, 1, 1))} | calibrated
    arms = {
        name: spec.read_calibration(name).model_copy(
            update=known | {"marks": ((middle, -y), (middle, y))}
        )
        for name, y in zip(names, (0.1, -0.1), strict=False)
    }
    write_picture(spec.picture_path("scene"), np.zeros((16, 16, 3), np.uint8))
    Calibration(arms=arms).write(spec.calibration_folder)
    opening = settings.opening
    machines = [Machine(chain, np.array(known["home"]), opening, opening) for _ in names]
    PLUGGED_IN.update(zip((str(folder / name) for name in names), machines, strict=True))
    return file, *machines
