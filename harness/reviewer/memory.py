"""The reviewer's memory: the results of past reviews, in a JSON file that is kept between episodes.

A *stage* is a named part of a task, such as "reach".
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

import numpy as np
from filelock import FileLock
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from showharness.deploy.intervals import wilson_interval
from showharness.files import read_json, write_text_atomically
from showharness.types import Observation

Features = list[float]
"""A short vector that describes an observation. Similar situations have nearby vectors."""
MAX_EXAMPLES = 128
"""The most feature vectors that are kept for a stage, and for the errors."""
MAX_STAGES = 32
"""The most stages that are kept for a task. The stage that was reviewed longest ago is dropped."""
THUMBNAIL_SIZE = (4, 4)
"""Each picture is reduced to this many pixels."""
JOINT_SCALE_RAD = 4
"""Joint angles are divided by this.

A change of this size in every joint angle then gives the same distance as a change of all pictures
from black to white.
"""
GRIPPER_SCALE_M = 0.08
"""A gripper's width is divided by this, so that the result is between about 0 and 1."""


def compute_features(observation: Observation) -> Features:
    """Return a vector made of thumbnails, joint angles and gripper states."""
    arms = observation.arm_states
    thumbnails = [
        np.asarray(Image.fromarray(picture).resize(THUMBNAIL_SIZE, Image.Resampling.BOX))
        for picture in observation.images.values()
    ]
    pixels = np.ravel(thumbnails) / 255
    joints = np.array([joint for arm in arms for joint in arm.joints]) / JOINT_SCALE_RAD
    grippers = np.ravel([(arm.gripper_width / GRIPPER_SCALE_M, arm.gripper_closed) for arm in arms])

    features = []
    for group in (pixels, joints, grippers):
        # This gives each group the same weight in a distance, however many numbers it has.
        features += [round(float(value / np.sqrt(len(group))), 4) for value in group]
    return features


def nearest_distance(features: Features, examples: list[Features]) -> float:
    """Return the Euclidean distance to the nearest example of the same length, or infinity."""
    comparable = [example for example in examples if len(example) == len(features)]
    if not comparable:
        return np.inf
    return float(np.linalg.norm(np.subtract(comparable, features), axis=1).min())


class _MemoryModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class StageRecord(_MemoryModel):
    """The results of the reviews in one stage of a task."""

    examples: list[Features] = []
    """The latest situations in which a review found no error."""
    successes: int = Field(default=0, ge=0)
    failures: int = Field(default=0, ge=0)
    streak: int = Field(default=0, ge=0)
    """The number of successes since the last failure."""

    @property
    def score(self) -> float:
        """A cautious estimate of the success rate: the low end of its 95% Wilson interval."""
        reviews = self.successes + self.failures
        return wilson_interval(self.successes, reviews)[0] if reviews else 0


class TaskExperience(_MemoryModel):
    """The results of the reviews of one policy, at one task, on one set-up."""

    stages: dict[str, StageRecord] = {}
    """The record of each stage by its name, with the most recently reviewed stage last."""
    errors: list[Features] = []
    """The latest situations in which a review found an error."""

    def add_review(self, stage_name: str, features: Features, ok: bool) -> None:
        """Count one review, and keep its situation as an example of a success or of an error."""
        stage = self.stages.pop(stage_name, StageRecord())
        self.stages[stage_name] = stage  # inserting it again moves it to the end
        self.stages = dict(list(self.stages.items())[-MAX_STAGES:])
        if ok:
            stage.successes += 1
            stage.streak += 1
            stage.examples = _with_example(stage.examples, features)
        else:
            stage.failures += 1
            stage.streak = 0
            self.errors = _with_example(self.errors, features)


class ReviewerMemory(_MemoryModel):
    """The contents of the memory file."""

    version: Literal[1] = 1
    kinds: dict[str, TaskExperience] = {}
    """One entry for each combination of policy, task and set-up.

    The key is `EpisodeContext.kind`. Good results in one combination therefore never reduce the
    reviews in another.
    """

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, or return an empty memory if the file does not exist."""
        if not path.exists():
            return cls()
        return read_json(TypeAdapter(cls), path, "Delete it to start with an empty memory")


@contextmanager
def update_experience(path: Path, kind: str) -> Iterator[TaskExperience]:
    """Yield one entry of the memory file, and write the file back after the block.

    The file is locked during the block, because several runs may share it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        memory = ReviewerMemory.read(path)
        yield memory.kinds.setdefault(kind, TaskExperience())
        write_text_atomically(path, memory.model_dump_json())


def _with_example(examples: list[Features], new: Features) -> list[Features]:
    """Return the latest examples with `new` at the end, and without an earlier copy of it."""
    others = [example for example in examples if example != new]
    return [*others, new][-MAX_EXAMPLES:]
