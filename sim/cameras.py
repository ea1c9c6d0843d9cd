"""Pictures from the cameras of any MuJoCo model."""

import math
from functools import cached_property

import mujoco

from showharness.errors import ShowHarnessError, reason
from showharness.interpreters.arms import Vector
from showharness.sim import RENDER_FIX
from showharness.types import Picture


class MujocoCameras:
    """One renderer for all of a model's cameras. It opens when the first picture is asked for."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, size: int = 256) -> None:
        self._model, self._data, self._size = model, data, size
        self.options = mujoco.MjvOption()
        """What is drawn."""

    @cached_property
    def renderer(self) -> mujoco.Renderer:
        try:
            return mujoco.Renderer(self._model, self._size, self._size, max_geom=1000)
        except Exception as error:  # each OpenGL binding raises its own kind
            raise ShowHarnessError(
                f"MuJoCo cannot render: {reason(error)}. {RENDER_FIX}"
            ) from error

    def picture(self, camera: str) -> Picture:
        self.renderer.update_scene(self._data, camera, self.options)
        picture: Picture = self.renderer.render()
        return picture

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        """Where a point is, from (0, 0) at the top left to (1, 1). None if it is behind."""
        frame = self._data.camera(camera)
        right, up, behind = (point - frame.xpos) @ frame.xmat.reshape(3, 3)
        fovy = math.radians(self._model.camera(camera).fovy[0])
        extent = -2 * behind * math.tan(fovy / 2)
        return (0.5 + right / extent, 0.5 - up / extent) if extent > 0 else None

    def close(self) -> None:
        if "renderer" in vars(self):
            self.renderer.close()
