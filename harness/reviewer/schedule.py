"""When a review is due."""

import math
import random
from dataclasses import dataclass

from pydantic import Field

from showharness.deploy.places import grip
from showharness.deploy.plugins import Plugin, stumbled
from showharness.harness.reviewer.memory import Experience, Features, Stage, gap
from showharness.types import Observation

STREAK = 2
"""With fewer successes running, a stage is reviewed at every chunk."""
EVIDENCE = 4
"""Each chunk of an interval needs this many reviewed successes."""
RISK = 3
"""Errors force reviews, so those that were reviewed overstate how often a chunk fails."""
CLEARLY = 0.5
"""Another stage is recognised at this share of the distance to the present one."""


class Schedule(Plugin):
    chunk: int = Field(default=2, ge=1, le=50)
    step_limit: int = Field(default=24, ge=1, le=1000)
    audit: float = Field(default=0.03, ge=0, le=1)
    unknown: float = Field(default=0.12, gt=0)
    near_error: float = Field(default=0.015, ge=0)
    every: int | None = Field(default=None, ge=1, le=1000)


@dataclass(frozen=True)
class Moment:
    """The end of a chunk."""

    seed: str
    now: Features
    stage: str
    """As the reviewer last named it."""
    unreviewed: int
    """Steps."""

    def due(self, by: Schedule, past: Experience) -> str:
        """The first reason for a review, or none."""
        gaps = {name: gap(self.now, stage.examples) for name, stage in past.stages.items()}
        nearest = min(gaps.values(), default=math.inf)
        reasons = {
            "an unknown context": nearest > by.unknown,
            "a remembered error": gap(self.now, past.errors) < by.near_error,
            "a change of stage": nearest < CLEARLY * gaps.get(self.stage, math.inf),
            "the step limit": self.unreviewed + by.chunk > by.step_limit,
            "the interval": self.unreviewed >= by.chunk * interval(past.stages.get(self.stage)),
            "a random audit": random.Random(self.seed).random() < by.audit,
        }
        return next((why for why, holds in reasons.items() if holds), "")


def interval(stage: Stage | None) -> int:
    """In chunks."""
    if not stage or stage.streak < STREAK:
        return 1
    return max(1, min(stage.successes // EVIDENCE, math.floor(RISK / (1 - stage.score))))


def recognised(now: Features, past: Experience) -> str:
    """The stage with the nearest example."""
    return min(past.stages, key=lambda name: gap(now, past.stages[name].examples), default="")


def alert(seen: Observation) -> bool:
    """What the arms can tell is wrong, without a model."""
    return "empty" in map(grip, seen.arm_states) or stumbled(seen)
