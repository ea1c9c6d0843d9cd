"""The `planner` plugin: a hosted model with a memory gives commands, and the policy executes them.

It follows SERA (Du and others, 2026). The policy, called the executor, has no memory. Each command
is the policy's subtask for a few steps, which are called a *stretch*. The hosted model then judges
the result, rewrites a summary that is its only memory, and gives the next command. A stretch has
*stalled* if the model says that it failed, or if the arms end where they began.
"""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from showharness.deploy.hosted.replies import ReplySchema
from showharness.deploy.hosted.settings import GuidanceText, HarnessRelativePath
from showharness.deploy.plugins import Halt, PolicyContext, is_idle, plugin_decision
from showharness.dithering import is_same_place
from showharness.harness.catalogue import CommandCatalogue
from showharness.harness.hosted_model import HostedModelPlugin
from showharness.harness.proprioception import describe_arms
from showharness.types import ArmState, Decision, Observation
from showharness.units import Unit

SUMMARY_LENGTH = 1600
"""The longest summary that the model may write, in characters."""
PROMPT = f"""You plan for a robot. An executor with no memory carries out one command at a time.
Giving a command does not make it happen: judge the last one by the pictures and the feedback.
Then rewrite the summary, in at most {SUMMARY_LENGTH} characters. It is all that you will remember:
the phase, the steps that are complete, what is held, what you saw that may go out of sight, and
what is in doubt. Then give the next command word for word, or the last one again to go on with
it, or DONE when the whole task is complete."""


# What the planning model replies after each stretch of steps.
class PlannerReply(ReplySchema, title="Turn"):
    last_command: Literal["none", "complete", "under way", "failed"]
    """The model's judgement of the command that has just run."""
    summary: str
    command: str
    """The next command, or `DONE`."""


class MemoryPlanner(HostedModelPlugin):
    """Lets a hosted model with a memory give the policy one command at a time."""

    stack_position = 4
    gives_subtasks = True
    catalogue: HarnessRelativePath
    """A dataset whose subtasks are the commands that the model may give."""
    stretch: int = Field(default=8, ge=1, le=100)
    """The most steps between two calls of the model."""
    patience: int = Field(default=3, ge=1, le=20)
    """After this many stalled stretches in a row, the model must give another command.

    After twice as many, the episode halts.
    """
    summary: bool = True
    """With False, the model is not shown its summary. This measures how much the summary helps."""
    guidance: GuidanceText = ""
    """The user's advice on how to plan."""
    criteria: GuidanceText = ""
    """The user's advice on how to judge a command's result."""
    _catalogue: CommandCatalogue
    _command: str = ""
    _summary: str = ""
    _arms_at_stretch_start: tuple[ArmState, ...] = ()
    _steps_left: int = 0
    _policy_was_idle: bool = False
    """Whether the policy ended the stretch itself, with `STILL` or `DONE`."""
    _stalled_stretches: int = 0
    """The number of stretches in a row that failed, or that ended where they began."""

    def prepare(self, context: PolicyContext) -> None:
        super().prepare(context)
        self._catalogue = CommandCatalogue.read(self.catalogue, context.manifest)

    def before(self, observation: Observation) -> Observation | Decision:
        if not self._steps_left:
            command = self._plan_next_stretch(observation)
            if command == Unit.DONE:
                return replace(plugin_decision(observation, Unit.DONE), source="agent")
        self._steps_left -= 1
        return replace(observation, subtask=self._command)

    def after(self, observation: Observation, decision: Decision) -> Decision:
        if not is_idle(decision):
            return decision
        # The policy's DONE ends only the present command. The model decides when the task is done.
        self._steps_left = 0
        self._policy_was_idle = True
        return plugin_decision(observation, Unit.STILL)

    def describe_state(self) -> str:
        return f"The planner's summary: {self._summary}" if self._summary else ""

    def resume(self) -> None:
        self._steps_left = 0
        self._stalled_stretches = 0

    def _plan_next_stretch(self, observation: Observation) -> str:
        """Ask the model for a command and start a stretch. Return the command, or `DONE`."""
        if self._stalled_stretches >= 2 * self.patience:
            raise Halt(f"The planner's last {self._stalled_stretches} commands made no progress.")
        forbidden_command = self._command if self._stalled_stretches == self.patience else ""

        def check_reply(reply: PlannerReply) -> None:
            if len(reply.summary) > SUMMARY_LENGTH:
                raise ValueError(f"the summary is over {SUMMARY_LENGTH} characters")
            if reply.command not in (self._catalogue.commands | {Unit.DONE}) - {forbidden_command}:
                raise ValueError(f"{reply.command!r} is not one that is open to the executor")

        prompt = self._build_prompt(observation, forbidden_command)
        chat = self._episode.chat
        reply = chat.ask_structured(
            self.model, prompt, observation.images, PlannerReply, check_reply
        )

        start = self._arms_at_stretch_start
        did_not_move = bool(start) and is_same_place(start, observation.arm_states)
        if did_not_move or reply.last_command == "failed":
            self._stalled_stretches += 1
        else:
            self._stalled_stretches = 0
        self._summary = " ".join(reply.summary.split()) if self.summary else ""
        if reply.command != Unit.DONE:
            self._command = reply.command
            self._arms_at_stretch_start = observation.arm_states
            self._steps_left = self.stretch
            self._policy_was_idle = False
        return reply.command

    def _build_prompt(self, observation: Observation, forbidden_command: str) -> str:
        lines = [PROMPT]
        if self.guidance:
            lines.append(self.guidance)
        if self.criteria:
            lines.append(f"Judge by this: {self.criteria}")
        lines.append(f"Task: {observation.task}")
        lines.append(f"Summary: {self._summary or 'none'}")
        lines.append(f"Last command: {self._command or 'none'}")
        if self._command:
            state = "has come to rest" if self._policy_was_idle else "is still at work"
            lines.append(f"The executor {state}.")
        lines += describe_arms(observation)
        if forbidden_command:
            lines.append(f"That got nowhere {self.patience} times. Give another command.")
        lines.append("Likely next commands:")
        candidates = self._catalogue.candidates(observation.task, self._command, forbidden_command)
        lines += [f"- {command}" for command in candidates]
        return "\n".join(lines)
