"""Props: the objects on the table. Lengths are in metres, and masses are in kilograms.

MuJoCo's `size` of a box is its half lengths, and that of a cylinder is its radius and half height.
A body with `mocap=True` is fixed: the program can place it, but no force moves it.
"""

import math
from dataclasses import dataclass

import mujoco

BOX = mujoco.mjtGeom.mjGEOM_BOX
CYLINDER = mujoco.mjtGeom.mjGEOM_CYLINDER
ELLIPSOID = mujoco.mjtGeom.mjGEOM_ELLIPSOID
SPHERE = mujoco.mjtGeom.mjGEOM_SPHERE

ITEM_FRICTION = (1, 0.005, 0.002)
"""MuJoCo's coefficients of sliding, torsional and rolling friction."""
HALF_WALL_THICKNESS_M = 0.002
"""Half the thickness of the walls of a cup or a tray."""
RECEPTACLE_FLOOR_M = 0.004
"""The height of a receptacle's floor above the table."""

Colour = tuple[float, float, float]
"""Red, green and blue, each from 0 to 1."""


@dataclass(frozen=True)
class Item:
    """A loose object that an arm can pick up."""

    name: str
    colour: Colour
    shape: mujoco.mjtGeom
    half: tuple[float, float, float]
    """Half its size along x, y and z."""
    symmetry_degrees: float = 0
    """The smallest turn about z after which it is gripped the same way, or 0 if it is round."""

    @property
    def footprint_radius(self) -> float:
        """The radius of the circle that contains it, seen from above."""
        return math.hypot(*self.half[:2]) if self.shape == BOX else max(self.half[:2])

    def add_to(self, scene: mujoco.MjSpec) -> None:
        """Add this prop to a scene, as a body with the prop's name."""
        body = scene.worldbody.add_body(name=self.name)
        body.add_freejoint(name=self.name)
        # For a sphere or a cylinder, MuJoCo's size is the radius and then half the height.
        size = self.half if self.shape in (BOX, ELLIPSOID) else (self.half[0], self.half[2], 0)
        body.add_geom(
            type=self.shape,
            size=size,
            rgba=(*self.colour, 1),
            mass=0.04,
            condim=6 if self.shape in (SPHERE, ELLIPSOID) else 3,  # 6 adds rolling friction
            friction=ITEM_FRICTION,
        )


class Cup(Item):
    """A square cup that stands upside down: four walls and a top."""

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name)
        body.add_freejoint(name=self.name)
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1), (2, 1)):  # four walls and the top
            size = list(self.half)
            size[axis] = HALF_WALL_THICKNESS_M
            position = [0.0, 0.0, 0.0]
            position[axis] = side * (self.half[axis] - HALF_WALL_THICKNESS_M)
            if axis == 0:
                # Lift two walls by 1 mm. A cup that stands on two walls has half as many contacts.
                position[2] += 0.001
            body.add_geom(type=BOX, size=size, pos=position, rgba=(*self.colour, 1), mass=0.008)


@dataclass(frozen=True)
class Button:
    """A button on a spring, wide enough to press with open fingers.

    Its joint has the button's name, and measures how far down it is pressed.
    """

    name: str
    footprint_radius: float = 0.065

    def add_to(self, scene: mujoco.MjSpec) -> None:
        """Add this prop to a scene, as a body with the prop's name."""
        base = scene.worldbody.add_body(name=self.name, mocap=True)
        base.add_geom(type=CYLINDER, size=(0.015, 0.004, 0), rgba=(0.2, 0.2, 0.2, 1))
        blue = (0.15, 0.35, 0.9, 1)
        cap = base.add_body(pos=(0, 0, 0.046), gravcomp=1)  # gravity does not press the cap
        slide = mujoco.mjtJoint.mjJNT_SLIDE
        # The spring's stiffness is in N/m, and its damping is in N s/m.
        cap.add_joint(name=self.name, type=slide, axis=(0, 0, -1), stiffness=40, damping=2)
        cap.add_geom(type=BOX, size=(0.025, 0.06, 0.004), rgba=blue, mass=0.03)
        # The stem is only drawn. It has no mass and collides with nothing.
        cap.add_geom(
            type=CYLINDER,
            size=(0.008, 0.023, 0),
            pos=(0, 0, -0.023),
            rgba=blue,
            mass=0,
            contype=0,
            conaffinity=0,
        )


@dataclass(frozen=True)
class Receptacle:
    """A round plate, or a square tray with walls. Nothing can move it during an episode."""

    name: str
    colour: Colour
    radius: float
    """The radius of a plate, or half the width of a tray."""
    wall: float = 0
    """The height of a tray's walls, or 0 for a plate."""

    @property
    def footprint_radius(self) -> float:
        """The radius of the circle that contains it, seen from above."""
        return self.radius * (math.sqrt(2) if self.wall else 1)

    def add_to(self, scene: mujoco.MjSpec) -> None:
        """Add this prop to a scene, as a body with the prop's name."""
        body = scene.worldbody.add_body(name=self.name, mocap=True)
        rgba = (*self.colour, 1)
        if not self.wall:
            body.add_geom(type=CYLINDER, size=(self.radius, RECEPTACLE_FLOOR_M, 0), rgba=rgba)
            return
        body.add_geom(type=BOX, size=(self.radius, self.radius, RECEPTACLE_FLOOR_M), rgba=rgba)
        wall_along_y = (HALF_WALL_THICKNESS_M, self.radius, self.wall)
        wall_along_x = (self.radius, HALF_WALL_THICKNESS_M, self.wall)
        for side in (-self.radius, self.radius):
            body.add_geom(type=BOX, size=wall_along_y, pos=(side, 0, 0), rgba=rgba)
            body.add_geom(type=BOX, size=wall_along_x, pos=(0, side, 0), rgba=rgba)


Prop = Item | Receptacle | Button

CUBE = Item("red cube", (0.85, 0.1, 0.1), BOX, (0.0175, 0.0175, 0.0175), symmetry_degrees=90)
CAN = Item("green can", (0.1, 0.6, 0.2), CYLINDER, (0.017, 0.017, 0.02))
BALL = Item("blue ball", (0.12, 0.3, 0.9), SPHERE, (0.02, 0.02, 0.02))
BAR = Item("orange bar", (0.95, 0.45, 0.05), BOX, (0.015, 0.1, 0.0175), symmetry_degrees=180)
LEMON = Item("yellow lemon", (0.95, 0.85, 0.1), ELLIPSOID, (0.024, 0.018, 0.018))
BLOCK = Item("purple block", (0.55, 0.2, 0.7), BOX, (0.023, 0.015, 0.018), symmetry_degrees=180)
BASE_CUBE = Item("cyan cube", (0.1, 0.7, 0.8), BOX, CUBE.half, symmetry_degrees=90)
PEG = Item("green peg", CAN.colour, CYLINDER, (0.015, 0.015, 0.028))
STICK = Item("orange stick", BAR.colour, BOX, (0.015, 0.06, 0.0175), symmetry_degrees=180)
SMALL_CUBE = Item("red cube", CUBE.colour, BOX, (0.014, 0.014, 0.014), symmetry_degrees=90)
CUPS = tuple(
    Cup(f"{corner} cup", (0.35, 0.6, 0.45), BOX, (0.022, 0.022, 0.019), symmetry_degrees=90)
    for corner in ("far left", "far right", "near left", "near right")
)
BUTTON = Button("button")
DISTRACTORS = (
    Item("pink box", (0.95, 0.5, 0.7), BOX, (0.02, 0.014, 0.012)),
    Item("brown puck", (0.45, 0.27, 0.12), CYLINDER, (0.02, 0.02, 0.01)),
    Item("grey stone", (0.55, 0.55, 0.55), ELLIPSOID, (0.022, 0.016, 0.014)),
)
"""The extra items that `--shift distractors` puts on the table. No instruction names them."""
SOCKET = Receptacle("grey socket", (0.4, 0.42, 0.46), radius=0.03, wall=0.022)
PLATE = Receptacle("white plate", (0.97, 0.97, 0.97), radius=0.055)
TRAY = Receptacle("black tray", (0.18, 0.18, 0.2), radius=0.05, wall=0.018)
