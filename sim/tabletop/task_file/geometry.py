"""An object as MuJoCo collides it: a union of convex parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from showharness.interpreters.arms import Vector

Geom = mujoco.mjtGeom
ANGLES = np.radians(np.arange(180))
DIRECTIONS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
"""Horizontal, one for each degree of half a turn."""
_RING = np.vstack([DIRECTIONS[::10], -DIRECTIONS[::10]])
_BALL = np.array(
    [(*(np.sin(a) * xy), np.cos(a)) for a in np.linspace(0, np.pi, 19) for xy in _RING]
)


@dataclass(frozen=True)
class Solid:
    parts: tuple[ConvexHull, ...]

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData) -> Self:
        colliding = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
        frames = ((data.geom_xmat[g].reshape(3, 3), data.geom_xpos[g], g) for g in colliding)
        return cls(tuple(ConvexHull(_surface(model, g) @ turn.T + at) for turn, at, g in frames))

    @cached_property
    def points(self) -> Vector:
        return np.vstack([part.points[part.vertices] for part in self.parts])

    def moved(self, turn: Vector, shift: Vector) -> "Solid":
        """Turned by a rotation matrix, and then shifted."""
        return Solid(tuple(ConvexHull(p.points[p.vertices] @ turn.T + shift) for p in self.parts))

    def above(self, height: float) -> Vector:
        """The corners of what lies above a height."""
        found = [self.points[self.points[:, 2] >= height]]
        for part in self.parts:
            start = part.points[part.simplices].reshape(-1, 3)
            end = part.points[np.roll(part.simplices, 1, axis=1)].reshape(-1, 3)
            crosses = (start[:, 2] - height) * (end[:, 2] - height) < 0
            start, edge = start[crosses], (end - start)[crosses]
            found.append(start + edge * (height - start[:, 2:]) / edge[:, 2:])
        return np.vstack(found)

    def top_at(self, x: float, y: float) -> float:
        """The height at which something falling there would land, or minus infinity."""
        tops = [-np.inf]
        for part in self.parts:
            faces = part.equations
            upward, level = faces[:, 2] > 1e-6, faces[:, :2] @ (x, y) + faces[:, 3]
            top = (-level[upward] / faces[upward, 2]).min()
            if (level + faces[:, 2] * top <= 1e-6).all():
                tops.append(top)
        return float(max(tops))


def gap_between(first: Vector, second: Vector) -> float:
    """Between two sets of points, seen from above. It is negative if their outlines overlap."""
    ours, theirs = first[:, :2] @ DIRECTIONS.T, second[:, :2] @ DIRECTIONS.T
    return float(np.maximum(ours.min(0) - theirs.max(0), theirs.min(0) - ours.max(0)).max())


def _surface(model: mujoco.MjModel, geom: int) -> Vector:
    """Points on a geom, in its own frame."""
    kind, size = Geom(int(model.geom_type[geom])), model.geom_size[geom]
    ends = np.array([-size[1], size[1]])
    if kind == Geom.mjGEOM_MESH:
        first, count = (
            n[model.geom_dataid[geom]] for n in (model.mesh_vertadr, model.mesh_vertnum)
        )
        return np.array(model.mesh_vert[first : first + count], float)
    if kind == Geom.mjGEOM_CYLINDER:
        return np.array([(*(size[0] * xy), z) for xy in _RING for z in ends])
    if kind == Geom.mjGEOM_CAPSULE:
        return np.vstack([size[0] * _BALL + (0, 0, z) for z in ends])
    if kind in (Geom.mjGEOM_SPHERE, Geom.mjGEOM_ELLIPSOID):
        return np.asarray(_BALL * (size[0] if kind == Geom.mjGEOM_SPHERE else size))
    return np.asarray(size * np.array(list(np.ndindex(2, 2, 2))) * 2 - size)
