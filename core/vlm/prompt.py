"""The one way from an observation to a model's pictures and text."""

import math
import re
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field, model_validator

from showharness.types import ArmState, Move, Observation, Picture
from showharness.units import Action, Unit

_MOVES = "forward back left right up down roll lean pitch tilt clockwise counter"
WORDS = dict(zip(Unit, [*_MOVES.split(), "grasp", "release", "still", "done"], strict=True))
"""A compact prompt's spellings, of one token each."""


def request_text(arms: int, history: int, conventions: bool) -> str:
    """The user's turn. What all samples share comes first, so that it is computed once."""
    role = "a robot arm" if arms == 1 else "two robot arms"
    each = "one unit" if arms == 1 else "a unit for the left arm, then one for the right"
    effects = "".join(f"{unit}: {unit.effect}\n" for unit in Unit)
    return (
        (f"You control {role}. Answer with {each}.\n{effects}" if conventions else "")
        + "Task: {task}{subtask}\n{pictures}{state}"
        + ("\nLast moves: {history}" if history else "")
    )


class PromptSpec(BaseModel):
    """Everything that reaches a tuned model. An adapter's manifest stores it whole."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    template: str
    """The literal prompt, chat markup included, up to where the answer begins."""
    picture: str
    """The markup of one picture, with a placeholder token for each of its features."""
    answer_lead: str
    answer_end: str
    cameras: tuple[str, ...] = Field(min_length=1)
    picture_size: int = Field(gt=0, le=1024)
    letterbox: Literal["centred-black-bicubic"] = "centred-black-bicubic"
    history: int = Field(ge=0)
    """How many past moves are shown, newest first."""
    subtask: str = " Now: {subtask}"
    arm_state: str = "Height {height} cm, {gripper}"
    gripper_words: tuple[str, str, str] = ("open", "closed", "holding")
    spellings: dict[Unit, str] = Field(default={u: u.value for u in Unit}, min_length=2)
    """The model chooses among these units alone."""
    only_shifts: bool = False
    """Whether the history leaves out all but `MV_` units."""

    @model_validator(mode="after")
    def _require_usable(self) -> Self:
        words = [word.strip() for word in self.spellings.values()]
        faults = {
            "the template lacks {task}": "{task}" not in self.template,
            "the template must have {pictures} once": self.template.count("{pictures}") != 1,
            "the template must have {history} if, and only if, history is above 0": (
                bool(self.history) != ("{history}" in self.template)
            ),
            "two units are spelt alike, or one is empty": len(set(words) - {""}) < len(words),
            "two gripper words are alike": len(set(self.gripper_words)) < 3,
            "a camera is named twice": len(set(self.cameras)) < len(self.cameras),
        }
        if found := [fault for fault, applies in faults.items() if applies]:
            raise ValueError(" and ".join(found))
        return self

    @property
    def has_position(self) -> bool:
        """Whether the tool point's x and y are shown beside its height."""
        return "{x}" in self.arm_state

    def with_position(self, compact: bool) -> Self:
        position = "{x} {y} " if compact else "At x {x} cm, y {y} cm. "
        return self.model_copy(update={"arm_state": position + self.arm_state})

    @property
    def has_height(self) -> bool:
        return "{height}" in self.arm_state and "{state}" in self.template

    def without_height(self) -> Self:
        """For data whose heights are not measured from the table."""
        arm_state = self.arm_state.replace("Height {height} cm,", "Gripper")
        return self.model_copy(update={"arm_state": arm_state.replace("{height} ", "")})

    def pictures(self, observation: Observation) -> list[Picture]:
        return [letterbox(observation.images[name], self.picture_size) for name in self.cameras]

    def fields(self, observation: Observation) -> dict[str, str]:
        """What fills the template's braces, but for the pictures."""
        recent = self.shown(observation.past)[::-1]
        subtask = fill(self.subtask, subtask=observation.subtask) if observation.subtask else ""
        return {
            "task": observation.task,
            "subtask": subtask,
            "state": "; ".join(map(self._describe, observation.arm_states)),
            "history": ", ".join(self.spell(move.executed) for move in recent) or "none",
        }

    def shown(self, past: Sequence[Move]) -> list[Move]:
        """The moves that reach the prompt, oldest first."""
        kept = [m for m in past if not self.only_shifts or any(u.shift for u in m.executed)]
        return kept[max(0, len(kept) - self.history) :]

    def spell(self, action: Action) -> str:
        return " ".join(self.spellings.get(unit, unit) for unit in action)

    def _describe(self, arm: ArmState) -> str:
        gripper = self.gripper_words[arm.gripper_closed + arm.holding]
        x, y, height = (str(round(100 * m)) if math.isfinite(m) else "?" for m in arm.pose[:3])
        return fill(self.arm_state, x=x, y=y, height=height, gripper=gripper)


def fill(template: str, **fields: str) -> str:
    """Replace `{name}`. Unlike `str.format`, it lets a downloaded template evaluate nothing."""
    return re.sub(r"\{(\w+)\}", lambda match: fields.get(match[1], match[0]), template)


def letterbox(picture: Picture, size: int) -> Picture:
    """Scale a picture to fit a square, centred on black."""
    if picture.shape[:2] == (size, size):
        return picture
    padded = ImageOps.pad(Image.fromarray(picture), (size, size), Image.Resampling.BICUBIC, "black")
    return np.array(padded)
