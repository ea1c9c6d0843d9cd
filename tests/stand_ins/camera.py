"""Stands in for a real camera: it renders the simulated arm's true state, with sensor noise.

A rig file selects it with `driver = "rendered"`, an entry point that tests/real/conftest.py
installs. The board's `frozen` and `bump` fields make it fail.
"""

import time

import numpy as np

from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.rig import open_rig
from stand_ins.board import open_board

FRAME_INTERVAL_S = 0.04


class MirrorRig:
    """A simulated rig that copies the state on the board, and never runs physics itself.

    It provides the pictures, the expert and the success check for a simulated arm.
    """

    def __init__(self, rig, board, task=None):
        task = task or ("handover" if "dual" in rig else "lift")
        self.rig = open_rig(rig, task)
        self.board = board

    def update(self):
        """Copy the board's state into the rig, and return the rig."""
        world = self.rig.simulator.world
        world.data.qpos[:] = self.board["qpos"][: world.model.nq]
        if len(self.rig.interpreters) == 1:  # the board has only the first arm's gripper command
            world.goal[-1] = world.model.actuator_ctrlrange[-1, 0 if self.board["closed"] else 1]
        world.refresh()
        for interpreter in self.rig.interpreters:
            interpreter.sync()
        return self.rig


class RenderedCameraSettings(CameraSettings):
    rig: str
    """The name of the simulated rig to render. `device` names one of its cameras."""
    board: str
    """The path of the board."""
    width: int = 256
    height: int = 256


class RenderedCamera(Source):
    """A camera driver whose pictures come from a `MirrorRig`."""

    Settings = RenderedCameraSettings

    def __init__(self, settings):
        self.view = settings.device
        self.rng = np.random.default_rng(0)
        self.mirror = MirrorRig(settings.rig, open_board(settings.board))
        self.rendered_qpos = None

    def grab(self):
        time.sleep(FRAME_INTERVAL_S)
        board = self.mirror.board
        if board["frozen"] and self.rendered_qpos is not None:
            return self.picture.copy()
        # Rendering is slow, so it is repeated only when something has moved.
        if self.rendered_qpos is None or np.abs(board["qpos"] - self.rendered_qpos).max() > 1e-4:
            self.rendered_qpos = np.array(board["qpos"])
            self.noiseless = self.mirror.update().cameras[self.view].read()
        self.picture = np.roll(self.noiseless, round(float(board["bump"])), axis=1)
        # Noise in the lowest bit makes each picture differ from the last, as a live sensor's does.
        self.picture ^= self.rng.integers(2, size=self.noiseless.shape, dtype=np.uint8)
        return self.picture.copy()

    def close(self):
        self.mirror.rig.close()
