"""Policies that need no model."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation
from showharness.units import SHIFTS, Action, Unit, legal_after

NOISE_UNITS = (*SHIFTS, *SHIFTS, Unit.GRASP, Unit.RELEASE)
"""The slips that a learner makes: mostly a wrong move, sometimes the gripper."""


@dataclass(frozen=True)
class Expert:
    """The task's script, which reads one rig's simulator state.

    With `noise`, that share of steps executes a random unit and keeps the script's as the label,
    so that the data shows how to recover.
    """

    rig: Rig
    step_size: StepSize
    noise: float = 0

    def __post_init__(self) -> None:
        require_range("--noise", self.noise, 0, 0.5)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        if len(batch) != 1:
            raise ShowHarnessError("An expert drives its own rig alone. Run one session at a time.")
        label, dice = self.rig.expert(self.step_size, batch[0].subtask), _dice(batch[0], self.rig)
        if label[0] is Unit.DONE or dice.random() >= self.noise:
            return [Decision(label, "expert")]
        slip = tuple(NOISE_UNITS[dice.integers(len(NOISE_UNITS))] for _ in label)
        return [Decision(slip, "expert", label)]


@dataclass(frozen=True)
class Random:
    """Any legal unit, `DONE` too, with equal chance."""

    rig: Rig

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [Decision(self._action(observation)) for observation in batch]

    def _action(self, observation: Observation) -> Action:
        action: Action = ()
        dice = _dice(observation, self.rig)
        for _ in observation.arm_states:
            legal = legal_after(action)
            action += (legal[dice.integers(len(legal))],)
        return action


@dataclass(frozen=True)
class Replay:
    """Repeats an episode's actions without looking. If they end with no `DONE`, it holds still."""

    actions: Sequence[Action]
    scales: Sequence[float] = ()
    """Of each step, where some were fine or coarse."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [self._decision(observation) for observation in batch]

    def _decision(self, observation: Observation) -> Decision:
        if (step := len(observation.past)) >= len(self.actions):
            return Decision((Unit.STILL,) * len(observation.arm_states))
        return Decision(self.actions[step], scale=self.scales[step] if self.scales else 1)


def _dice(observation: Observation, rig: Rig) -> np.random.Generator:
    """Seeded by the moment itself, so that an episode repeats whatever ran before or beside it."""
    tenths_of_mm = [round(1e4 * x) for arm in observation.arm_states for x in arm.pose[:3]]
    place = zlib.crc32(repr(tenths_of_mm).encode())
    return np.random.default_rng([len(observation.past), place, rig.noise_seed])
