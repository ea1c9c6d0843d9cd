"""The camera driver `rehearsal`."""

import threading
import time
from contextlib import ExitStack

import mujoco
import numpy as np
from PIL import Image

from showharness.errors import Fault, reason, unknown
from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.sim import RENDER_FIX
from showharness.sim.rehearsal.scene import Kind
from showharness.sim.rehearsal.sharing import shared_world
from showharness.types import Picture

UNSEEN = 1e-4
"""In metres and radians: a smaller change is not drawn."""
NOISE_PATTERNS = 1000
_opening = threading.Lock()
"""Two threads cannot start MuJoCo's renderer at once."""


class RehearsalCameraSettings(CameraSettings):
    kind: Kind


class RehearsalCamera(Source):
    """Drawing is slow without a graphics card, so it draws only a changed scene, between moves.

    It also keeps its newest picture as a file in the world's folder, for the user to watch.
    """

    Settings = RehearsalCameraSettings
    START_S = 30

    def __init__(self, settings: RehearsalCameraSettings) -> None:
        self._period, self._due = 1 / settings.fps, 0.0
        self._clean = np.zeros((settings.height, settings.width, 3), np.uint8)
        size = self._clean.size + NOISE_PATTERNS
        self._noise = np.random.default_rng(0).integers(2, size=size, dtype=np.uint8)
        self._grabbed = 0
        with ExitStack() as stack:
            world, name = stack.enter_context(shared_world(settings.device, settings.kind))
            if name not in world.spec.cameras:
                raise unknown("camera at the end of the device", name, world.spec.cameras)
            self._world, self._camera = world, world.spec.cameras[name]
            self._file = world.folder / f"{name}.png"
            self._shown = mujoco.MjData(world.model)
            self._renderer = stack.enter_context(_renderer(world.model, settings))
            self._pose()
            self._draw()
            self._connection = stack.pop_all()

    def grab(self) -> Picture:
        time.sleep(max(0, self._due - time.monotonic()))
        self._due = time.monotonic() + self._period
        while self._outdated():
            commands = self._pose()
            self._draw()
            if commands == self._world.commands:  # or a whole move may have passed meanwhile
                break
        self._grabbed += 1
        noise = self._noise[self._grabbed % NOISE_PATTERNS :][: self._clean.size]
        return self._clean ^ noise.reshape(self._clean.shape)

    def close(self) -> None:
        self._connection.close()

    def _outdated(self) -> bool:
        with self._world.reading():
            change = np.abs(self._world.data.qpos - self._shown.qpos).max()
            return bool(change > UNSEEN) and not self._world.moving()

    def _pose(self) -> int:
        """Copy the world, which goes on during the drawing, and return its count of commands."""
        with self._world.reading():
            mujoco.mj_copyData(self._shown, self._world.model, self._world.data)
            return self._world.commands

    def _draw(self) -> None:
        mujoco.mj_fwdPosition(self._world.model, self._shown)
        self._renderer.update_scene(self._shown, self._camera)
        self._renderer.render(out=self._clean)
        partial = self._file.with_name(f".{self._file.name}")  # a viewer never sees half of it
        Image.fromarray(self._clean).save(partial, compress_level=1)
        partial.replace(self._file)


def _renderer(model: mujoco.MjModel, settings: CameraSettings) -> mujoco.Renderer:
    with _opening:
        model.vis.global_.offwidth, model.vis.global_.offheight = settings.width, settings.height
        try:
            return mujoco.Renderer(model, settings.height, settings.width, 1000)
        except Exception as error:  # each OpenGL binding raises its own kind
            raise Fault(f"MuJoCo cannot render: {reason(error)}. {RENDER_FIX}") from error
