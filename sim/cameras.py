"""Pictures from the cameras of any MuJoCo model."""

import atexit
import math
import weakref
from functools import cached_property

import mujoco

from showharness.errors import ShowHarnessError, reason, unknown
from showharness.interpreters.arms import Vector
from showharness.sim import RENDER_FIX
from showharness.types import Picture

MAX_SIZE = 4096


class MujocoCameras:
    """One renderer for all of a model's cameras. It opens when the first picture is asked for."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, size: int = 256) -> None:
        if not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
            raise ShowHarnessError(
                f"Pictures are square, so size is one whole number up to {MAX_SIZE}, not {size}."
            )
        self._model, self._data, self._size = model, data, size
        self.options = mujoco.MjvOption()
        """What is drawn."""

    @cached_property
    def renderer(self) -> mujoco.Renderer:
        buffer = self._model.vis.global_
        buffer.offwidth = max(buffer.offwidth, self._size)
        buffer.offheight = max(buffer.offheight, self._size)
        try:
            renderer = mujoco.Renderer(
                self._model, self._size, self._size, 1000 + self._model.ngeom
            )
        except Exception as error:  # each OpenGL binding raises its own kind
            raise ShowHarnessError(
                f"MuJoCo cannot render: {reason(error)}. {RENDER_FIX}"
            ) from error
        atexit.register(weakref.finalize(self, renderer.close))  # before EGL itself shuts down
        return renderer

    def picture(self, camera: str) -> Picture:
        self.renderer.update_scene(self._data, self._index(camera), self.options)
        picture: Picture = self.renderer.render()
        return picture

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        """Where a point is, from (0, 0) at the top left to (1, 1). None if it is behind."""
        frame = self._data.camera(self._index(camera))
        right, up, behind = (point - frame.xpos) @ frame.xmat.reshape(3, 3)
        fovy = math.radians(self._model.cam_fovy[frame.id])
        extent = -2 * behind * math.tan(fovy / 2)
        return (0.5 + right / extent, 0.5 - up / extent) if extent > 0 else None

    def close(self) -> None:
        if "renderer" in vars(self):
            self.renderer.close()

    def _index(self, camera: str) -> int:
        names = [self._model.camera(index).name for index in range(self._model.ncam)]
        if camera not in names:
            raise unknown("camera of the MuJoCo model", camera, names)
        return names.index(camera)
