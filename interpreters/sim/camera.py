"""Cameras in MuJoCo."""

import math

import mujoco

from showharness.errors import ShowHarnessError, reason
from showharness.interpreters.arms import Vector
from showharness.interpreters.sim import RENDER_MEND
from showharness.interpreters.sim.world import World
from showharness.types import Picture

PICTURE_SIZE = 256


def open_renderer(world: World) -> mujoco.Renderer:
    """One renderer serves all of a world's cameras."""
    try:
        return mujoco.Renderer(world.model, PICTURE_SIZE, PICTURE_SIZE, max_geom=1000)
    except Exception as error:  # each OpenGL binding raises its own kind
        raise ShowHarnessError(f"MuJoCo cannot render: {reason(error)}. {RENDER_MEND}") from error


class SimCamera:
    def __init__(self, world: World, renderer: mujoco.Renderer, name: str) -> None:
        self.world, self.renderer, self.name = world, renderer, name
        self._drawn: tuple[int, Picture] | None = None

    def read(self) -> Picture:
        if self._drawn is None or self._drawn[0] != self.world.version:
            self.renderer.update_scene(self.world.data, self.name)
            self._drawn = self.world.version, self.renderer.render()
        return self._drawn[1].copy()

    def project(self, point: Vector) -> tuple[float, float] | None:
        frame = self.world.data.camera(self.name)
        right, up, behind = (point - frame.xpos) @ frame.xmat.reshape(3, 3)
        fovy = math.radians(self.world.model.camera(self.name).fovy[0])
        extent = -2 * behind * math.tan(fovy / 2)
        return (0.5 + right / extent, 0.5 - up / extent) if extent > 0 else None

    def close(self) -> None:
        self.renderer.close()
