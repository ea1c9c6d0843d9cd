"""A camera that draws a stand-in's state, with a sensor's noise. It comes in by entry point."""

import time

import numpy as np

from showharness.interpreters.cameras.source import CameraSettings, Source
from showharness.interpreters.rig import open_rig
from stand_ins.board import open_board


class Mirror:
    """A simulated rig that is only ever posed, for pictures, the expert and the judge."""

    def __init__(self, rig, board, task=None):
        task = task or ("handover" if "dual" in rig else "lift")
        self.rig, self.board = open_rig(rig, task), board

    def update(self):
        world = self.rig.simulator.world
        world.data.qpos[:] = self.board["qpos"][: world.model.nq]
        if len(self.rig.interpreters) == 1:
            world.goal[-1] = world.model.actuator_ctrlrange[-1, 0 if self.board["closed"] else 1]
        world.refresh()
        for interpreter in self.rig.interpreters:
            interpreter.sync()
        return self.rig


class Settings(CameraSettings):
    rig: str
    board: str
    width: int = 256
    height: int = 256


class Rendered(Source):
    Settings = Settings

    def __init__(self, settings):
        self.view, self.dice = settings.device, np.random.default_rng(0)
        self.mirror = Mirror(settings.rig, open_board(settings.board))
        self.seen = None

    def grab(self):
        time.sleep(0.04)
        board = self.mirror.board
        if board["frozen"] and self.seen is not None:
            return self.picture.copy()
        if self.seen is None or np.abs(board["qpos"] - self.seen).max() > 1e-4:
            self.seen = np.array(board["qpos"])
            self.clean = self.mirror.update().cameras[self.view].read()
        self.picture = np.roll(self.clean, round(float(board["bump"])), axis=1)
        self.picture ^= self.dice.integers(2, size=self.clean.shape, dtype=np.uint8)
        return self.picture.copy()

    def close(self):
        self.mirror.rig.close()
