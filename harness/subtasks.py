"""The `subtasks` plugin: a hosted model splits the task, and checks when each part is complete.

The policy gets one subtask at a time. If a subtask is not complete within its limit of steps, the
model makes a new plan.
"""

from dataclasses import replace

from pydantic import Field

from showharness.deploy.hosted.replies import ReplySchema
from showharness.deploy.hosted.settings import GuidanceText, HarnessRelativePath
from showharness.deploy.plugins import Halt, PolicyContext, add_notes, is_idle, plugin_decision
from showharness.errors import ShowHarnessError
from showharness.harness.catalogue import CommandCatalogue
from showharness.harness.hosted_model import HostedModelPlugin
from showharness.harness.proprioception import describe_arms
from showharness.text import clean_task
from showharness.types import Decision, Observation
from showharness.units import Unit

MAX_SUBTASKS = 20


# One part of the task.
class Subtask(ReplySchema):
    command: str
    """What the policy is told to do."""
    target: str
    """The object or place that the command is about."""
    complete_when: str
    """A condition that can be checked in the pictures."""


# The model's plan: the subtasks, in order.
class SubtaskPlan(ReplySchema, title="Plan"):
    subtasks: list[Subtask]


# The model's answer to whether the present subtask is complete.
class CompletionReply(ReplySchema, title="Test"):
    complete: bool


class SubtaskPlanner(HostedModelPlugin):
    """Lets a hosted model split the task into subtasks, and check when each is complete."""

    stack_position = 4
    gives_subtasks = True
    catalogue: HarnessRelativePath | None = None
    """A dataset whose subtasks are the only commands allowed.

    It is required if the policy is an adapter (a fine-tuned model).
    """
    steps: int = Field(default=40, ge=1, le=1000)
    """The most steps for one subtask."""
    check_every: int = Field(default=4, ge=1, le=100)
    """The number of steps between two checks of whether the subtask is complete."""
    replans: int = Field(default=1, ge=0, le=10)
    """How often a failed subtask may lead to a new plan. One more failure halts the episode."""
    guidance: GuidanceText = ""
    """The user's advice on how to plan."""
    _allowed_commands: frozenset[str] = frozenset()
    """The commands in the catalogue. If the set is empty, any command is allowed."""
    _plan: tuple[Subtask, ...] | None = None
    """The subtasks that are left, with the present one first. None means that a plan is needed."""
    _outcome_lines: tuple[str, ...] = ()
    """A line for the model about each subtask that has ended."""
    _subtask_steps: int = 0
    _policy_was_idle: bool = False
    _replans_used: int = 0

    def prepare(self, context: PolicyContext) -> None:
        super().prepare(context)
        if self.catalogue:
            catalogue = CommandCatalogue.read(self.catalogue, context.manifest)
            self._allowed_commands = frozenset(catalogue.commands)
        elif context.manifest:
            raise ValueError(
                "subtasks in the model's own words would change the prompt that the adapter was "
                "trained on. Set catalogue to its training data, which must have subtasks"
            )

    def before(self, observation: Observation) -> Observation | Decision:
        if self._plan and self._is_check_due():
            self._check_subtask(observation, self._plan)
        if self._plan is None:
            self._plan = self._make_plan(observation)
        if not self._plan:  # no subtask is left
            return replace(plugin_decision(observation, Unit.DONE), source="agent")
        subtask = self._plan[0]
        self._subtask_steps += 1
        self._policy_was_idle = False
        return add_notes(
            replace(observation, subtask=subtask.command),
            f"Its target: {subtask.target}",
            f"Say DONE once this holds: {subtask.complete_when}",
        )

    def after(self, observation: Observation, decision: Decision) -> Decision:
        # The policy's DONE is about its subtask. It leads to a check, and does not end the episode.
        self._policy_was_idle = is_idle(decision)
        return plugin_decision(observation, Unit.STILL) if self._policy_was_idle else decision

    def resume(self) -> None:
        self._set_plan(None)
        self._replans_used = 0

    def _set_plan(self, plan: tuple[Subtask, ...] | None) -> None:
        self._plan = plan
        self._subtask_steps = 0

    def _is_out_of_steps(self) -> bool:
        return self._subtask_steps >= self.steps

    def _is_check_due(self) -> bool:
        is_scheduled = self._subtask_steps % self.check_every == 0
        return self._policy_was_idle or is_scheduled or self._is_out_of_steps()

    def _check_subtask(self, observation: Observation, plan: tuple[Subtask, ...]) -> None:
        """Ask the model whether the present subtask is complete, and update the plan."""
        subtask = plan[0]
        lines = [
            f"A robot's subtask: {subtask.command}",
            *describe_arms(observation),
            f"Does this hold now? {subtask.complete_when}",
        ]
        chat = self._episode.chat
        reply = chat.ask_structured(
            self.model, "\n".join(lines), observation.images, CompletionReply
        )
        if reply.complete:
            self._outcome_lines += (f"Complete: {subtask.command}",)
            self._set_plan(self._plan_after_completion(plan))
        elif self._is_out_of_steps():
            if self._replans_used == self.replans:
                raise Halt(
                    f"The subtask {subtask.command!r} is not complete in {self.steps} steps."
                )
            self._outcome_lines += (f"Failed: {subtask.command}",)
            self._set_plan(None)
            self._replans_used += 1

    def _plan_after_completion(self, plan: tuple[Subtask, ...]) -> tuple[Subtask, ...] | None:
        """Return what is left once the first subtask is complete, or None to plan again."""
        return plan[1:]

    def _instructions(self) -> str:
        """Return the first line of the prompt that asks for a plan."""
        return (
            "Split what is left of a robot's task into short subtasks. Give each a target, and a "
            "test of its completion that the pictures decide. Give none if nothing is left."
        )

    def _make_plan(self, observation: Observation) -> tuple[Subtask, ...]:
        """Ask the model for the subtasks that are left."""
        lines = [self._instructions()]
        if self.guidance:
            lines.append(self.guidance)
        if self._allowed_commands:
            lines.append(f"Use only these commands: {'; '.join(sorted(self._allowed_commands))}")
        lines += [f"Task: {observation.task}", *self._outcome_lines, *describe_arms(observation)]
        plan = self._episode.chat.ask_structured(
            self.model, "\n".join(lines), observation.images, SubtaskPlan, self._require_valid
        )
        return tuple(plan.subtasks)

    def _require_valid(self, plan: SubtaskPlan) -> None:
        """Raise `ValueError` for a plan that cannot be used.

        The model is shown the error's message, and tries again.
        """
        if len(plan.subtasks) > MAX_SUBTASKS:
            raise ValueError(f"it has over {MAX_SUBTASKS} subtasks")
        for subtask in plan.subtasks:
            is_allowed = not self._allowed_commands or subtask.command in self._allowed_commands
            if not (_is_clean_line(subtask.command) and is_allowed):
                raise ValueError("a command is not one short line that the executor knows")


def _is_clean_line(text: str) -> bool:
    """Return whether the text is not empty, and is a valid instruction exactly as it is."""
    try:
        return text != "" and text == clean_task(text)
    except ShowHarnessError:
        return False
