"""A dot on the contact point."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from showharness.deploy.hosted.replies import Form
from showharness.deploy.plugins import Fit, noted
from showharness.harness.hosted_model import HostedModelPlugin
from showharness.types import Observation

SCALE = 1000


class Point(Form):
    x: int = Field(ge=0, le=SCALE)
    y: int = Field(ge=0, le=SCALE)


class VisualPrompt(HostedModelPlugin):
    """A model points again whenever the subtask changes, or what is held."""

    stack_position = 5
    changes_prompt = True
    camera: str = "scene"
    _marked: tuple[object, Point] | None = None

    def prepare(self, fit: Fit) -> None:
        super().prepare(fit)
        if self.camera not in fit.setup.cameras:
            raise ValueError(f"the rig has {fit.setup}. Set camera to one that stands still")

    def before(self, seen: Observation) -> Observation:
        stage = seen.subtask, [arm.holding for arm in seen.arm_states]
        if not self._marked or self._marked[0] != stage:
            self._marked = stage, self._point(seen)
        image, point = Image.fromarray(seen.images[self.camera]), self._marked[1]
        centre = point.x * image.width / SCALE, point.y * image.height / SCALE
        ImageDraw.Draw(image).circle(centre, image.height / 60, "magenta", "white")
        marked = replace(seen, images={**seen.images, self.camera: np.array(image)})
        return noted(marked, f"The magenta dot in {self.camera} is where to make contact next.")

    def _point(self, seen: Observation) -> Point:
        text = (
            f"A robot's task: {seen.task}\nNow: {seen.subtask or 'its next step'}\nPoint at where "
            f"the gripper, or what it holds, should next make contact. x runs from 0 at the left "
            f"to {SCALE}, and y from 0 at the top."
        )
        picture = {self.camera: seen.images[self.camera]}
        return self._episode.chat.fill(self.model, text, picture, Point)
