"""The JSON messages of `POST /decide`, and their conversion to observations and decisions.

A manifest describes the inputs that a tuned model was trained on. A unit is one discrete action of
one arm, such as `MV_UP`.
"""

from collections.abc import Sequence
from typing import Annotated, Generic, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field

from showharness.errors import ShowHarnessError
from showharness.text import MAX_TASK_LENGTH
from showharness.types import ArmState, Decision, Move, Observation, Picture
from showharness.units import Action, Unit, is_legal
from showharness.vlm.manifest import Manifest

T = TypeVar("T")

TOKEN_VARIABLE = "SHOWHARNESS_TOKEN"
"""The environment variable that holds the secret which a server shares with its clients."""
MAX_BATCH_SIZE = 16
"""The most observations in one request."""
MAX_BODY_BYTES = 32 * 2**20
"""The size of the largest request or reply."""
MAX_VALUES = 250_000
"""The most JSON values in a request. Parsed, a number takes many times the size of its text."""
MAX_COORDINATE_M = 100
"""No arm reaches this far, so a larger coordinate is a mistake, such as millimetres."""


def _check_pose(arm: ArmState) -> ArmState:
    if len(arm.pose) != 7 or any(abs(metres) > MAX_COORDINATE_M for metres in arm.pose[:3]):
        raise ValueError("a pose is x, y and z in metres, and a quaternion")
    return arm


TaskText = Annotated[str, Field(max_length=MAX_TASK_LENGTH)]
# `FailFast` stops at a list's first bad item, because each error that is collected takes memory.
ArmStates = Annotated[tuple[Annotated[ArmState, AfterValidator(_check_pose)], ...], FailFast()]


class _WireMessage(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )


class PromptObservation(_WireMessage):
    """An observation for a tuned model. It holds only what the prompt uses, to keep it small."""

    task: TaskText
    subtask: TaskText = ""
    pictures: Annotated[list[bytes], FailFast()]
    """The RGB bytes of each picture, padded to a square, in the order of the manifest's cameras."""
    arm_states: ArmStates
    past: Annotated[list[Action], FailFast()] = []
    """The recent actions that the prompt shows."""

    @classmethod
    def from_observation(cls, observation: Observation, manifest: Manifest) -> Self:
        """Take the parts of an observation that the adapter with this manifest uses."""
        return cls(
            task=observation.task,
            subtask=observation.subtask,
            pictures=[picture.tobytes() for picture in manifest.prompt.pictures(observation)],
            arm_states=observation.arm_states,
            past=[move.executed for move in manifest.prompt.shown_moves(observation.past)],
        )

    def to_observation(self, manifest: Manifest) -> Observation:
        """Return the observation, after checking its pictures and arms against the manifest."""
        cameras = manifest.prompt.cameras
        size = manifest.prompt.picture_size
        if [len(picture) for picture in self.pictures] != [3 * size**2] * len(cameras):
            raise ShowHarnessError(f"Send {size}x{size} RGB pictures of {', '.join(cameras)}.")
        arms = manifest.arms
        if len(self.arm_states) != arms or any(len(action) != arms for action in self.past):
            raise ShowHarnessError(f"Send states and past actions of {arms} arm(s).")
        images = {
            camera: _to_picture(rgb, size, size)
            for camera, rgb in zip(cameras, self.pictures, strict=True)
        }
        past = tuple(Move(action, manifest.step_m, manifest.step_rad, "ok") for action in self.past)
        return Observation(self.task, self.subtask, images, self.arm_states, past)


class RawImage(_WireMessage):
    """An uncompressed picture, with three bytes for each pixel."""

    height: int = Field(gt=0)
    width: int = Field(gt=0)
    rgb: bytes

    @classmethod
    def from_picture(cls, picture: Picture) -> Self:
        """Pack a picture for sending."""
        return cls(height=picture.shape[0], width=picture.shape[1], rgb=picture.tobytes())

    def to_picture(self) -> Picture:
        """Unpack the picture, and check that it has the stated size."""
        if len(self.rgb) != 3 * self.height * self.width:
            raise ShowHarnessError("Send height x width x 3 bytes of RGB.")
        return _to_picture(self.rgb, self.height, self.width)


class FullObservation(_WireMessage):
    """An observation for a policy with no manifest, which may use any part of it."""

    task: TaskText
    subtask: TaskText = ""
    images: dict[str, RawImage]
    arm_states: ArmStates
    past: Annotated[tuple[Move, ...], FailFast()] = ()

    @classmethod
    def from_observation(cls, observation: Observation) -> Self:
        """Pack an observation for sending."""
        images = {
            camera: RawImage.from_picture(picture) for camera, picture in observation.images.items()
        }
        return cls.model_validate(vars(observation) | {"images": images})

    def to_observation(self) -> Observation:
        """Unpack the observation."""
        images = {camera: image.to_picture() for camera, image in self.images.items()}
        return Observation(self.task, self.subtask, images, self.arm_states, self.past)


class DecideRequest(_WireMessage, Generic[T]):
    """The body of a request, with observations of one of the two kinds above."""

    policy: str
    """The identity that the server gave when the client checked the policy against its rig."""
    observations: list[T] = Field(min_length=1, max_length=MAX_BATCH_SIZE, fail_fast=True)


class DecisionMessage(_WireMessage):
    """The fields of a `Decision` that a server sends."""

    action: Action
    probabilities: tuple[dict[Unit, float], ...]
    scale: float = Field(default=1, gt=0, exclude_if=lambda scale: scale == 1)
    halt: str = Field(default="", exclude_if=lambda halt: not halt)

    def is_valid_for(self, arms: int, tuned: bool) -> bool:
        """Return whether it has a legal unit for each arm, and as many sets of probabilities.

        A policy that is not a tuned model may leave the probabilities out.
        """
        if not is_legal(self.action, arms):
            return False
        return len(self.probabilities) == arms or not (tuned or self.probabilities)


class DecideReply(_WireMessage):
    """The body of a reply."""

    decisions: list[DecisionMessage]
    timing: dict[str, float]
    """In milliseconds: `waiting_ms` in the queue of requests, and `deciding_ms` in the policy."""

    def to_decisions(self, batch: Sequence[Observation], tuned: bool) -> list[Decision]:
        """Return one decision for each observation in `batch`, or raise `ValueError`.

        Args:
            tuned: Whether the server has a tuned model. Such a model never scales a step or halts,
                so those fields are ignored.
        """
        if len(self.decisions) != len(batch) or not all(
            message.is_valid_for(len(observation.arm_states), tuned)
            for message, observation in zip(self.decisions, batch, strict=True)
        ):
            raise ValueError("it is not one legal unit for each arm")
        if tuned:
            return [
                Decision(message.action, probabilities=message.probabilities)
                for message in self.decisions
            ]
        return [Decision(**vars(message)) for message in self.decisions]


def _to_picture(rgb: bytes, height: int, width: int) -> Picture:
    # The `bytearray` is a copy, which makes the array writable.
    return np.frombuffer(bytearray(rgb), np.uint8).reshape(height, width, 3)
