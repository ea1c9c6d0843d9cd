"""An object of a task file, as a prop: measured, centred, and with a place to grip it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import mujoco
import numpy as np
from scipy.spatial import QhullError
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError, reason
from showharness.interpreters.arms import Vector
from showharness.sim.tabletop.hand import FINGERTIP_M
from showharness.sim.tabletop.props import BOX, Item
from showharness.sim.tabletop.task_file.geometry import ANGLES, DIRECTIONS, Solid
from showharness.sim.tabletop.task_file.models import load_model
from showharness.sim.tabletop.task_file.spec import ObjectSpec, TaskSpec

COLOURS = ((0.85, 0.1, 0.1), (0.12, 0.3, 0.9), (0.1, 0.6, 0.2), (0.95, 0.85, 0.1), (0.55, 0.2, 0.7))
SMALLEST_M, LARGEST_M = 0.005, 1
DEEPEST_GRIP_M, LOWEST_GRIP_M = 0.028, 0.0145
"""The tool point goes at most this far below an item's top, and stays this far above the table."""
UNDER_MIDDLE_M = 0.007
"""The expert stops up to a step above its aim, and a ball slips if it is gripped high."""
ALIKE = 1.12
"""Widths within this ratio of the narrowest are as good to grip across."""
HOLLOW_M = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class FileObject(Item):
    """Its body's origin is the middle of its bounding box, and its x axis is the way to grip it."""

    spec: ObjectSpec
    model: mujoco.MjSpec
    solid: Solid
    """In the body's frame, as is `grip`."""
    grip: Vector
    grip_width: float
    turn: float
    """Radians about z, from the frame of the object's own file to the body's."""
    shift: Vector
    hollow: bool
    """Whether it is drawn with a hollow, seen from above, that it does not have in collisions."""

    @classmethod
    def load(cls, name: str, task: TaskSpec, folder: Path) -> Self:
        spec, colour = task.objects[name], COLOURS[list(task.objects).index(name) % len(COLOURS)]
        model = load_model(spec, folder, colour)
        solid, hollow = _measure(name, model)
        low, high = solid.points[:, 2].min(), solid.points[:, 2].max()
        grip_z = max((low + high) / 2 - UNDER_MIDDLE_M, high - DEEPEST_GRIP_M, low + LOWEST_GRIP_M)
        fingered = solid.above(min(grip_z - FINGERTIP_M, (low + high) / 2))
        widths = np.ptp(fingered[:, :2] @ DIRECTIONS.T, axis=0).round(5)
        narrowest = int(widths.argmin())
        turn = Rotation.from_euler("z", -ANGLES[narrowest]).as_matrix()
        turned = solid.points @ turn.T
        shift = -(turned.min(0) + turned.max(0)) / 2
        alike = widths < ALIKE * widths[narrowest]
        symmetry = 0 if alike.all() else 90 if alike[(narrowest + 90) % 180] else 180
        x, y, z = np.ptp(turned, axis=0) / 2
        return cls(
            f"the {name}",
            colour,
            BOX,
            (x, y, z),
            symmetry,
            spec=spec,
            model=model,
            solid=solid.moved(turn, shift),
            grip=np.array([*_between_fingers(fingered @ turn.T), grip_z]) + shift,
            grip_width=float(widths[narrowest]),
            turn=-float(ANGLES[narrowest]),
            shift=shift,
            hollow=hollow,
        )

    @property
    def reach(self) -> float:
        return float(np.hypot(*self.solid.points[:, :2].T).max())

    def add_to(self, scene: mujoco.MjSpec) -> None:
        body = scene.worldbody.add_body(name=self.name, mocap=self.spec.fixed)
        if not self.spec.fixed:
            body.add_freejoint(name=self.name)
        quat = math.cos(self.turn / 2), 0, 0, math.sin(self.turn / 2)
        model = self.model.copy()
        model.option = scene.option
        for geom in model.geoms:  # MuJoCo's usual contacts are so soft that a grip creeps
            geom.solref, geom.solimp = scene.default.geom.solref, scene.default.geom.solimp
        scene.attach(model, prefix=f"{self.name}:", frame=body.add_frame(pos=self.shift, quat=quat))


def _between_fingers(points: Vector) -> Vector:
    """The middle of where fingers that close along x would touch, seen from above."""
    left, right = points[:, 0].min(), points[:, 0].max()
    touched = points[(points[:, 0] < left + 0.0005) | (points[:, 0] > right - 0.0005), 1]
    return np.array([(left + right) / 2, (touched.min() + touched.max()) / 2])


def _measure(name: str, spec: mujoco.MjSpec) -> tuple[Solid, bool]:
    try:
        model = spec.copy().compile()
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        solid = Solid.of(model, data)
    except (ValueError, QhullError) as error:
        raise ShowHarnessError(
            f"MuJoCo cannot make a solid of the {name}: {reason(error)}."
        ) from error
    if not solid.parts:
        raise ShowHarnessError(f"The {name} has no geom that collides. Add one.")
    if not SMALLEST_M <= (length := np.ptp(solid.points, axis=0).max()) <= LARGEST_M:
        fix = "If it is in millimetres, set scale = 0.001" if length > 1 else "Raise its scale"
        raise ShowHarnessError(
            f"The {name} is {length:.4g} m across, and must be {SMALLEST_M} to {LARGEST_M} m. "
            f"Lengths are read as metres. {fix}."
        )
    return solid, _looks_hollow(solid, model, data)


def _looks_hollow(solid: Solid, model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    """Rays meet a mesh's true faces, and collisions meet its convex hull."""
    low, high = solid.points.min(0), solid.points.max(0)
    down, start, depths = np.array([0.0, 0, -1]), high[2] + 0.01, []
    for share in np.ndindex(5, 5):
        x, y = low[:2] + (high - low)[:2] * (0.31 + 0.1 * np.array(share))
        fall = mujoco.mj_ray(model, data, np.array([x, y, start]), down, None, 1, -1, None)
        depths.append(solid.top_at(x, y) - (start - fall if fall >= 0 else low[2]))
    return bool(np.median(depths) > HOLLOW_M)
