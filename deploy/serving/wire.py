"""The JSON of `POST /decide`."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from showharness.errors import ShowHarnessError
from showharness.text import MAX_TASK_LENGTH
from showharness.types import ArmState, Decision, Move, Observation
from showharness.units import Action, Unit, is_legal
from showharness.vlm.manifest import Manifest

MAX_BATCH, MAX_BYTES = 16, 32 * 2**20
Text = Annotated[str, Field(max_length=MAX_TASK_LENGTH)]


def _placed(arm: ArmState) -> ArmState:
    if len(arm.pose) != 7 or abs(arm.pose[2]) > 100:
        raise ValueError("a pose is x, y and z in metres, and a quaternion")
    return arm


class _Message(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )


class Seen(_Message):
    """As much of an observation as reaches the model."""

    task: Text
    subtask: Text = ""
    pictures: list[bytes]
    """Letterboxed RGB bytes, in the order of the manifest's cameras."""
    arm_states: tuple[Annotated[ArmState, AfterValidator(_placed)], ...]
    past: list[Action] = []

    @classmethod
    def of(cls, seen: Observation, manifest: Manifest) -> Self:
        return cls(
            task=seen.task,
            subtask=seen.subtask,
            pictures=[picture.tobytes() for picture in manifest.prompt.pictures(seen)],
            arm_states=seen.arm_states,
            past=[move.executed for move in manifest.prompt.shown(seen.past)],
        )

    def observation(self, manifest: Manifest) -> Observation:
        cameras, size = manifest.prompt.cameras, manifest.prompt.picture_size
        if [len(picture) for picture in self.pictures] != [3 * size**2] * len(cameras):
            raise ShowHarnessError(f"Send {size}x{size} RGB pictures of {', '.join(cameras)}.")
        if {len(self.arm_states), *map(len, self.past)} != {manifest.arms}:
            raise ShowHarnessError(f"Send states and past actions of {manifest.arms} arm(s).")
        pixels = (np.frombuffer(bytearray(picture), np.uint8) for picture in self.pictures)
        images = {name: p.reshape(size, size, 3) for name, p in zip(cameras, pixels, strict=True)}
        past = tuple(Move(action, manifest.step_m, manifest.step_rad, "ok") for action in self.past)
        return Observation(self.task, self.subtask, images, self.arm_states, past)


class Request(_Message):
    policy: str
    """The `identity` of the manifest that the client checked against its rig."""
    observations: list[Seen] = Field(min_length=1, max_length=MAX_BATCH)


class Choice(_Message):
    action: Action
    probabilities: tuple[dict[Unit, float], ...]


class Reply(_Message):
    decisions: list[Choice]
    timing: dict[str, float]
    """In milliseconds: `waiting_ms` behind other requests, and `deciding_ms`."""

    def checked(self, batch: Sequence[Observation]) -> list[Decision]:
        if len(self.decisions) != len(batch) or not all(
            is_legal(choice.action, arms := len(seen.arm_states))
            and len(choice.probabilities) == arms
            for choice, seen in zip(self.decisions, batch, strict=True)
        ):
            raise ValueError("it is not one legal unit for each arm")
        return [Decision(c.action, probabilities=c.probabilities) for c in self.decisions]


def identity(manifest: Manifest) -> str:
    return hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()[:16]
