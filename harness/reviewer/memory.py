"""What the reviewer has seen and said, by stage. It is a JSON file, kept across episodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

import numpy as np
from filelock import FileLock
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from showharness.deploy.intervals import wilson_interval
from showharness.files import read_file, write_file
from showharness.types import Observation

Features = list[float]
EXAMPLES, MAX_STAGES = 128, 32
THUMBNAIL = 4, 4
JOINT_RADIANS, GRIPPER_M = 4, 0.08
"""This much, in all joints or in a gripper's width, counts as much as black against white."""


def features(seen: Observation) -> Features:
    """Scaled so that their distance adds up pictures, joints and grippers, whatever their count."""
    small = [
        Image.fromarray(p).resize(THUMBNAIL, Image.Resampling.BOX) for p in seen.images.values()
    ]
    groups = (
        np.ravel([np.asarray(picture) for picture in small]) / 255,
        np.array([joint for arm in seen.arm_states for joint in arm.joints]) / JOINT_RADIANS,
        np.ravel([(arm.gripper_width / GRIPPER_M, arm.gripper_closed) for arm in seen.arm_states]),
    )
    return [round(float(x / np.sqrt(len(group))), 4) for group in groups for x in group]


def gap(now: Features, examples: list[Features]) -> float:
    alike = [example for example in examples if len(example) == len(now)]
    return float(np.linalg.norm(np.subtract(alike, now), axis=1).min()) if alike else np.inf


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Stage(_Stored):
    examples: list[Features] = []
    successes: int = Field(default=0, ge=0)
    failures: int = Field(default=0, ge=0)
    streak: int = Field(default=0, ge=0)
    """Successes since the last failure."""

    @property
    def score(self) -> float:
        """The success rate that the evidence supports: the low end of its 95% interval."""
        reviews = self.successes + self.failures
        return wilson_interval(self.successes, reviews)[0] if reviews else 0


class Experience(_Stored):
    stages: dict[str, Stage] = {}
    errors: list[Features] = []

    def learn(self, name: str, now: Features, ok: bool) -> None:
        stage = self.stages[name] = self.stages.pop(name, Stage())
        self.stages = dict(list(self.stages.items())[-MAX_STAGES:])
        if ok:
            stage.successes, stage.streak = stage.successes + 1, stage.streak + 1
            stage.examples = _latest(stage.examples, now)
        else:
            stage.failures, stage.streak = stage.failures + 1, 0
            self.errors = _latest(self.errors, now)


class Memory(_Stored):
    version: Literal[1] = 1
    kinds: dict[str, Experience] = {}
    """Trust that one policy earned at one task is not lent to another."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        return read_file(TypeAdapter(cls), path, "Delete it to start the reviewer's memory afresh")


@contextmanager
def revising(path: Path, kind: str) -> Iterator[Experience]:
    """Several runs may share the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        memory = Memory.read(path)
        yield memory.kinds.setdefault(kind, Experience())
        write_file(path, memory.model_dump_json())


def _latest(examples: list[Features], new: Features) -> list[Features]:
    return [*(example for example in examples if example != new), new][-EXAMPLES:]
