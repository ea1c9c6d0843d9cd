"""Watches an episode, for the report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from showharness.data.schema import Outcome, Step
from showharness.deploy.evaluation.causes import diagnose
from showharness.deploy.evaluation.report import Trial
from showharness.deploy.hosted.settings import Account
from showharness.deploy.policies.harnessed import Chain
from showharness.interpreters.rig import Rig
from showharness.types import ArmState, Result
from showharness.units import Action, Unit


@dataclass(frozen=True)
class Beat:
    """One step, as the player shows it."""

    action: Action
    result: Result
    probabilities: tuple[dict[Unit, float], ...]
    label: Action | None = None
    """What was recorded, where a model is scored against a dataset."""

    @classmethod
    def of(cls, step: Step, label: Action | None = None) -> Self:
        rounded = ({unit: round(p, 3) for unit, p in arm.items()} for arm in step.probabilities)
        return cls(step.action, step.move.result, tuple(rounded), label)


@dataclass(frozen=True)
class Played:
    trial: Trial
    beats: list[Beat]


class Witness:
    """A session's recorder. It is handed the rig only to score."""

    def __init__(self, rig: Rig, ended: Callable[["Witness"], None] | None = None) -> None:
        """`ended` is told of an episode that was not interrupted."""
        self._rig, self._ended, self._instruction = rig, ended, ""
        self._states: list[tuple[ArmState, ...]] = []
        self.beats: list[Beat] = []
        self.mistaken, self.spent = False, Account()
        self._outages: list[str] = []

    def attend(self, chain: Chain) -> None:
        self._instruction, self.spent = chain.session.task, chain.chat.account
        self._outages = chain.chat.outages

    @property
    def outage(self) -> str:
        """Why a hosted model's server halted the episode, if it did."""
        return self.spent.halt if self.spent.halt in self._outages else ""

    def add(self, step: Step) -> None:
        self._states.append(step.observation.arm_states)
        self.beats.append(Beat.of(step))
        self.mistaken |= self._rig.mistaken()

    def finish(self, outcome: Outcome) -> None:
        self._outcome, self._achieved = outcome, bool(self._rig.succeeded())
        if self._ended and outcome.end_reason != "interrupted":
            self._ended(self)

    def discard(self) -> None:
        """Nothing was written."""

    def account(self, seed: int, policy: str, task: str) -> Played:
        """Once the episode has finished."""
        success, end = self._outcome.success, self._outcome.end_reason
        cause = None if success else diagnose(self._states, end, self.mistaken, self._achieved)
        about = policy, task, self._rig.shift, self._instruction
        trial = Trial(seed, success, end, len(self.beats), cause, *about, **vars(self.spent))
        return Played(replace(trial, difficulty=self._rig.difficulty), self.beats)
