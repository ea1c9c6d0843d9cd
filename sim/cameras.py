"""Renders pictures from the cameras of any MuJoCo model."""

import atexit
import math
import weakref
from functools import cached_property

import mujoco

from showharness.errors import ShowHarnessError, one_line, unknown_name_error
from showharness.interpreters.arms import Vector
from showharness.sim import RENDER_FIX
from showharness.types import Picture

MAX_SIZE_PIXELS = 4096


class MujocoCameras:
    """Renders square pictures, `size` pixels wide, from all the cameras of one model."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, size: int = 256) -> None:
        if not isinstance(size, int) or not 1 <= size <= MAX_SIZE_PIXELS:
            raise ShowHarnessError(
                "Pictures are square, so size must be one whole number from 1 to "
                f"{MAX_SIZE_PIXELS}, not {size}."
            )
        self._model = model
        self._data = data
        self._size = size
        self.options = mujoco.MjvOption()
        """MuJoCo's options for what is drawn, such as the visible groups of geoms."""
        self._resized: MujocoCameras | None = None

    @cached_property
    def renderer(self) -> mujoco.Renderer:
        """The renderer that all cameras share. It is created on first use."""
        buffer = self._model.vis.global_
        buffer.offwidth = max(buffer.offwidth, self._size)
        buffer.offheight = max(buffer.offheight, self._size)
        max_geoms = 1000 + self._model.ngeom  # the model's geoms, and room for extra shapes to draw
        try:
            renderer = mujoco.Renderer(self._model, self._size, self._size, max_geoms)
        except Exception as error:  # each OpenGL binding has its own exception type
            raise ShowHarnessError(
                f"MuJoCo cannot render: {one_line(error)}. {RENDER_FIX}"
            ) from error
        # A renderer that is still open at exit must close before EGL itself shuts down.
        atexit.register(weakref.finalize(self, renderer.close))
        return renderer

    def picture(self, camera: str) -> Picture:
        """Return an RGB picture from the camera that has this name in the MJCF."""
        self.renderer.update_scene(self._data, self._camera_id(camera), self.options)
        picture: Picture = self.renderer.render()
        return picture

    def sharp_picture(self, camera: str, size: int) -> Picture:
        """Return the same view as `picture` at another size. It does not affect `picture`."""
        if not self._resized or self._resized._size != size:
            if self._resized:
                self._resized.close()
            self._resized = MujocoCameras(self._model, self._data, size)
            self._resized.options = self.options
        return self._resized.picture(camera)

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        """Return where a point appears in a camera's picture.

        Args:
            camera: The camera's name in the MJCF.
            point: A position in MuJoCo's world frame, in metres.

        Returns:
            (x, y), from (0, 0) at the top left to (1, 1) at the bottom right, or None if the
            point is behind the camera.
        """
        frame = self._data.camera(self._camera_id(camera))
        # A MuJoCo camera looks along its own -z axis, with x to the right and y up.
        right, up, behind = (point - frame.xpos) @ frame.xmat.reshape(3, 3)
        fovy = math.radians(self._model.cam_fovy[frame.id])
        view_height = -2 * behind * math.tan(fovy / 2)  # in metres, at the point's depth
        if view_height > 0:
            return 0.5 + right / view_height, 0.5 - up / view_height
        return None

    def close(self) -> None:
        """Free the renderer, if it was ever created."""
        if self._resized:
            self._resized.close()
        if "renderer" in vars(self):
            self.renderer.close()

    def _camera_id(self, camera: str) -> int:
        names = [self._model.camera(index).name for index in range(self._model.ncam)]
        if camera not in names:
            raise unknown_name_error("camera of the MuJoCo model", camera, names)
        return names.index(camera)
