"""The arms, the props and the scene camera of a rehearsal. Positions are in metres.

A rehearsal is a simulated rig on which you practise the commands for real hardware.
A prop is an object on the table. An item is a prop that an arm can pick up.
"""

import math
from typing import Literal

import mujoco

from showharness.config import Point
from showharness.sim.tabletop.props import BLOCK, CUBE, CYLINDER, PLATE, Receptacle
from showharness.sim.tabletop.scene import build_scene
from showharness.sim.tabletop.spec import CameraSpec, SimSpec

RigKind = Literal["franka", "piper", "piper-dual"]


class PaintedMark(Receptacle):
    """A dot that is painted on the table. Nothing collides with it."""

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name, mocap=True)
        size = (self.radius, 0.0005, 0)  # the radius, and half the height
        body.add_geom(type=CYLINDER, size=size, rgba=(*self.colour, 1), contype=0, conaffinity=0)


ITEM_POSITIONS = {CUBE: (-0.04, 0.1), BLOCK: (-0.04, -0.1)}
"""The x and y at which each loose item starts, in the world frame."""
FIXTURE_POSITIONS = {
    PLATE: (0.08, -0.08),
    PaintedMark("mark A", (0.05, 0.05, 0.05), radius=0.008): (-0.06, 0),
    PaintedMark("mark B", (0.1, 0.3, 0.9), radius=0.008): (0.06, 0),
}
"""The x and y of each prop that cannot move, in the world frame."""
BASE_POSITIONS: dict[RigKind, dict[str, Point]] = {
    "franka": {"arm": (0.512, 0, 0)},
    "piper": {"arm": (0.25, 0, 0.12)},
    "piper-dual": {"left": (0, 0.39, 0.12), "right": (0, -0.39, 0.12)},
}
"""The position of each arm's base, in the world frame.

With these positions, an unfolded arm's hand is a whole number of 2 cm steps from each item and
each mark.
"""
INITIAL_JOINTS_RAD = {"franka": (0, 0, 0, -2.3, 0, 2.3, math.pi / 4), "piper": (0, 0, 0, 0, 0, 0)}
"""In a new world, a Franka points down at the middle of the table, and a Piper is folded."""
SCENE_CAMERA = CameraSpec(position=(-0.62, 0, 0.5), look_at=(0, 0, 0.14))
"""This camera stands further back than the tabletop simulator's, to see more of the arms."""


def rehearsal_spec(kind: RigKind) -> SimSpec:
    """Return the tabletop's rig of this kind, with the rehearsal's bases and scene camera."""
    spec = SimSpec.read(f"sim-{kind}")
    arms = {
        name: arm.model_copy(update={"base": BASE_POSITIONS[kind][name]})
        for name, arm in spec.arms.items()
    }
    return spec.model_copy(update={"arms": arms, "scene_camera": SCENE_CAMERA})


def build_rehearsal_model(spec: SimSpec) -> mujoco.MjModel:
    """Return the MuJoCo model of a rig with the rehearsal's props."""
    model = build_scene(spec, [*ITEM_POSITIONS, *FIXTURE_POSITIONS])
    # The check for a camera that has moved needs a pattern on the table.
    model.geom("table").matid = model.material("cloth").id
    model.vis.quality.shadowsize = 0  # no light casts shadows, and their buffer is slow to set up
    return model
