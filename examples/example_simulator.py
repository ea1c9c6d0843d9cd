"""A whole simulator with no physics engine: a gripper, and a block that it must lift."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from showharness import Action, ArmState, Unit
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.simulator import Simulator, Workspace, units_toward

POINTING_DOWN = (1, 0, 0, 0)  # a quaternion: x, y, z, w
BLOCK_WIDTH = 0.04  # all lengths are in metres
OPEN_GRIPPER_WIDTH = 0.08
SUCCESS_HEIGHT = 0.08
VIEW_WIDTH = 0.4  # how much of the scene a picture spans
PIXELS = 128


class Blocks(Simulator):
    """The gripper and the block are each a point: x is forward, y is left, and z is up."""

    tasks = ("lift",)
    cameras = ("scene", "above")
    workspaces = (Workspace(low=(-0.18, -0.18, 0.01), high=(0.18, 0.18, 0.3)),)
    max_steps = 40

    def reset(self, seed: int) -> str:
        x, y = np.random.default_rng(seed).uniform(-0.1, 0.1, 2)
        self.block = np.array([x, y, BLOCK_WIDTH / 2])
        self.tool = np.array([0, 0, 0.12])
        self.closed = self.holding = False
        return "Lift the block."

    def move(self, targets: Sequence[Setpoint]) -> None:
        (target,) = targets
        if target.closed != self.closed:
            between_fingers = np.abs(self.block - self.tool).max() < BLOCK_WIDTH / 2
            self.closed = target.closed
            self.holding = target.closed and bool(between_fingers)
        if self.holding:
            self.block = self.block + target.position - self.tool
        else:
            self.block[2] = BLOCK_WIDTH / 2  # it falls to the table
        self.tool = target.position

    def arm_states(self) -> list[ArmState]:
        closed_width = BLOCK_WIDTH if self.holding else 0
        width = closed_width if self.closed else OPEN_GRIPPER_WIDTH
        return [ArmState((*self.tool, *POINTING_DOWN), (), width, self.closed)]

    def picture(self, camera: str) -> NDArray[np.uint8]:
        image = Image.new("RGB", (PIXELS, PIXELS), "wheat")
        for point, radius, colour in ((self.block, 7, "red"), (self.tool, 3, "black")):
            x, y = self.project(camera, point)
            ImageDraw.Draw(image).circle((x * PIXELS, y * PIXELS), radius, colour)
        return np.asarray(image)

    def succeeded(self) -> bool:
        return bool(self.block[2] > SUCCESS_HEIGHT)

    # The rest is optional.

    def project(self, camera: str, point: NDArray[np.float64]) -> tuple[float, float]:
        """Return a point's place in the picture, from 0 to 1, for the recorder's arrows."""
        forward, left, up = point / VIEW_WIDTH
        row = 0.5 - forward if camera == "above" else 0.9 - up
        return 0.5 - left, row

    def refusal(self, arm: int, target: Setpoint) -> str | None:
        """Return why the arm cannot reach a target, or None if it can."""
        upright = np.allclose(np.abs(target.rotation.as_quat()), POINTING_DOWN)
        return None if upright else "this gripper cannot turn"

    def expert(self, step: StepSize, subtask: str) -> Action:
        """Return the next action of a scripted expert, for `collect` and `dagger`."""
        if self.holding:
            return (Unit.DONE if self.succeeded() else Unit.MV_UP,)
        if self.closed:  # the grasp missed
            return (Unit.RELEASE,)
        moves = units_toward(self.block - self.tool, least=0.6 * step.metres)
        return (moves[0] if moves else Unit.GRASP,)

    def snapshot(self) -> Any:
        """Return the whole state, so that `evolve` can try again from the middle of an episode."""
        return self.block, self.tool, self.closed, self.holding

    def restore(self, snapshot: Any) -> None:
        block, tool, self.closed, self.holding = snapshot
        self.block, self.tool = np.array(block), np.array(tool)  # JSON turned them into lists
