"""The `visual_prompt` plugin, which draws a dot where the gripper should next make contact.

A hosted model chooses the point. It chooses again when the subtask changes, and when an arm picks
something up or releases it.
"""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from showharness.deploy.hosted.replies import ReplySchema
from showharness.deploy.plugins import PolicyContext, add_notes
from showharness.harness.hosted_model import HostedModelPlugin
from showharness.types import Observation

COORDINATE_RANGE = 1000
"""The model gives x and y from 0 to this number, for a picture of any size."""


# The point that the model chose in the picture.
class ContactPoint(ReplySchema, title="Point"):
    x: int = Field(ge=0, le=COORDINATE_RANGE)
    y: int = Field(ge=0, le=COORDINATE_RANGE)


class VisualPrompt(HostedModelPlugin):
    """Draws a dot on the picture, where a hosted model wants the gripper to make contact."""

    stack_position = 5
    changes_prompt = True
    camera: str = "scene"
    """The camera whose picture gets the dot.

    The camera must not move, because the dot stays at the same position in the picture.
    """
    _point: ContactPoint | None = None
    _stage_of_point: tuple[str, list[bool]] | None = None
    """The subtask, and whether each arm was holding something, when the point was chosen."""

    def prepare(self, context: PolicyContext) -> None:
        super().prepare(context)
        if self.camera not in context.setup.cameras:
            raise ValueError(f"the rig has {context.setup}. Set camera to one that does not move")

    def before(self, observation: Observation) -> Observation:
        stage = (observation.subtask, [arm.holding for arm in observation.arm_states])
        if self._point is None or stage != self._stage_of_point:
            self._point = self._ask_for_point(observation)
            self._stage_of_point = stage
        image = Image.fromarray(observation.images[self.camera])
        x = self._point.x * image.width / COORDINATE_RANGE
        y = self._point.y * image.height / COORDINATE_RANGE
        radius = image.height / 60
        ImageDraw.Draw(image).circle((x, y), radius, fill="magenta", outline="white")
        marked = replace(observation, images={**observation.images, self.camera: np.array(image)})
        return add_notes(marked, f"The magenta dot in {self.camera} is where to make contact next.")

    def _ask_for_point(self, observation: Observation) -> ContactPoint:
        prompt = (
            f"A robot's task: {observation.task}\n"
            f"Now: {observation.subtask or 'its next step'}\n"
            "Point at where the gripper, or what it holds, should next make contact. "
            f"x runs from 0 at the left to {COORDINATE_RANGE}, and y from 0 at the top."
        )
        pictures = {self.camera: observation.images[self.camera]}
        return self._episode.chat.ask_structured(self.model, prompt, pictures, ContactPoint)
