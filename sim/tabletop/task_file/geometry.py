"""Measures the shape that MuJoCo uses for an object's collisions. Lengths are in metres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from showharness.interpreters.arms import Vector

GeomType = mujoco.mjtGeom
ANGLES_RAD = np.radians(np.arange(180))
"""One angle for each degree of half a turn."""
DIRECTIONS = np.column_stack([np.cos(ANGLES_RAD), np.sin(ANGLES_RAD)])
"""The horizontal unit vector of each of those angles, with shape (180, 2)."""
_UNIT_CIRCLE = np.vstack([DIRECTIONS[::10], -DIRECTIONS[::10]])
"""Points on a circle, 10 degrees apart."""
_UNIT_SPHERE = np.array(
    [
        (*(np.sin(polar_angle) * xy), np.cos(polar_angle))
        for polar_angle in np.linspace(0, np.pi, 19)
        for xy in _UNIT_CIRCLE
    ]
)
"""Points on a sphere, 10 degrees apart."""


@dataclass(frozen=True)
class CollisionShape:
    """An object's shape in collisions: the union of one convex hull for each geom."""

    parts: tuple[ConvexHull, ...]

    @classmethod
    def from_model(cls, model: mujoco.MjModel, data: mujoco.MjData) -> Self:
        """Return the shape of all the geoms that can collide, in the model's world frame."""
        parts = []
        for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist():
            rotation = data.geom_xmat[geom].reshape(3, 3)
            points = _surface_points(model, geom) @ rotation.T + data.geom_xpos[geom]
            parts.append(ConvexHull(points))
        return cls(tuple(parts))

    @cached_property
    def points(self) -> Vector:
        """The vertices of all parts, with shape (n, 3)."""
        return np.vstack([part.points[part.vertices] for part in self.parts])

    def transform(self, rotation: Vector, translation: Vector) -> "CollisionShape":
        """Return a copy that is turned by a rotation matrix, and then translated."""
        vertices = [part.points[part.vertices] @ rotation.T + translation for part in self.parts]
        return CollisionShape(tuple(ConvexHull(points) for points in vertices))

    def points_above(self, height: float) -> Vector:
        """Return the vertices of what remains if everything below `height` is cut off."""
        vertices = [self.points[self.points[:, 2] >= height]]
        for part in self.parts:
            # Add the points at which the edges of the hull's triangles cross that height.
            starts = part.points[part.simplices].reshape(-1, 3)
            ends = part.points[np.roll(part.simplices, 1, axis=1)].reshape(-1, 3)
            crosses = (starts[:, 2] - height) * (ends[:, 2] - height) < 0
            edges = (ends - starts)[crosses]
            starts = starts[crosses]
            vertices.append(starts + edges * (height - starts[:, 2:]) / edges[:, 2:])
        return np.vstack(vertices)

    def top_at(self, x: float, y: float) -> float:
        """Return the height of the top surface at (x, y), or minus infinity if nothing is there."""
        tops = [-np.inf]
        for part in self.parts:
            # Each face is a row (a, b, c, d), and inside the hull ax + by + cz + d <= 0.
            faces = part.equations
            value_at_z0 = faces[:, :2] @ (x, y) + faces[:, 3]
            faces_up = faces[:, 2] > 1e-6
            # Only the lowest plane that faces up can be the top surface. The part covers (x, y)
            # only if the point on that plane is inside all the other faces too.
            top = (-value_at_z0[faces_up] / faces[faces_up, 2]).min()
            if (value_at_z0 + faces[:, 2] * top <= 1e-6).all():
                tops.append(top)
        return float(max(tops))


def horizontal_gap(first: Vector, second: Vector) -> float:
    """Return the gap between the convex outlines of two sets of points, seen from above.

    It is negative if the outlines overlap.
    """
    # Project both sets onto each direction, and find the direction that separates them best.
    first_along = first[:, :2] @ DIRECTIONS.T
    second_along = second[:, :2] @ DIRECTIONS.T
    gaps = np.maximum(
        first_along.min(0) - second_along.max(0), second_along.min(0) - first_along.max(0)
    )
    return float(gaps.max())


def _surface_points(model: mujoco.MjModel, geom: int) -> Vector:
    """Return points on the surface of a geom, relative to the geom's position and orientation."""
    geom_type = GeomType(int(model.geom_type[geom]))
    size = model.geom_size[geom]
    if geom_type == GeomType.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        first = model.mesh_vertadr[mesh]
        return np.array(model.mesh_vert[first : first + model.mesh_vertnum[mesh]], float)
    radius = size[0]
    end_heights = (-size[1], size[1])
    if geom_type == GeomType.mjGEOM_CYLINDER:
        return np.array([(*(radius * xy), z) for xy in _UNIT_CIRCLE for z in end_heights])
    if geom_type == GeomType.mjGEOM_CAPSULE:
        return np.vstack([radius * _UNIT_SPHERE + (0, 0, z) for z in end_heights])
    if geom_type == GeomType.mjGEOM_SPHERE:
        return np.asarray(_UNIT_SPHERE * radius)
    if geom_type == GeomType.mjGEOM_ELLIPSOID:
        return np.asarray(_UNIT_SPHERE * size)
    unit_cube_corners = np.array(list(np.ndindex(2, 2, 2)))
    return np.asarray(size * unit_cube_corners * 2 - size)
