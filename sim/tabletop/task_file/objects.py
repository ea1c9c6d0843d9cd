"""Turns an object of a task file into a prop: measures it, centres it and chooses a grip.

A prop is an object on the table. The "tool point" is between the fingertips. The "expert" is the
scripted policy that demonstrates the task.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import mujoco
import numpy as np
from scipy.spatial import QhullError
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError, one_line
from showharness.interpreters.arms import Vector
from showharness.sim.tabletop.hand import FINGERTIP_M
from showharness.sim.tabletop.props import BOX, Item
from showharness.sim.tabletop.task_file.geometry import ANGLES_RAD, DIRECTIONS, CollisionShape
from showharness.sim.tabletop.task_file.model_loading import load_model
from showharness.sim.tabletop.task_file.spec import ObjectSpec, TaskSpec

DEFAULT_COLOURS = (
    (0.85, 0.1, 0.1),  # red
    (0.12, 0.3, 0.9),  # blue
    (0.1, 0.6, 0.2),  # green
    (0.95, 0.85, 0.1),  # yellow
    (0.55, 0.2, 0.7),  # purple
)
"""An object that has no `colour` takes one of these, by its position in the file."""
MIN_SIZE_M = 0.005
MAX_SIZE_M = 1
MAX_GRIP_DEPTH_M = 0.028
"""The tool point goes at most this far below an item's top."""
MIN_GRIP_HEIGHT_M = 0.0145
"""The tool point stays at least this far above the table."""
GRIP_BELOW_CENTRE_M = 0.007
"""The expert aims this far below an item's centre.

It aims low because it may stop a step above its aim, and a ball slips if it is gripped too high.
"""
SIMILAR_WIDTH_RATIO = 1.12
"""A direction is also good for gripping if its width is under this multiple of the smallest."""
CONTACT_DEPTH_M = 0.0005
"""Points this close to an item's outermost point count as touching the finger."""
HOLLOW_DEPTH_M = 0.01
"""An object is hollow if its visible middle lies this far below the top of its convex hull."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FileObject(Item):
    """An object of a task file. Lengths are in metres.

    The origin of its body frame is the centre of its bounding box. The frame's x axis is the
    horizontal direction in which it is narrowest, so the fingers close along x.
    """

    spec: ObjectSpec
    model: mujoco.MjSpec
    """The object alone, in the coordinates that its mesh or MJCF file uses."""
    collision_shape: CollisionShape
    """Its shape, in the body frame."""
    grip_point: Vector
    """Where the tool point goes to grip it, in the body frame."""
    grip_width: float
    """Its width between the fingers."""
    model_yaw: float
    """The turn about z, in radians, that takes a point of `model` into the body frame."""
    model_offset: Vector
    """The translation that follows that turn."""
    hollow: bool
    """Whether the object looks hollow from above, although its collision shape is filled in."""

    @classmethod
    def load(cls, name: str, task: TaskSpec, folder: Path) -> Self:
        """Load and measure the object with this name. `folder` holds the task file."""
        spec = task.objects[name]
        colour = DEFAULT_COLOURS[list(task.objects).index(name) % len(DEFAULT_COLOURS)]
        model = load_model(spec, folder, colour)
        shape, hollow = _measure(name, model)

        # Choose the height of the grip. Only the part that the fingers reach must fit between them.
        bottom, top = shape.points[:, 2].min(), shape.points[:, 2].max()
        middle = (bottom + top) / 2
        grip_z = max(
            middle - GRIP_BELOW_CENTRE_M, top - MAX_GRIP_DEPTH_M, bottom + MIN_GRIP_HEIGHT_M
        )
        gripped_points = shape.points_above(min(grip_z - FINGERTIP_M, middle))

        # Find the narrowest direction, in whole degrees, and make it the body's x axis.
        widths = np.ptp(gripped_points[:, :2] @ DIRECTIONS.T, axis=0).round(5)
        narrowest = int(widths.argmin())
        yaw = -float(ANGLES_RAD[narrowest])
        rotation = Rotation.from_euler("z", yaw).as_matrix()
        turned_points = shape.points @ rotation.T
        offset = -(turned_points.min(0) + turned_points.max(0)) / 2
        half_x, half_y, half_z = np.ptp(turned_points, axis=0) / 2

        return cls(
            name=f"the {name}",
            colour=colour,
            shape=BOX,
            half=(half_x, half_y, half_z),
            symmetry_degrees=_symmetry_degrees(widths, narrowest),
            spec=spec,
            model=model,
            collision_shape=shape.transform(rotation, offset),
            grip_point=np.array([*_grip_centre(gripped_points @ rotation.T), grip_z]) + offset,
            grip_width=float(widths[narrowest]),
            model_yaw=yaw,
            model_offset=offset,
            hollow=hollow,
        )

    @property
    def footprint_radius(self) -> float:
        return float(np.hypot(*self.collision_shape.points[:, :2].T).max())

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name, mocap=self.spec.fixed)
        if not self.spec.fixed:
            body.add_freejoint(name=self.name)
        model = self.model.copy()
        model.option = scene.option
        # MuJoCo's default contacts are so soft that a held item slowly slips. So use the contact
        # settings (`solref` and `solimp`) of the tabletop scene.
        for geom in model.geoms:
            geom.solref = scene.default.geom.solref
            geom.solimp = scene.default.geom.solimp
        quat = math.cos(self.model_yaw / 2), 0, 0, math.sin(self.model_yaw / 2)
        frame = body.add_frame(pos=self.model_offset, quat=quat)
        scene.attach(model, prefix=f"{self.name}:", frame=frame)


def _symmetry_degrees(widths: Vector, narrowest: int) -> int:
    """Return `Item.symmetry_degrees`, from an object's width at each degree of half a turn."""
    is_narrow = widths < SIMILAR_WIDTH_RATIO * widths[narrowest]
    if is_narrow.all():
        return 0
    return 90 if is_narrow[(narrowest + 90) % 180] else 180


def _grip_centre(points: Vector) -> Vector:
    """Return the x and y midway between the contacts of two fingers that close along x."""
    x = points[:, 0]
    low_x, high_x = x.min(), x.max()
    touches_finger = (x < low_x + CONTACT_DEPTH_M) | (x > high_x - CONTACT_DEPTH_M)
    contact_y = points[touches_finger, 1]
    return np.array([(low_x + high_x) / 2, (contact_y.min() + contact_y.max()) / 2])


def _measure(name: str, spec: mujoco.MjSpec) -> tuple[CollisionShape, bool]:
    """Return an object's collision shape and whether it is hollow. Refuse an unusable object."""
    try:
        model = spec.copy().compile()
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        shape = CollisionShape.from_model(model, data)
    except (ValueError, QhullError) as error:
        raise ShowHarnessError(
            f"MuJoCo cannot make a solid of the {name}: {one_line(error)}."
        ) from error
    if not shape.parts:
        raise ShowHarnessError(f"The {name} has no geom that collides. Add one.")
    size = np.ptp(shape.points, axis=0).max()
    if not MIN_SIZE_M <= size <= MAX_SIZE_M:
        too_large = size > MAX_SIZE_M
        fix = "If it is in millimetres, set scale = 0.001" if too_large else "Raise its scale"
        raise ShowHarnessError(
            f"The {name} is {size:.4g} m across, and must be {MIN_SIZE_M} to {MAX_SIZE_M} m. "
            f"Lengths are read as metres. {fix}."
        )
    return shape, _is_hollow(shape, model, data)


def _is_hollow(shape: CollisionShape, model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    """Return whether the visible surface in an object's middle is well below its convex hull.

    A ray hits a mesh's true faces, so cast a 5 x 5 grid of rays down on the middle of the object.
    """
    low, high = shape.points.min(0), shape.points.max(0)
    down = np.array([0.0, 0, -1])
    start_z = high[2] + 0.01
    depths = []
    for grid_index in np.ndindex(5, 5):
        # The grid covers 31% to 71% of the object's length along x and along y.
        x, y = low[:2] + (high - low)[:2] * (0.31 + 0.1 * np.array(grid_index))
        # The last four arguments: all geom groups, include static geoms, exclude no body, and
        # do not report which geom was hit.
        distance = mujoco.mj_ray(model, data, np.array([x, y, start_z]), down, None, 1, -1, None)
        visible_z = start_z - distance if distance >= 0 else low[2]  # a negative distance is a miss
        depths.append(shape.top_at(x, y) - visible_z)
    return bool(np.median(depths) > HOLLOW_DEPTH_M)
