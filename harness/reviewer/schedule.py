"""Decides when a review is due.

Most reasons for a review are checked only after each *chunk*, which is a fixed number of steps. A
*stage* is a named part of the task, such as "reach". A *situation* is an observation, described by
the feature vector that `memory` computes.
"""

import math
import random
from dataclasses import dataclass

from pydantic import Field

from showharness.deploy.plugins import Plugin, last_step_failed
from showharness.harness.reviewer.memory import (
    Features,
    StageRecord,
    TaskExperience,
    nearest_distance,
)
from showharness.types import Observation

MIN_STREAK = 2
"""A stage with fewer successes in a row than this is reviewed after every chunk."""
SUCCESSES_PER_CHUNK = 4
"""A stage needs this many successful reviews for each chunk of the interval between reviews."""
EXPECTED_ERRORS_PER_INTERVAL = 3
"""The interval between reviews, in chunks, is this number divided by the stage's error rate.

The number is above 1 because errors cause extra reviews, so the error rate among the reviewed
chunks is higher than the true error rate.
"""
STAGE_CHANGE_RATIO = 0.5
"""Decides when the stage has changed.

It has changed if the distance to another stage's examples is less than this fraction of the
distance to the present stage's examples.
"""


class ReviewSchedule(Plugin):
    """The reviewer's settings for when to review. Distances are between feature vectors."""

    chunk: int = Field(default=2, ge=1, le=50)
    """The number of steps in a chunk."""
    step_limit: int = Field(default=24, ge=1, le=1000)
    """The most steps without a review, however well the policy has done."""
    audit: float = Field(default=0.03, ge=0, le=1)
    """The probability of a review after a chunk, when there is no other reason for a review."""
    unknown: float = Field(default=0.12, gt=0)
    """A situation that is farther than this from every stored success is reviewed."""
    near_error: float = Field(default=0.015, ge=0)
    """A situation that is nearer than this to a stored error is reviewed."""
    every: int | None = Field(default=None, ge=1, le=1000)
    """A fixed number of steps between reviews.

    If it is set, it replaces all other settings here. The end of the episode is still reviewed.
    """


@dataclass(frozen=True)
class ChunkEnd:
    """The situation at the end of a chunk."""

    audit_seed: str
    """The seed for the random review, so that an episode can be repeated exactly."""
    features: Features
    stage: str
    """The stage that the last review named."""
    unreviewed_steps: int

    def review_reason(self, schedule: ReviewSchedule, experience: TaskExperience) -> str:
        """Return the first reason for a review, in the words that the reviewer is shown, or ""."""
        distances = {
            name: nearest_distance(self.features, stage.examples)
            for name, stage in experience.stages.items()
        }
        nearest = min(distances.values(), default=math.inf)
        if nearest > schedule.unknown:
            return "an unknown context"
        if nearest_distance(self.features, experience.errors) < schedule.near_error:
            return "a remembered error"
        if nearest < STAGE_CHANGE_RATIO * distances.get(self.stage, math.inf):
            return "a change of stage"
        if self.unreviewed_steps + schedule.chunk > schedule.step_limit:
            return "the step limit"
        interval_chunks = review_interval(experience.stages.get(self.stage))
        if self.unreviewed_steps >= schedule.chunk * interval_chunks:
            return "the interval"
        if random.Random(self.audit_seed).random() < schedule.audit:
            return "a random audit"
        return ""


def review_interval(stage: StageRecord | None) -> int:
    """Return the number of chunks between reviews. It grows as the policy succeeds in the stage."""
    if not stage or stage.streak < MIN_STREAK:
        return 1
    limit_by_count = stage.successes // SUCCESSES_PER_CHUNK
    limit_by_error_rate = math.floor(EXPECTED_ERRORS_PER_INTERVAL / (1 - stage.score))
    return max(1, min(limit_by_count, limit_by_error_rate))


def nearest_stage(features: Features, experience: TaskExperience) -> str:
    """Return the name of the stage that has the nearest example, or "" if there is no stage."""
    stages = experience.stages
    return min(
        stages, key=lambda name: nearest_distance(features, stages[name].examples), default=""
    )


def has_alert(observation: Observation) -> bool:
    """Return True if a gripper has closed on nothing, or if the last step failed."""
    return any(arm.grip == "empty" for arm in observation.arm_states) or last_step_failed(
        observation
    )
