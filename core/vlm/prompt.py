"""Turns an observation into the text and the pictures that a tuned model sees.

Training and deployment both use this code, so the model gets the same input in both.

A *unit* is one action of one arm, such as `MV_LEFT`. The *tool point* is the point between the
fingertips.
"""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field, model_validator

from showharness.types import ArmState, Move, Observation, Picture
from showharness.units import Action, Unit

COMPACT_SPELLINGS = {
    Unit.MV_FWD: "forward",
    Unit.MV_BACK: "back",
    Unit.MV_LEFT: "left",
    Unit.MV_RIGHT: "right",
    Unit.MV_UP: "up",
    Unit.MV_DOWN: "down",
    Unit.RT_ROLL_LEFT: "roll",
    Unit.RT_ROLL_RIGHT: "lean",
    Unit.RT_PITCH_FWD: "pitch",
    Unit.RT_PITCH_BACK: "tilt",
    Unit.RT_YAW_CW: "clockwise",
    Unit.RT_YAW_CCW: "counter",
    Unit.GRASP: "grasp",
    Unit.RELEASE: "release",
    Unit.STILL: "still",
    Unit.DONE: "done",
}
"""How a compact prompt spells the units. Each word is a single token."""
MAX_TEMPLATE_LENGTH = 20_000
ShortText = Annotated[str, Field(max_length=200)]


def request_text(arms: int, history: int, conventions: bool) -> str:
    """Return the template of the user's message in the chat.

    The text that all samples share comes first, so that the model computes it only once.

    Args:
        arms: The number of arms.
        history: How many past moves are shown.
        conventions: Whether to begin by explaining what each unit does.
    """
    text = ""
    if conventions:
        robot = "a robot arm" if arms == 1 else "two robot arms"
        answer = "one unit" if arms == 1 else "a unit for the left arm, then one for the right"
        text += f"You control {robot}. Answer with {answer}.\n"
        text += "".join(f"{unit}: {unit.effect}\n" for unit in Unit)
    text += "Task: {task}{subtask}\n{pictures}{state}"
    if history:
        text += "\nLast moves: {history}"
    return text


class PromptSpec(BaseModel):
    """The complete format of a tuned model's prompt and answer. The manifest stores it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    template: str = Field(max_length=MAX_TEMPLATE_LENGTH)
    """The literal prompt, chat markup included, up to where the answer begins."""
    picture: str = Field(max_length=MAX_TEMPLATE_LENGTH)
    """The markup of one picture, with a placeholder token for each of its features."""
    answer_lead: ShortText
    """The text between the prompt and the first unit of the answer."""
    answer_end: ShortText
    """The text that ends the answer."""
    cameras: tuple[str, ...] = Field(min_length=1, max_length=32)
    """The cameras whose pictures are shown, in order."""
    picture_size: int = Field(gt=0, le=1024)
    """The side of each square picture, in pixels."""
    letterbox: Literal["centred-black-bicubic"] = "centred-black-bicubic"
    """How a picture is fitted into the square."""
    history: int = Field(ge=0)
    """How many past moves are shown, newest first."""
    subtask: ShortText = " Now: {subtask}"
    """The template for a subtask. It is left out when there is no subtask."""
    arm_state: ShortText = "Height {height} cm, {gripper}"
    """The template for one arm. It may have {gripper}, and {x}, {y} and {height} in centimetres."""
    gripper_words: tuple[ShortText, ShortText, ShortText] = ("open", "closed", "holding")
    """The words for a gripper that is open, closed on nothing, and closed on an object."""
    spellings: dict[Unit, ShortText] = Field(default={u: u.value for u in Unit}, min_length=2)
    """How each unit is written. The model can choose only the units that are listed."""
    only_shifts: bool = False
    """If True, the history shows only the moves that have a translation (an `MV_` unit)."""

    @model_validator(mode="after")
    def _require_usable(self) -> Self:
        words = [word.strip() for word in self.spellings.values()]
        problems = []
        if "{task}" not in self.template:
            problems.append("the template lacks {task}")
        if self.template.count("{pictures}") != 1:
            problems.append("the template must have {pictures} once")
        if bool(self.history) != ("{history}" in self.template):
            problems.append("the template must have {history} if, and only if, history is above 0")
        if "" in words or len(set(words)) < len(words):
            problems.append("two units are spelt alike, or one is empty")
        if len(set(self.gripper_words)) < len(self.gripper_words):
            problems.append("two gripper words are alike")
        if len(set(self.cameras)) < len(self.cameras):
            problems.append("a camera is named twice")
        if problems:
            raise ValueError(" and ".join(problems))
        return self

    @property
    def has_position(self) -> bool:
        """Whether the tool point's x and y are shown beside its height."""
        return "{x}" in self.arm_state

    def with_position(self, compact: bool) -> Self:
        """Return a copy that also shows the tool point's x and y."""
        position = "{x} {y} " if compact else "At x {x} cm, y {y} cm. "
        return self.model_copy(update={"arm_state": position + self.arm_state})

    @property
    def has_height(self) -> bool:
        """Whether the tool point's height is shown."""
        return "{height}" in self.arm_state and "{state}" in self.template

    def without_height(self) -> Self:
        """Return a copy that shows no height, for data whose z is not measured from the table."""
        # The first replacement is for the chat prompt, and the second for the compact prompt.
        arm_state = self.arm_state.replace("Height {height} cm,", "Gripper")
        return self.model_copy(update={"arm_state": arm_state.replace("{height} ", "")})

    def pictures(self, observation: Observation) -> list[Picture]:
        """Return the pictures that the model sees: one square for each of `cameras`."""
        return [letterbox(observation.images[name], self.picture_size) for name in self.cameras]

    def fields(self, observation: Observation) -> dict[str, str]:
        """Return the text for each {field} of the template, except {pictures}."""
        newest_first = self.shown_moves(observation.past)[::-1]
        subtask = (
            fill_template(self.subtask, subtask=observation.subtask) if observation.subtask else ""
        )
        return {
            "task": observation.task,
            "subtask": subtask,
            "state": "; ".join(map(self._describe_arm, observation.arm_states)),
            "history": ", ".join(self.spell(move.executed) for move in newest_first) or "none",
        }

    def readable(self, observation: Observation) -> str:
        """Return the prompt for a person to read, with each picture's name in its place."""
        names = "".join(f"[{camera} picture]" for camera in self.cameras)
        return fill_template(self.template, pictures=names, **self.fields(observation))

    def shown_moves(self, past: Sequence[Move]) -> list[Move]:
        """Return the past moves that the prompt shows, oldest first."""
        moves = list(past)
        if self.only_shifts:
            moves = [move for move in moves if any(unit.translation for unit in move.executed)]
        return moves[-self.history :] if self.history else []

    def spell(self, action: Action) -> str:
        """Return an action as the prompt writes it."""
        return " ".join(self.spellings.get(unit, unit) for unit in action)

    def _describe_arm(self, arm: ArmState) -> str:
        open_word, closed_word, holding_word = self.gripper_words
        if arm.holding:
            gripper = holding_word
        elif arm.gripper_closed:
            gripper = closed_word
        else:
            gripper = open_word
        x, y, height = map(_format_centimetres, arm.pose[:3])
        return fill_template(self.arm_state, x=x, y=y, height=height, gripper=gripper)


def _format_centimetres(metres: float) -> str:
    return str(round(100 * metres)) if math.isfinite(metres) else "?"


def fill_template(template: str, **fields: str) -> str:
    """Replace each `{name}` in a template by its field. Unknown names are left as they are.

    `str.format` is not used, because it would let a downloaded template read objects' attributes.
    """
    return re.sub(r"\{(\w+)\}", lambda match: fields.get(match[1], match[0]), template)


def letterbox(picture: Picture, size: int) -> Picture:
    """Scale a picture to fit a square, centred on black."""
    if picture.shape[:2] == (size, size):
        return picture
    padded = ImageOps.pad(Image.fromarray(picture), (size, size), Image.Resampling.BICUBIC, "black")
    return np.array(padded)
