"""Records what a report needs to know about one episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from showharness.data.schema import EpisodeOutcome, Step
from showharness.deploy.evaluation.causes import diagnose
from showharness.deploy.evaluation.report import TrialResult
from showharness.deploy.hosted.settings import EpisodeUsage
from showharness.deploy.policies.harnessed import HarnessedPolicy
from showharness.deploy.session import Session
from showharness.interpreters.rig import Rig
from showharness.types import ArmState, MoveResult
from showharness.units import Action, Unit


@dataclass(frozen=True)
class StepTrace:
    """One step, as the report's player shows it."""

    action: Action
    result: MoveResult
    probabilities: tuple[dict[Unit, float], ...]
    """For each arm, the probability that the policy gave to each unit."""
    label: Action | None = None
    """The recorded action, when a model is scored against a dataset."""

    @classmethod
    def from_step(cls, step: Step, label: Action | None = None) -> Self:
        """Return a step's trace, with the probabilities rounded to keep the files small."""
        probabilities = []
        for arm_probabilities in step.probabilities:
            probabilities.append({unit: round(p, 3) for unit, p in arm_probabilities.items()})
        return cls(step.action, step.move.result, tuple(probabilities), label)


@dataclass(frozen=True)
class TrialRecord:
    """A finished trial, as it is stored in its JSON file."""

    trial: TrialResult
    beats: list[StepTrace]
    """The trial's steps. `beats` is the key under which the JSON file stores them."""


class TrialRecorder:
    """A session's recorder that collects a trial's steps and finds the cause of its failure."""

    def __init__(
        self, rig: Rig, on_finish: Callable[["TrialRecorder"], None] | None = None
    ) -> None:
        """Start with no steps.

        Args:
            rig: The session's rig, which is used only to score the episode.
            on_finish: Called with this recorder when the episode ends, unless it was interrupted.
        """
        self.steps: list[StepTrace] = []
        self.took_wrong_object = False
        self._rig = rig
        self._on_finish = on_finish
        self._instruction = ""
        self._arm_states: list[tuple[ArmState, ...]] = []
        self._usage = EpisodeUsage()
        self._outages: list[str] = []

    def attach(self, policy: HarnessedPolicy, session: Session) -> None:
        """Remember the instruction, and start to track the episode's requests to hosted models."""
        self._instruction = session.task
        # These are references and not copies: they are updated while the episode runs.
        self._usage = policy.usage_of(session)
        self._outages = policy.outages_of(session)

    @property
    def outage(self) -> str:
        """The outage of a hosted model's server that halted the episode, or "" if none did."""
        return self._usage.halt if self._usage.halt in self._outages else ""

    def add(self, step: Step) -> None:
        self._arm_states.append(step.observation.arm_states)
        self.steps.append(StepTrace.from_step(step))
        self.took_wrong_object |= self._rig.is_on_wrong_object()

    def finish(self, outcome: EpisodeOutcome) -> None:
        self._outcome = outcome
        self._goal_reached = bool(self._rig.succeeded())
        if self._on_finish and outcome.end_reason != "interrupted":
            self._on_finish(self)

    def discard(self) -> None:
        """Do nothing, because this recorder writes no file."""

    def make_record(self, seed: int, policy: str, task: str) -> TrialRecord:
        """Return the trial's record. The episode must have finished."""
        outcome = self._outcome
        cause = None
        if not outcome.success:
            cause = diagnose(
                self._arm_states, outcome.end_reason, self.took_wrong_object, self._goal_reached
            )
        trial = TrialResult(
            seed=seed,
            success=outcome.success,
            end_reason=outcome.end_reason,
            steps=len(self.steps),
            cause=cause,
            policy=policy,
            task=task,
            shift=self._rig.shift,
            instruction=self._instruction,
            difficulty=self._rig.difficulty,
            **vars(self._usage),
        )
        return TrialRecord(trial, self.steps)
