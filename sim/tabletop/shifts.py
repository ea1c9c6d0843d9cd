"""Ways in which a scene can differ from the usual one. Each is drawn anew from every seed."""

import colorsys
import itertools
import math
from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.sim.tabletop.props import CLUTTER, Prop
from showharness.sim.tabletop.world import World

KINDS = ("background", "lighting", "viewpoint", "distractors")
SCENE_JOLT, WRIST_JOLT = (0.05, 5), (0.005, 3)
"""The most that a camera moves along, and turns about, each axis: metres and degrees."""
CLUTTER_AREA = np.array([0.1, 0.18])
FINGER_ROOM_M = 0.035


class Stagehand:
    """Applies a shift. Each kind has dice of its own, so a seed's layout stays what it was."""

    def __init__(self, world: World, kinds: Sequence[str]) -> None:
        self._world, self._model, self._kinds = world, world.model, kinds
        self._mounts = world.model.cam_pos.copy(), world.model.cam_quat.copy()

    def dress(self, seed: int) -> None:
        """All that changes only the pictures."""
        changes = self._background, self._lighting, self._viewpoint
        for kind, change in zip(KINDS, changes, strict=False):
            if kind in self._kinds:
                change(_dice(seed, kind))

    def clutter(self, seed: int, props: Sequence[Prop]) -> None:
        """Put distractors between `props`, as near the middle as there is room."""
        if "distractors" not in self._kinds:
            return
        rng, taken = _dice(seed, "distractors"), [(p, self._world.position(p)[:2]) for p in props]
        for item in CLUTTER:
            for tries in itertools.count():
                spot = rng.uniform(-CLUTTER_AREA, CLUTTER_AREA) * (1 + tries / 500)
                if all(
                    math.dist(spot, at) > item.reach + p.reach + FINGER_ROOM_M for p, at in taken
                ):
                    break
            self._world.place(item, spot, rng.uniform(0, math.pi))
            taken.append((item, spot))

    def _background(self, rng: np.random.Generator) -> None:
        """A checked cloth on the table, and another floor, each in a muted colour."""
        self._model.geom("table").matid = self._model.material("cloth").id
        for surface in ("table", "floor"):
            colour = colorsys.hsv_to_rgb(*rng.uniform((0, 0.05, 0.5), (1, 0.45, 0.85)))
            self._model.geom(surface).rgba[:3] = colour

    def _lighting(self, rng: np.random.Generator) -> None:
        tint = rng.uniform(0.85, 1.15, 3)
        direction = np.array([*rng.uniform(-1, 1, 2), -1])
        self._model.light_dir[0] = direction / np.linalg.norm(direction)
        self._model.light_diffuse[0] = tint * rng.uniform(0.2, 0.8)
        self._model.vis.headlight.ambient[:] = tint * rng.uniform(0.2, 0.55)

    def _viewpoint(self, rng: np.random.Generator) -> None:
        for index, (position, quat) in enumerate(zip(*self._mounts, strict=True)):
            camera = self._model.camera(index)
            metres, degrees = SCENE_JOLT if camera.name == "scene" else WRIST_JOLT
            turn = Rotation.from_rotvec(rng.uniform(-degrees, degrees, 3), degrees=True)
            camera.pos[:] = position + rng.uniform(-metres, metres, 3)
            mujoco.mju_mulQuat(camera.quat, quat, turn.as_quat(scalar_first=True))


def _dice(seed: int, kind: str) -> np.random.Generator:
    return np.random.default_rng([seed, 1 + KINDS.index(kind)])
