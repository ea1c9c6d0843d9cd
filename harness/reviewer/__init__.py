"""The `reviewer` plugin: a hosted model or a person checks the policy, and corrects its errors.

It follows FastHarness (arXiv 2610.31427). A review names the *stage* of the task, such as "reach",
and judges the policy. The better the policy has done in a stage, the less often it is reviewed. A
review is usually possible only after each *chunk*, which is a fixed number of steps. An *alert* is
an empty grasp or a failed step.

- `schedule` decides when a review is due.
- `verdicts` has the prompt and the reply of a review by a model.
- `repair` has the steps that follow an error.
- `memory` keeps the results of reviews across episodes.
"""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr

from showharness.deploy.hosted.chat import require_server
from showharness.deploy.hosted.settings import GuidanceText, HarnessRelativePath, ModelName
from showharness.deploy.plugins import EpisodeContext, PolicyContext, plugin_decision
from showharness.files import require_writable
from showharness.harness.reviewer.memory import (
    ReviewerMemory,
    TaskExperience,
    compute_features,
    update_experience,
)
from showharness.harness.reviewer.repair import ErrorRepair
from showharness.harness.reviewer.schedule import ChunkEnd, ReviewSchedule, has_alert, nearest_stage
from showharness.harness.reviewer.verdicts import ReviewVerdict, build_review_prompt
from showharness.types import Decision, Observation
from showharness.units import Unit


class PolicyReviewer(ReviewSchedule):
    """Has the policy's decision reviewed whenever the schedule says so."""

    stack_position = 1
    learns_across_episodes = True
    model: ModelName | None = None
    """The hosted model that reviews.

    With None, the policy pauses, and the person at the recording window (GUMI) reviews.
    """
    memory: HarnessRelativePath = Path("reviewer-memory.json")
    """The file that keeps the results of reviews."""
    repairs: int = Field(default=2, ge=0, le=10)
    """The number of corrections to try before the arms return to the last good pose.

    After the return, the same number is tried again, and then the episode halts.
    """
    criteria: GuidanceText = ""
    """The user's advice on how to judge."""
    _experience: TaskExperience
    _repair: ErrorRepair = PrivateAttr(default_factory=ErrorRepair)
    _stage: str = ""
    _unreviewed_steps: int = 0
    _had_alert: bool = False
    _awaiting_person: Observation | None = None
    """The observation that a person was asked to review, until the person's answer is known."""

    def prepare(self, context: PolicyContext) -> None:
        ReviewerMemory.read(self.memory)  # refuses a damaged file before any episode starts
        require_writable(self.memory.parent)
        if self.model:
            require_server(self.model)
        elif not context.has_operator:
            raise ValueError('set model = "openai:MODEL", or review in person with `record`')

    def for_episode(self, episode: EpisodeContext) -> Self:
        copy = super().for_episode(episode)
        memory = ReviewerMemory.read(self.memory)
        copy._experience = memory.kinds.get(episode.kind, TaskExperience())
        return copy

    def before(self, observation: Observation) -> Observation | Decision:
        if not observation.past:
            self._stage = nearest_stage(compute_features(observation), self._experience)
        if self._awaiting_person:
            # A person approves by giving control back without moving the arms.
            approved = observation.past == self._awaiting_person.past
            self._finish_review_by_person(self._awaiting_person, ok=approved)
        return self._repair.next_step(observation, self._episode) or observation

    def after(self, observation: Observation, decision: Decision) -> Decision:
        reason = self._review_reason(observation, decision)
        if not reason:
            self._unreviewed_steps += 1
            return decision
        self._episode.chat.usage.reviews += 1
        if self.model:
            replacement = self._review_by_model(self.model, observation, decision, reason)
        else:
            replacement = self._pause_for_person(observation, decision, reason)
        # If the policy's step is executed, it counts as the first unreviewed step.
        self._unreviewed_steps = 0 if replacement else 1
        return replacement or decision

    def corrected(self) -> None:
        if self._awaiting_person:
            self._finish_review_by_person(self._awaiting_person, ok=False)

    def resume(self) -> None:
        self._repair.abandon()

    def _review_reason(self, observation: Observation, decision: Decision) -> str:
        """Return why a review is due, or "" if no review is due.

        The reviewer is shown these words. This also stores whether there is an alert, so call it
        only once for each step.
        """
        alert = has_alert(observation)
        is_new_alert = alert and not self._had_alert
        self._had_alert = alert

        if Unit.DONE in decision.action:
            return "the end"
        if not self._unreviewed_steps:
            return ""
        if self.every:
            return "the schedule" if self._unreviewed_steps >= self.every else ""
        if is_new_alert:
            return "an alert"
        if self._unreviewed_steps % self.chunk:  # all other reasons wait for the end of a chunk
            return ""
        if self._repair.errors_in_a_row:
            return "a recovery"
        chunk_end = ChunkEnd(
            audit_seed=f"{self._episode.seed} {len(observation.past)}",
            features=compute_features(observation),
            stage=self._stage,
            unreviewed_steps=self._unreviewed_steps,
        )
        return chunk_end.review_reason(self, self._experience)

    def _review_by_model(
        self, model: str, observation: Observation, decision: Decision, reason: str
    ) -> Decision | None:
        """Ask the model, and return a decision to execute instead of the policy's, or None."""
        stages = self._experience.stages
        prompt = build_review_prompt(observation, decision, reason, stages, self.criteria)
        arm_count = len(decision.action)
        verdict = self._episode.chat.ask_structured(
            model,
            prompt,
            observation.images,
            ReviewVerdict,
            lambda reply: reply.require_valid(arm_count),
        )
        if verdict.outcome == "unsure":
            self._stage = ""  # with no known stage, the next chunk is reviewed too
            return (
                plugin_decision(observation, Unit.STILL) if Unit.DONE in decision.action else None
            )

        stage = " ".join(verdict.stage.lower().split())
        self._remember_review(observation, stage, ok=verdict.outcome == "ok")
        if verdict.outcome == "ok":
            self._repair.on_ok(observation)
            return None
        correction = [tuple(step) for step in verdict.correction]
        self._repair.on_error(observation, correction, self.repairs)
        return self._repair.next_step(observation, self._episode) or plugin_decision(
            observation, Unit.STILL
        )

    def _pause_for_person(
        self, observation: Observation, decision: Decision, reason: str
    ) -> Decision:
        """Return a decision that makes the recording window (GUMI) give control to the person."""
        self._awaiting_person = observation
        if Unit.DONE in decision.action:  # GUMI pauses at DONE anyway
            return decision
        message = f"Review, for {reason}. Correct the arm, or resume the policy to approve."
        return replace(decision, halt=message)

    def _finish_review_by_person(self, observation: Observation, ok: bool) -> None:
        self._remember_review(observation, _infer_stage(observation), ok)
        self._awaiting_person = None
        self._repair.errors_in_a_row = 0 if ok else 1

    def _remember_review(self, observation: Observation, stage: str, ok: bool) -> None:
        """Store a review's result in the memory file.

        A review during a repair is not stored, because it says little about the policy.
        """
        self._stage = stage
        if not self._repair.errors_in_a_row:
            with update_experience(self.memory, self._episode.kind) as experience:
                self._experience = experience
                experience.add_review(stage, compute_features(observation), ok)


def _infer_stage(observation: Observation) -> str:
    """Return a stage's name for a review by a person, who is not asked to name the stage."""
    if observation.subtask:
        return observation.subtask
    return " ".join("holding" if arm.holding else "empty" for arm in observation.arm_states)
