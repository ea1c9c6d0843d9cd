"""Cameras in MuJoCo."""

from dataclasses import dataclass

import mujoco

from showharness.errors import ShowHarnessError, reason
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


@dataclass(frozen=True)
class SimCamera:
    world: World
    renderer: mujoco.Renderer
    name: str

    def read(self) -> Picture:
        self.renderer.update_scene(self.world.data, self.name)
        picture: Picture = self.renderer.render()
        return picture

    def close(self) -> None:
        self.renderer.close()
