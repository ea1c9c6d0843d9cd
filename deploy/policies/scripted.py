"""Policies that need no model: the expert, a random policy and a replay.

A unit is one discrete action of one arm, such as `MV_UP`.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation
from showharness.units import TRANSLATIONS, Action, Unit, legal_next_units

MAX_NOISE = 0.5
NOISE_UNITS = (*TRANSLATIONS, *TRANSLATIONS, Unit.GRASP, Unit.RELEASE)
"""The units that noise chooses from.

Moves appear twice, because most mistakes of a trained model are wrong moves.
"""


@dataclass(frozen=True)
class ExpertPolicy:
    """The task's scripted expert, which reads the simulator's state on one rig."""

    rig: Rig
    step_size: StepSize
    noise: float = 0
    """The fraction of steps that execute a random unit.

    The label is still the expert's unit, so the data shows how to recover.
    """

    def __post_init__(self) -> None:
        require_range("--noise", self.noise, 0, MAX_NOISE)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        if len(batch) != 1:
            raise ShowHarnessError("An expert drives its own rig alone. Run one session at a time.")
        (observation,) = batch
        label = self.rig.expert(self.step_size, observation.subtask)
        rng = _rng_for_step(observation, self.rig)
        if label[0] is Unit.DONE or rng.random() >= self.noise:
            return [Decision(label, "expert")]
        noisy_action = tuple(NOISE_UNITS[rng.integers(len(NOISE_UNITS))] for _ in label)
        return [Decision(noisy_action, "expert", label)]


@dataclass(frozen=True)
class RandomPolicy:
    """Chooses among the legal units, including `DONE`, with equal probability."""

    rig: Rig

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [Decision(self._draw_action(observation)) for observation in batch]

    def _draw_action(self, observation: Observation) -> Action:
        action: Action = ()
        rng = _rng_for_step(observation, self.rig)
        for _ in observation.arm_states:
            legal_units = legal_next_units(action)
            action += (legal_units[rng.integers(len(legal_units))],)
        return action


@dataclass(frozen=True)
class ReplayPolicy:
    """Repeats an episode's actions without using the pictures, and then keeps the arms still."""

    actions: Sequence[Action]
    scales: Sequence[float] = ()
    """The factor on the step size for each action. If it is empty, every factor is 1."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [self._decide_one(observation) for observation in batch]

    def _decide_one(self, observation: Observation) -> Decision:
        step = len(observation.past)
        if step >= len(self.actions):
            return Decision((Unit.STILL,) * len(observation.arm_states))
        return Decision(self.actions[step], scale=self.scales[step] if self.scales else 1)


def _rng_for_step(observation: Observation, rig: Rig) -> np.random.Generator:
    """Return a generator seeded by the step number, the arms' positions and the rig's seed.

    No state is kept between steps, so an episode repeats exactly, whatever ran before or beside it.
    """
    tenths_of_mm = [round(1e4 * x) for arm in observation.arm_states for x in arm.pose[:3]]
    position_hash = zlib.crc32(repr(tenths_of_mm).encode())
    return np.random.default_rng([len(observation.past), position_hash, rig.noise_seed])
