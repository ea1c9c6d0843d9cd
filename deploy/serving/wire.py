"""The JSON of `POST /decide`."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Generic, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from showharness.errors import ShowHarnessError
from showharness.text import MAX_TASK_LENGTH
from showharness.types import ArmState, Decision, Move, Observation, Picture
from showharness.units import Action, Unit, is_legal
from showharness.vlm.manifest import Manifest

T = TypeVar("T")
MAX_BATCH, MAX_BYTES = 16, 32 * 2**20
Text = Annotated[str, Field(max_length=MAX_TASK_LENGTH)]


def _placed(arm: ArmState) -> ArmState:
    if len(arm.pose) != 7 or any(abs(metres) > 100 for metres in arm.pose[:3]):
        raise ValueError("a pose is x, y and z in metres, and a quaternion")
    return arm


ArmStates = tuple[Annotated[ArmState, AfterValidator(_placed)], ...]


class _Message(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )


class Seen(_Message):
    """As much of an observation as reaches a tuned model."""

    task: Text
    subtask: Text = ""
    pictures: list[bytes]
    """Letterboxed RGB bytes, in the order of the manifest's cameras."""
    arm_states: ArmStates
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


class Image(_Message):
    height: int = Field(gt=0)
    width: int = Field(gt=0)
    rgb: bytes

    @classmethod
    def of(cls, picture: Picture) -> Self:
        return cls(height=picture.shape[0], width=picture.shape[1], rgb=picture.tobytes())

    def picture(self) -> Picture:
        if len(self.rgb) != 3 * self.height * self.width:
            raise ShowHarnessError("Send height x width x 3 bytes of RGB.")
        return np.frombuffer(bytearray(self.rgb), np.uint8).reshape(self.height, self.width, 3)


class WholeObservation(_Message):
    """For a policy with no manifest, which may look at anything."""

    task: Text
    subtask: Text = ""
    images: dict[str, Image]
    arm_states: ArmStates
    past: tuple[Move, ...] = ()

    @classmethod
    def of(cls, seen: Observation) -> Self:
        images = {name: Image.of(picture) for name, picture in seen.images.items()}
        return cls.model_validate(vars(seen) | {"images": images})

    def observation(self) -> Observation:
        images = {name: image.picture() for name, image in self.images.items()}
        return Observation(self.task, self.subtask, images, self.arm_states, self.past)


class Request(_Message, Generic[T]):
    policy: str
    """The identity that the server gave, when the client checked it against its rig."""
    observations: list[T] = Field(min_length=1, max_length=MAX_BATCH)


class Choice(_Message):
    action: Action
    probabilities: tuple[dict[Unit, float], ...]
    scale: float = Field(default=1, gt=0, exclude_if=lambda scale: scale == 1)
    halt: str = Field(default="", exclude_if=lambda halt: not halt)


class Reply(_Message):
    decisions: list[Choice]
    timing: dict[str, float]
    """In milliseconds: `waiting_ms` behind other requests, and `deciding_ms`."""

    def checked(self, batch: Sequence[Observation], tuned: bool) -> list[Decision]:
        """A `tuned` model gives probabilities, and keeps to the client's step size."""
        for choice, seen in zip_longest(self.decisions, batch):
            arms = len(seen.arm_states) if seen else 0
            counts = (arms,) if tuned else (0, arms)
            if not (
                choice and is_legal(choice.action, arms) and len(choice.probabilities) in counts
            ):
                raise ValueError("it is not one legal unit for each arm")
        if tuned:
            return [Decision(c.action, probabilities=c.probabilities) for c in self.decisions]
        return [Decision(**vars(choice)) for choice in self.decisions]
