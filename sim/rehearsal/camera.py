"""The camera driver `rehearsal`, which renders the rehearsal's MuJoCo world.

A rehearsal is a simulated rig on which you practise the commands for real hardware.
"""

import threading
import time
from contextlib import ExitStack

import mujoco
import numpy as np
from PIL import Image

from showharness.errors import Fault, one_line, unknown_name_error
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.sim import RENDER_FIX
from showharness.sim.rehearsal.scene import RigKind
from showharness.sim.rehearsal.sharing import shared_world
from showharness.types import Picture

MIN_VISIBLE_CHANGE = 1e-4
"""A smaller change of a joint or an item, in metres or radians, is not worth a new picture."""
NOISE_PATTERNS = 1000
"""The number of frames after which the noise repeats."""
_renderer_start_lock = threading.Lock()
"""Two threads cannot start MuJoCo's renderer at the same time."""


class RehearsalCameraSettings(CameraSettings):
    """The keys of a rehearsal camera in the rig file. Its `device` is `WORLD_FOLDER/NAME`."""

    kind: RigKind


class RehearsalCamera(Source):
    """A camera in a rehearsal's world.

    Rendering is slow without a GPU, so it renders only between moves, and only after a change.
    It also saves its newest picture in the world's folder, for the user to watch.
    """

    Settings = RehearsalCameraSettings
    START_S = 30  # the seconds that the camera may take to give its first picture

    def __init__(self, settings: RehearsalCameraSettings) -> None:
        self._frame_period_s = 1 / settings.fps
        self._next_frame_time = 0.0
        self._frame_count = 0
        self._picture = np.zeros((settings.height, settings.width, 3), np.uint8)
        """The last picture that was rendered, without noise."""
        noise_size = self._picture.size + NOISE_PATTERNS
        self._noise_bits = np.random.default_rng(0).integers(2, size=noise_size, dtype=np.uint8)
        with ExitStack() as stack:
            world, name = stack.enter_context(shared_world(settings.device, settings.kind))
            if name not in world.spec.cameras:
                raise unknown_name_error(
                    "camera at the end of the device", name, world.spec.cameras
                )
            self._world = world
            self._mujoco_camera_name = world.spec.cameras[name]
            self._picture_path = world.folder / f"{name}.png"
            self._rendered_data = mujoco.MjData(world.model)
            self._renderer = stack.enter_context(_open_renderer(world.model, settings))
            self._copy_world_state()
            self._render()
            self._resources = stack.pop_all()  # nothing failed, so keep them until `close`

    def grab(self) -> Picture:
        """Wait until the next frame is due. During a move, return the picture from before it."""
        time.sleep(max(0, self._next_frame_time - time.monotonic()))
        self._next_frame_time = time.monotonic() + self._frame_period_s
        while self._needs_render():
            command_count = self._copy_world_state()
            self._render()
            # If a command came during the rendering, a whole move may have passed, so check again.
            if command_count == self._world.command_count:
                break
        self._frame_count += 1
        return self._add_noise(self._picture)

    def close(self) -> None:
        self._resources.close()

    def _add_noise(self, picture: Picture) -> Picture:
        """Flip the lowest bits at random, because a camera whose frames repeat counts as frozen."""
        start = self._frame_count % NOISE_PATTERNS
        noise = self._noise_bits[start : start + picture.size]
        return picture ^ noise.reshape(picture.shape)

    def _needs_render(self) -> bool:
        with self._world.reading():
            change = np.abs(self._world.data.qpos - self._rendered_data.qpos).max()
            return bool(change > MIN_VISIBLE_CHANGE) and not self._world.is_moving()

    def _copy_world_state(self) -> int:
        """Copy the state, so that the physics can run during rendering. Return `command_count`."""
        with self._world.reading():
            mujoco.mj_copyData(self._rendered_data, self._world.model, self._world.data)
            return self._world.command_count

    def _render(self) -> None:
        mujoco.mj_fwdPosition(self._world.model, self._rendered_data)
        self._renderer.update_scene(self._rendered_data, self._mujoco_camera_name)
        self._renderer.render(out=self._picture)
        # Write to a hidden file and rename it, so that a viewer never sees half a picture.
        partial_path = self._picture_path.with_name(f".{self._picture_path.name}")
        Image.fromarray(self._picture).save(partial_path, compress_level=1)  # fast compression
        partial_path.replace(self._picture_path)


def _open_renderer(model: mujoco.MjModel, settings: CameraSettings) -> mujoco.Renderer:
    with _renderer_start_lock:
        model.vis.global_.offwidth = settings.width
        model.vis.global_.offheight = settings.height
        try:
            return mujoco.Renderer(model, settings.height, settings.width, max_geom=1000)
        except Exception as error:  # each OpenGL binding has its own exception type
            raise Fault(f"MuJoCo cannot render: {one_line(error)}. {RENDER_FIX}") from error
