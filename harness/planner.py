"""A planner with memory, after SERA: a large model commands, and the frozen policy executes."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from showharness.deploy.hosted.replies import Form
from showharness.deploy.hosted.settings import Advice, Beside
from showharness.deploy.places import same_place
from showharness.deploy.plugins import Fit, Halt, only, rests
from showharness.harness.catalogue import Catalogue
from showharness.harness.hosted_model import HostedModelPlugin
from showharness.harness.proprioception import felt
from showharness.types import ArmState, Decision, Observation
from showharness.units import Unit

SUMMARY_LENGTH = 1600
BRIEF = f"""You plan for a robot. An executor with no memory carries out one command at a time.
Giving a command does not make it happen: judge the last one by the pictures and the feedback.
Then rewrite the summary, in at most {SUMMARY_LENGTH} characters. It is all that you will remember:
the phase, the steps that are complete, what is held, what you saw that may go out of sight, and
what is in doubt. Then give the next command word for word, or the last one again to go on with
it, or DONE when the whole task is complete."""


class Turn(Form):
    last_command: Literal["none", "complete", "under way", "failed"]
    summary: str
    command: str


class Planner(HostedModelPlugin):
    stack_position = 4
    gives_subtasks = True
    catalogue: Beside
    stretch: int = Field(default=8, ge=1, le=100)
    patience: int = Field(default=3, ge=1, le=20)
    summary: bool = True
    guidance: Advice = ""
    criteria: Advice = ""
    _catalogue: Catalogue
    _command: str = ""
    _summary: str = ""
    _began: tuple[ArmState, ...] = ()
    _left: int = 0
    _rested: bool = False
    _stagnant: int = 0
    """Stretches running that failed, or that ended where they began."""

    def prepare(self, fit: Fit) -> None:
        super().prepare(fit)
        self._catalogue = Catalogue.read(self.catalogue, fit.manifest)

    def before(self, seen: Observation) -> Observation | Decision:
        if not self._left and self._plan(seen) == Unit.DONE:
            return replace(only(seen, Unit.DONE), source="agent")
        self._left -= 1
        return replace(seen, subtask=self._command)

    def after(self, seen: Observation, decision: Decision) -> Decision:
        if rests(decision):
            self._left, self._rested = 0, True
            return only(seen, Unit.STILL)
        return decision

    def resume(self) -> None:
        self._left = self._stagnant = 0

    def _plan(self, seen: Observation) -> str:
        if self._stagnant >= 2 * self.patience:
            raise Halt(f"The planner's last {self._stagnant} commands got nowhere.")
        barred = self._command if self._stagnant == self.patience else ""

        def check(turn: Turn) -> None:
            if len(turn.summary) > SUMMARY_LENGTH:
                raise ValueError(f"the summary is over {SUMMARY_LENGTH} characters")
            if turn.command not in (self._catalogue.commands | {Unit.DONE}) - {barred}:
                raise ValueError(f"{turn.command!r} is not one that is open to the executor")

        request = self._request(seen, barred)
        turn = self._episode.chat.fill(self.model, request, seen.images, Turn, check)
        unmoved = bool(self._began) and same_place(self._began, seen.arm_states)
        self._stagnant = self._stagnant + 1 if unmoved or turn.last_command == "failed" else 0
        self._summary = " ".join(turn.summary.split()) if self.summary else ""
        if turn.command != Unit.DONE:
            self._command, self._began = turn.command, seen.arm_states
            self._left, self._rested = self.stretch, False
        return turn.command

    def _request(self, seen: Observation, barred: str) -> str:
        executor = "has come to rest" if self._rested else "is still at work"
        lines = [
            BRIEF,
            self.guidance,
            self.criteria and f"Judge by this: {self.criteria}",
            f"Task: {seen.task}",
            f"Summary: {self._summary or 'none'}",
            f"Last command: {self._command or 'none'}",
            self._command and f"The executor {executor}.",
            *felt(seen),
            barred and f"That got nowhere {self.patience} times. Give another command.",
            "Likely next commands:",
            *(f"- {c}" for c in self._catalogue.candidates(seen.task, self._command, barred)),
        ]
        return "\n".join(filter(None, lines))
