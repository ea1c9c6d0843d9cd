"""Distribution shifts: random changes of the background, the light, the cameras and the clutter.

A shift tests a policy on scenes that differ from its training data. A prop is an object on the
table. A distractor is an extra object that the task does not use.
"""

import colorsys
import itertools
import math
from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Vector
from showharness.sim.tabletop.props import DISTRACTORS, Item, Prop
from showharness.sim.tabletop.world import World

SHIFT_KINDS = ("background", "lighting", "viewpoint", "distractors")
"""The names that `--shift` takes. Keep this order: each one's index seeds its random draws."""
SCENE_CAMERA_JITTER = (0.05, 5)
"""The most that the scene camera moves along, and turns about, each axis: metres and degrees."""
WRIST_CAMERA_JITTER = (0.005, 3)
"""The most that a wrist camera moves along, and turns about, each axis: metres and degrees."""
DISTRACTOR_AREA_M = np.array([0.1, 0.18])
"""Distractors lie this close to the origin along x and y, if there is room."""
DISTRACTOR_GAP_M = 0.035
"""The least gap between a distractor and another prop. It leaves room for a finger."""


class SceneRandomiser:
    """Applies the chosen kinds of shift to a world, with new random values for each seed."""

    def __init__(self, world: World, kinds: Sequence[str]) -> None:
        self._world = world
        self._model = world.model
        self._kinds = kinds
        self._nominal_camera_positions = world.model.cam_pos.copy()
        self._nominal_camera_quats = world.model.cam_quat.copy()

    def randomise_appearance(self, seed: int) -> None:
        """Apply the shifts that change only the pictures, and not the physics."""
        if "background" in self._kinds:
            self._randomise_background(_rng_for_shift(seed, "background"))
        if "lighting" in self._kinds:
            self._randomise_lighting(_rng_for_shift(seed, "lighting"))
        if "viewpoint" in self._kinds:
            self._randomise_viewpoint(_rng_for_shift(seed, "viewpoint"))

    def place_distractors(self, seed: int, props: Sequence[Prop]) -> None:
        """Put the distractors between the task's `props`, if that shift was chosen."""
        if "distractors" not in self._kinds:
            return
        rng = _rng_for_shift(seed, "distractors")
        placed = [(prop, self._world.position(prop)[:2]) for prop in props]
        for item in DISTRACTORS:
            for attempt in itertools.count():
                # The area grows slowly (its width doubles in 500 attempts), so that the search
                # also ends on a crowded table.
                xy = rng.uniform(-DISTRACTOR_AREA_M, DISTRACTOR_AREA_M) * (1 + attempt / 500)
                if _has_room(item, xy, placed):
                    break
            self._world.place(item, xy, rng.uniform(0, math.pi))
            placed.append((item, xy))

    def _randomise_background(self, rng: np.random.Generator) -> None:
        """Put a checked cloth on the table, and give the cloth and the floor each a soft colour."""
        self._model.geom("table").matid = self._model.material("cloth").id
        for surface in ("table", "floor"):
            hsv = rng.uniform((0, 0.05, 0.5), (1, 0.45, 0.85))  # hue, saturation and value
            self._model.geom(surface).rgba[:3] = colorsys.hsv_to_rgb(*hsv)

    def _randomise_lighting(self, rng: np.random.Generator) -> None:
        tint = rng.uniform(0.85, 1.15, 3)  # a factor for each of red, green and blue
        direction = np.array([*rng.uniform(-1, 1, 2), -1])  # downward, with a random slant
        self._model.light_dir[0] = direction / np.linalg.norm(direction)
        self._model.light_diffuse[0] = tint * rng.uniform(0.2, 0.8)
        self._model.vis.headlight.ambient[:] = tint * rng.uniform(0.2, 0.55)

    def _randomise_viewpoint(self, rng: np.random.Generator) -> None:
        for index in range(self._model.ncam):
            camera = self._model.camera(index)
            metres, degrees = SCENE_CAMERA_JITTER if camera.name == "scene" else WRIST_CAMERA_JITTER
            turn = Rotation.from_rotvec(rng.uniform(-degrees, degrees, 3), degrees=True)
            camera.pos[:] = self._nominal_camera_positions[index] + rng.uniform(-metres, metres, 3)
            nominal_quat = self._nominal_camera_quats[index]
            mujoco.mju_mulQuat(camera.quat, nominal_quat, turn.as_quat(scalar_first=True))


def _has_room(item: Item, xy: Vector, placed: Sequence[tuple[Prop, Vector]]) -> bool:
    """Return whether an item at `xy` is far enough from all props that are already placed."""
    return all(
        math.dist(xy, prop_xy) > item.footprint_radius + prop.footprint_radius + DISTRACTOR_GAP_M
        for prop, prop_xy in placed
    )


def _rng_for_shift(seed: int, kind: str) -> np.random.Generator:
    """Return a separate generator for each kind, so that no shift changes a seed's layout."""
    return np.random.default_rng([seed, 1 + SHIFT_KINDS.index(kind)])
