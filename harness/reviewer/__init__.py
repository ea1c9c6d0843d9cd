"""A reviewer that learns when to look, after FastHarness."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr

from showharness.deploy.hosted.chat import require_server
from showharness.deploy.hosted.settings import Advice, Beside, ModelName
from showharness.deploy.plugins import Episode, Fit, only
from showharness.harness.reviewer.memory import Experience, Memory, features, revising
from showharness.harness.reviewer.repair import Repair
from showharness.harness.reviewer.schedule import Moment, Schedule, alert, recognised
from showharness.harness.reviewer.verdicts import Verdict, request
from showharness.types import Decision, Observation
from showharness.units import Unit


class Reviewer(Schedule):
    """With no `model`, it pauses for the person at GUMI."""

    stack_position = 1
    learns_across_episodes = True
    model: ModelName | None = None
    memory: Beside = Path("reviewer-memory.json")
    repairs: int = Field(default=2, ge=0, le=10)
    criteria: Advice = ""
    _past: Experience
    _repair: Repair = PrivateAttr(default_factory=Repair)
    _stage: str = ""
    _unreviewed: int = 0
    _alerted: bool = False
    _shown: Observation | None = None
    """What the person was asked about."""

    def prepare(self, fit: Fit) -> None:
        Memory.read(self.memory)
        if self.model:
            require_server(self.model)
        elif not fit.attended:
            raise ValueError('set model = "openai:MODEL", or review in person with `record`')

    def begun(self, episode: Episode) -> Self:
        copy = super().begun(episode)
        copy._past = Memory.read(self.memory).kinds.get(episode.kind, Experience())
        return copy

    def before(self, seen: Observation) -> Observation | Decision:
        if not seen.past:
            self._stage = recognised(features(seen), self._past)
        if self._shown:  # to have changed nothing is to approve
            self._settle(self._shown, seen.past == self._shown.past)
        return self._repair.step(seen, self._episode) or seen

    def after(self, seen: Observation, decision: Decision) -> Decision:
        if not (why := self._due(seen, decision)):
            self._unreviewed += 1
            return decision
        self._episode.chat.account.reviews += 1
        if self.model:
            instead = self._reviewed(self.model, seen, decision, why)
        else:  # at DONE, GUMI stops anyway
            self._shown, words = seen, f"Review, for {why}. Correct it, or just hand back."
            instead = decision if Unit.DONE in decision.action else replace(decision, halt=words)
        self._unreviewed = 0 if instead else 1
        return instead or decision

    def corrected(self) -> None:
        if self._shown:
            self._settle(self._shown, ok=False)

    def resume(self) -> None:
        self._repair.abandon()

    def _due(self, seen: Observation, decision: Decision) -> str:
        alerted, self._alerted = self._alerted, alert(seen)
        if Unit.DONE in decision.action:
            return "the end"
        if not self._unreviewed:
            return ""
        if self.every:
            return "the schedule" * (self._unreviewed >= self.every)
        if self._alerted and not alerted:
            return "an alert"
        if self._unreviewed % self.chunk:
            return ""
        if self._repair.errors:
            return "a recovery"
        dice = f"{self._episode.seed} {len(seen.past)}"
        return Moment(dice, features(seen), self._stage, self._unreviewed).due(self, self._past)

    def _reviewed(
        self, model: str, seen: Observation, decision: Decision, why: str
    ) -> Decision | None:
        """What to do in place of the policy's decision, if anything."""
        text, arms = request(seen, decision, why, self._past.stages, self.criteria), decision.action
        verdict = self._episode.chat.fill(
            model, text, seen.images, Verdict, lambda answer: answer.require_sound(len(arms))
        )
        if verdict.outcome == "unsure":
            self._stage = ""  # so that the next chunk is reviewed too
            return only(seen, Unit.STILL) if Unit.DONE in decision.action else None
        self._note(seen, " ".join(verdict.stage.lower().split()), verdict.outcome == "ok")
        if verdict.outcome == "ok":
            self._repair.verified(seen)
            return None
        self._repair.failed(seen, list(map(tuple, verdict.correction)), self.repairs)
        return self._repair.step(seen, self._episode) or only(seen, Unit.STILL)

    def _settle(self, shown: Observation, ok: bool) -> None:
        self._note(shown, _stage_of(shown), ok)
        self._shown, self._repair.errors = None, int(not ok)

    def _note(self, seen: Observation, stage: str, ok: bool) -> None:
        """Only the policy's ordinary work counts, and not how a repair went."""
        self._stage = stage
        if not self._repair.errors:
            with revising(self.memory, self._episode.kind) as self._past:
                self._past.learn(stage, features(seen), ok)


def _stage_of(seen: Observation) -> str:
    """A person need not name it."""
    return seen.subtask or " ".join("holding" if a.holding else "empty" for a in seen.arm_states)
