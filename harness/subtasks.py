"""A plan of subtasks, each with a test of its completion."""

from dataclasses import replace

from pydantic import Field

from showharness.deploy.hosted.replies import Form
from showharness.deploy.hosted.settings import Advice, Beside
from showharness.deploy.plugins import Fit, Halt, noted, only, rests
from showharness.errors import ShowHarnessError
from showharness.harness.catalogue import Catalogue
from showharness.harness.hosted_model import HostedModelPlugin
from showharness.harness.proprioception import felt
from showharness.text import clean_task
from showharness.types import Decision, Observation
from showharness.units import Unit

MAX_SUBTASKS = 20


class Subtask(Form):
    command: str
    target: str
    complete_when: str


class Plan(Form):
    subtasks: list[Subtask]


class Test(Form):
    complete: bool


class Subtasks(HostedModelPlugin):
    stack_position = 4
    gives_subtasks = True
    catalogue: Beside | None = None
    steps: int = Field(default=40, ge=1, le=1000)
    check_every: int = Field(default=4, ge=1, le=100)
    replans: int = Field(default=1, ge=0, le=10)
    guidance: Advice = ""
    _commands: frozenset[str] = frozenset()
    _plan: tuple[Subtask, ...] | None = None
    _record: tuple[str, ...] = ()
    _spent: int = 0
    _rested: bool = False
    _replanned: int = 0

    def prepare(self, fit: Fit) -> None:
        super().prepare(fit)
        if self.catalogue:
            self._commands = frozenset(Catalogue.read(self.catalogue, fit.manifest).commands)
        elif fit.manifest:
            raise ValueError(
                "free subtasks would change the prompt that the adapter was trained on. "
                "Set catalogue to its training data, with subtasks"
            )

    def before(self, seen: Observation) -> Observation | Decision:
        if self._plan and (self._rested or not self._spent % self.check_every or self._over()):
            self._check(seen, self._plan)
        if self._plan is None:
            self._plan = self._planned(seen)
        if not self._plan:
            return replace(only(seen, Unit.DONE), source="agent")
        now, self._spent, self._rested = self._plan[0], self._spent + 1, False
        about = f"Its target: {now.target}", f"Say DONE once this holds: {now.complete_when}"
        return noted(replace(seen, subtask=now.command), *about)

    def after(self, seen: Observation, decision: Decision) -> Decision:
        self._rested = rests(decision)
        return only(seen, Unit.STILL) if self._rested else decision

    def resume(self) -> None:
        self._plan, self._spent, self._replanned = None, 0, 0

    def _over(self) -> bool:
        return self._spent >= self.steps

    def _check(self, seen: Observation, plan: tuple[Subtask, ...]) -> None:
        now = plan[0]
        text = "\n".join([f"A robot's subtask: {now.command}", *felt(seen), "Does this hold now?"])
        chat = self._episode.chat
        if chat.fill(self.model, f"{text} {now.complete_when}", seen.images, Test).complete:
            self._record += (f"Complete: {now.command}",)
            self._plan, self._spent = self._rest(plan), 0
        elif self._over():
            if self._replanned == self.replans:
                raise Halt(f"The subtask {now.command!r} is not complete in {self.steps} steps.")
            self._record += (f"Failed: {now.command}",)
            self._plan, self._spent, self._replanned = None, 0, self._replanned + 1

    def _rest(self, plan: tuple[Subtask, ...]) -> tuple[Subtask, ...] | None:
        """What follows a complete subtask. None plans anew."""
        return plan[1:]

    def _brief(self) -> str:
        return (
            "Split what is left of a robot's task into short subtasks. Give each a target, and a "
            "test of its completion that the pictures decide. Give none if nothing is left."
        )

    def _planned(self, seen: Observation) -> tuple[Subtask, ...]:
        known = self._commands and f"Use only these commands: {'; '.join(sorted(self._commands))}"
        lines = (
            self._brief(),
            self.guidance,
            known,
            f"Task: {seen.task}",
            *self._record,
            *felt(seen),
        )
        text = "\n".join(line for line in lines if line)
        return tuple(
            self._episode.chat.fill(self.model, text, seen.images, Plan, self._sound).subtasks
        )

    def _sound(self, plan: Plan) -> None:
        if len(plan.subtasks) > MAX_SUBTASKS:
            raise ValueError(f"it has over {MAX_SUBTASKS} subtasks")
        for command in (subtask.command for subtask in plan.subtasks):
            try:
                plain = command == clean_task(command) != ""
            except ShowHarnessError:
                plain = False
            if not plain or (self._commands and command not in self._commands):
                raise ValueError("a command is not one short line that the executor knows")
