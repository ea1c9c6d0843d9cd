"""Records what a report needs to know about one episode."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from showharness.data.schema import EpisodeOutcome, Step
from showharness.data.video import VideoRecorder
from showharness.deploy.evaluation.causes import diagnose
from showharness.deploy.evaluation.model_video import ModelVideo, takes_prepared_pictures
from showharness.deploy.evaluation.replay_commands import RunFlags
from showharness.deploy.evaluation.report import TrialResult
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policies.harnessed import HarnessedPolicy
from showharness.deploy.session import Session
from showharness.deploy.step_tracer import StepTracer
from showharness.deploy.traces import DecisionTrace, StepTrace
from showharness.types import ArmState


@dataclass(frozen=True)
class TrialFiles:
    """Where a trial is stored."""

    record: Path
    video: Path
    model_video: Path
    """The pictures that the model was given. Only the trials of a model have this file."""


@dataclass(frozen=True)
class TrialRecord:
    """A finished trial, as it is stored in its JSON file."""

    trial: TrialResult
    beats: list[StepTrace]
    """The trial's steps. `beats` is the key under which the JSON file stores them."""
    halting_decision: DecisionTrace | None = None
    """The decision that halted the episode, if one did. It made no step."""
    run_flags: RunFlags | None = None
    """The flags that repeat a simulated trial."""


class TrialRecorder:
    """Collects a session's steps, writes its videos, and finds the cause of its failure.

    Args:
        policy: What `loaded.driving` returned for the session.
        files: Where to write the videos. With None, there are none.
        on_finish: Called with this recorder when the episode ends, unless it was interrupted. The
            videos are complete by then.
    """

    def __init__(
        self,
        session: Session,
        loaded: LoadedPolicy,
        policy: HarnessedPolicy,
        files: TrialFiles | None = None,
        on_finish: Callable[["TrialRecorder"], None] | None = None,
    ) -> None:
        self.steps: list[StepTrace] = []
        self.took_wrong_object = False
        self._session = session
        self._rig = session.rig
        self._on_finish = on_finish
        self._arm_states: list[tuple[ArmState, ...]] = []
        self._tracer = StepTracer(session, policy)
        # These are references and not copies: they are updated while the episode runs.
        self._usage = policy.usage_of(session)
        self._outages = policy.outages_of(session)
        self._model_video = None
        if files:
            session.add_recorder(VideoRecorder(files.video))
            if takes_prepared_pictures(loaded):
                self._model_video = ModelVideo(files.model_video, loaded.manifest)
        session.add_recorder(self)

    @property
    def outage(self) -> str:
        """The outage of a hosted model's server that halted the episode, or "" if none did."""
        return self._usage.halt if self._usage.halt in self._outages else ""

    def add(self, step: Step) -> None:
        self._arm_states.append(step.observation.arm_states)
        self.steps.append(self._tracer.trace(step))
        self.took_wrong_object |= self._rig.is_on_wrong_object()
        self._add_model_frame()

    def finish(self, outcome: EpisodeOutcome) -> None:
        self._outcome = outcome
        self._goal_reached = bool(self._rig.succeeded())
        if outcome.end_reason == "halted":
            self._add_model_frame()
        if self._model_video:
            self._model_video.finish()
        if self._on_finish and outcome.end_reason != "interrupted":
            self._on_finish(self)

    def discard(self) -> None:
        if self._model_video:
            self._model_video.discard()

    def _add_model_frame(self) -> None:
        observation = self._tracer.latest.observation
        if self._model_video and observation:
            self._model_video.add_observation(observation)

    def make_record(self, policy: str, task: str, run_flags: RunFlags | None = None) -> TrialRecord:
        """Return the trial's record. The episode must have finished."""
        outcome = self._outcome
        cause = None
        if not outcome.success:
            cause = diagnose(
                self._arm_states,
                outcome.end_reason,
                self.took_wrong_object,
                self._goal_reached,
                self._rig.needs_grasp,
            )
        trial = TrialResult(
            seed=self._session.seed,
            success=outcome.success,
            end_reason=outcome.end_reason,
            steps=len(self.steps),
            cause=cause,
            policy=policy,
            task=task,
            shift=self._rig.shift,
            instruction=self._session.task,
            difficulty=self._rig.difficulty,
            **vars(self._usage),
        )
        halting = self._tracer.latest.trace if outcome.end_reason == "halted" else None
        return TrialRecord(trial, self.steps, halting, run_flags)
