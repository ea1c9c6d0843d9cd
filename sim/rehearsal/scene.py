"""What stands on a rehearsal's table. Lengths are in metres."""

import math
from typing import Literal

import mujoco

from showharness.sim.tabletop.props import BLOCK, CUBE, CYLINDER, PLATE, Receptacle
from showharness.sim.tabletop.scene import build_scene
from showharness.sim.tabletop.spec import CameraSpec, SimSpec
from showharness.tables import Point

Kind = Literal["franka", "piper", "piper-dual"]


class Mark(Receptacle):
    """A dot that is painted on the table."""

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name, mocap=True)
        size, rgba = (self.radius, 0.0005, 0), (*self.colour, 1)
        body.add_geom(type=CYLINDER, size=size, rgba=rgba, contype=0, conaffinity=0)


ITEMS = {CUBE: (-0.04, 0.1), BLOCK: (-0.04, -0.1)}
FIXTURES = {
    PLATE: (0.08, -0.08),
    Mark("mark A", (0.05, 0.05, 0.05), radius=0.008): (-0.06, 0),
    Mark("mark B", (0.1, 0.3, 0.9), radius=0.008): (0.06, 0),
}
BASES: dict[Kind, dict[str, Point]] = {
    "franka": {"arm": (0.512, 0, 0)},
    "piper": {"arm": (0.25, 0, 0.12)},
    "piper-dual": {"left": (0, 0.39, 0.12), "right": (0, -0.39, 0.12)},
}
"""Each unfolded hand is a whole number of 2 cm steps from every item and mark."""
FIRST_JOINTS = {"franka": (0, 0, 0, -2.3, 0, 2.3, math.pi / 4), "piper": (0, 0, 0, 0, 0, 0)}
"""In radians. A new Franka points down at the middle of the table, and a new Piper is folded."""
SCENE_CAMERA = CameraSpec(position=(-0.62, 0, 0.5), look_at=(0, 0, 0.14))


def describe(kind: Kind) -> SimSpec:
    """The simulated rig of that kind, with a scene camera that sees more of the arms."""
    spec = SimSpec.read(f"sim-{kind}")
    arms = {n: arm.model_copy(update={"base": BASES[kind][n]}) for n, arm in spec.arms.items()}
    return spec.model_copy(update={"arms": arms, "scene_camera": SCENE_CAMERA})


def build(spec: SimSpec) -> mujoco.MjModel:
    """The table has a pattern, by which a camera that has moved can be noticed."""
    model = build_scene(spec, [*ITEMS, *FIXTURES])
    model.geom("table").matid = model.material("cloth").id
    model.vis.quality.shadowsize = 0  # no light casts one, and its buffer is slow to set up
    return model
