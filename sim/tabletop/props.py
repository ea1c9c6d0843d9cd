"""The things on the table."""

import math
from dataclasses import dataclass

import mujoco

BOX = mujoco.mjtGeom.mjGEOM_BOX
CYLINDER = mujoco.mjtGeom.mjGEOM_CYLINDER
ELLIPSOID = mujoco.mjtGeom.mjGEOM_ELLIPSOID
SPHERE = mujoco.mjtGeom.mjGEOM_SPHERE

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Item:
    """Something to pick up."""

    name: str
    colour: Colour
    shape: mujoco.mjtGeom
    half: tuple[float, float, float]
    """Half its extent along x, y and z, in metres."""
    symmetry_degrees: float = 0
    """The smallest turn after which it grips the same; 0 if it is round."""

    @property
    def reach(self) -> float:
        """The radius that holds it, seen from above."""
        return math.hypot(*self.half[:2]) if self.shape == BOX else max(self.half[:2])

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name)
        body.add_freejoint(name=self.name)
        body.add_geom(
            type=self.shape,
            size=self.half if self.shape in (BOX, ELLIPSOID) else (self.half[0], self.half[2], 0),
            rgba=(*self.colour, 1),
            mass=0.04,
            condim=6 if self.shape in (SPHERE, ELLIPSOID) else 3,  # so that a ball stops rolling
            friction=(1, 0.005, 0.002),
        )


class Cup(Item):
    """A box with no floor."""

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name)
        body.add_freejoint(name=self.name)
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, 1)):
            size, pos = list(self.half), [0.0] * 3
            size[axis], pos[axis] = 0.002, side * (self.half[axis] - 0.002)
            pos[2] += 0.001 * (axis == 0)  # standing on two walls halves the contacts
            body.add_geom(type=BOX, size=size, pos=pos, rgba=(*self.colour, 1), mass=0.008)


@dataclass(frozen=True)
class Button:
    """A cap on a spring, wide enough for open fingers. Its joint reads how far down it is."""

    name: str
    reach: float = 0.065

    def add_to(self, scene: mujoco.MjSpec) -> None:
        base = scene.worldbody.add_body(name=self.name, mocap=True)
        base.add_geom(type=CYLINDER, size=(0.015, 0.004, 0), rgba=(0.2, 0.2, 0.2, 1))
        cap, rgba = base.add_body(pos=(0, 0, 0.046), gravcomp=1), (0.15, 0.35, 0.9, 1)
        slide = {"type": mujoco.mjtJoint.mjJNT_SLIDE, "axis": (0, 0, -1)}
        cap.add_joint(name=self.name, stiffness=40, damping=2, **slide)
        cap.add_geom(type=BOX, size=(0.025, 0.06, 0.004), rgba=rgba, mass=0.03)
        stem = {"size": (0.008, 0.023, 0), "pos": (0, 0, -0.023), "contype": 0, "conaffinity": 0}
        cap.add_geom(type=CYLINDER, rgba=rgba, mass=0, **stem)


@dataclass(frozen=True)
class Receptacle:
    """A round plate, or a square tray with walls. It stays where the layout puts it."""

    name: str
    colour: Colour
    radius: float
    wall: float = 0

    @property
    def reach(self) -> float:
        return self.radius * (math.sqrt(2) if self.wall else 1)

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name, mocap=True)
        rgba, r = (*self.colour, 1), self.radius
        if not self.wall:
            body.add_geom(type=CYLINDER, size=(r, 0.004, 0), rgba=rgba)
            return
        body.add_geom(type=BOX, size=(r, r, 0.004), rgba=rgba)
        for side in (-r, r):
            body.add_geom(type=BOX, size=(0.002, r, self.wall), pos=(side, 0, 0), rgba=rgba)
            body.add_geom(type=BOX, size=(r, 0.002, self.wall), pos=(0, side, 0), rgba=rgba)


Prop = Item | Receptacle | Button

CUBE = Item("red cube", (0.85, 0.1, 0.1), BOX, (0.0175, 0.0175, 0.0175), symmetry_degrees=90)
CAN = Item("green can", (0.1, 0.6, 0.2), CYLINDER, (0.017, 0.017, 0.02))
BALL = Item("blue ball", (0.12, 0.3, 0.9), SPHERE, (0.02, 0.02, 0.02))
BAR = Item("orange bar", (0.95, 0.45, 0.05), BOX, (0.015, 0.1, 0.0175), symmetry_degrees=180)
LEMON = Item("yellow lemon", (0.95, 0.85, 0.1), ELLIPSOID, (0.024, 0.018, 0.018))
BLOCK = Item("purple block", (0.55, 0.2, 0.7), BOX, (0.023, 0.015, 0.018), symmetry_degrees=180)
BASE = Item("cyan cube", (0.1, 0.7, 0.8), BOX, CUBE.half, symmetry_degrees=90)
PEG = Item("green peg", CAN.colour, CYLINDER, (0.015, 0.015, 0.028))
STICK = Item("orange stick", BAR.colour, BOX, (0.015, 0.06, 0.0175), symmetry_degrees=180)
SMALL_CUBE = Item("red cube", CUBE.colour, BOX, (0.014, 0.014, 0.014), symmetry_degrees=90)
CUPS = tuple(
    Cup(f"{place} cup", (0.35, 0.6, 0.45), BOX, (0.022, 0.022, 0.019), symmetry_degrees=90)
    for place in ("far left", "far right", "near left", "near right")
)
BUTTON = Button("button")
CLUTTER = (
    Item("pink box", (0.95, 0.5, 0.7), BOX, (0.02, 0.014, 0.012)),
    Item("brown puck", (0.45, 0.27, 0.12), CYLINDER, (0.02, 0.02, 0.01)),
    Item("grey stone", (0.55, 0.55, 0.55), ELLIPSOID, (0.022, 0.016, 0.014)),
)
"""Distractors, which no instruction names."""
SOCKET = Receptacle("grey socket", (0.4, 0.42, 0.46), radius=0.03, wall=0.022)
PLATE = Receptacle("white plate", (0.97, 0.97, 0.97), radius=0.055)
TRAY = Receptacle("black tray", (0.18, 0.18, 0.2), radius=0.05, wall=0.018)
