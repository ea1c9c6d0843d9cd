"""The base class of plugins, the context that they are given, and helpers for writing one.

A plugin never gets a simulator's state, so what works in simulation also works on a real rig.
A hosted model is a large model behind an OpenAI-compatible API. An adapter is the set of tuned
weights that `showharness train` writes, and its manifest describes the inputs it was trained on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import ConfigDict

from showharness.config import StrictConfig
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import StepSize
from showharness.types import Decision, Observation, Setup
from showharness.units import Action, Unit
from showharness.vlm.manifest import Manifest

if TYPE_CHECKING:
    from showharness.deploy.hosted.chat import HostedChat


class Halt(Exception):
    """Raised by a plugin to end the episode. Its message says why. The arm stays where it is."""


@dataclass(frozen=True)
class PolicyContext:
    """What a plugin may know about the policy and the rig before any episode starts."""

    setup: Setup
    manifest: Manifest | None
    """The manifest of a tuned policy, or None for any other policy."""
    hosted: bool
    """Whether the policy is a hosted model."""
    has_operator: bool
    """Whether a person is watching in the GUMI window, and can take over."""


@dataclass(frozen=True)
class EpisodeContext:
    """What a plugin may know about the episode that it runs in."""

    seed: int
    kind: str
    """Text that names the task, the policy and the set-up. Comparable episodes share it."""
    step_size: StepSize
    chat: "HostedChat"
    """Asks hosted models, and counts the cost towards this episode."""
    action_toward: Callable[[Sequence[Setpoint]], Action | None]
    """Given a target for each arm, returns the next action towards them, or None on arrival."""


class Plugin(StrictConfig):
    """A layer around a policy, which can change what the policy sees and what it decides.

    The fields of a subclass are its settings in the harness file. Attributes that start with an
    underscore are its state. Each episode gets its own copy of the plugin, and so its own state.
    """

    model_config = ConfigDict(validate_default=True)

    changes_prompt: ClassVar[bool] = False
    """Whether it changes what a model is shown. Such a plugin cannot be used with an adapter."""
    stack_position: ClassVar[int] = 0
    """The plugin with the lowest position is outermost: its `before` runs first, its `after` last.

    The positions of the built-in plugins start at 1.
    """
    gives_subtasks: ClassVar[bool] = False
    """Whether it is a planner. A harness may have only one."""
    learns_across_episodes: ClassVar[bool] = False
    """Whether an episode depends on those before it, so that episodes must run in order."""

    _episode: EpisodeContext
    _section: str = ""
    """The name of the plugin's section, if it comes from a harness file."""

    def before(self, observation: Observation) -> Observation | Decision:
        """Return the observation for the next layer, or a decision that skips the inner layers."""
        return observation

    def after(self, observation: Observation, decision: Decision) -> Decision:
        """Return the decision to pass outwards. `observation` is the one that `before` returned."""
        return decision

    def describe_state(self) -> str:
        """Return a line on the plugin's state, which `run` and the report show beside the step."""
        return ""

    def corrected(self) -> None:
        """React to a correction. This is called after a person has moved the arms."""

    def resume(self) -> None:
        """Called when a person hands control back, or a key press cancels the last decision."""

    def prepare(self, context: PolicyContext) -> None:
        """Check that the plugin suits the policy and the rig. Called once, before any episode.

        Raises:
            ValueError: If the plugin does not suit them. The message is shown to the user.
        """
        if self.changes_prompt and context.manifest:
            raise ValueError(
                "it would change the prompt that the adapter was trained on. Take it out, or use "
                "--policy openai:MODEL"
            )

    def for_episode(self, episode: EpisodeContext) -> Self:
        """Return a copy of the plugin for one episode."""
        copy = self.model_copy(deep=True)
        copy._episode = episode
        return copy


def plugin_name(plugin: Plugin) -> str:
    """Return the name by which a user knows a plugin."""
    return f"[{plugin._section}]" if plugin._section else type(plugin).__name__


def add_notes(observation: Observation, *notes: str) -> Observation:
    """Return the observation with more notes, which become lines of a hosted model's prompt."""
    return replace(observation, notes=(*observation.notes, *notes))


def last_step_failed(observation: Observation) -> bool:
    """Return whether the last step was blocked, refused or interrupted."""
    return bool(observation.past) and observation.past[-1].result != "ok"


def is_idle(decision: Decision) -> bool:
    """Return whether every arm chose `STILL` or `DONE`.

    If the harness has a planner, such a decision ends the subtask and not the episode.
    """
    return set(decision.action) <= {Unit.STILL, Unit.DONE}


def plugin_decision(
    observation: Observation, unit: Unit, arms: Sequence[int] | None = None
) -> Decision:
    """Return a plugin's decision in which some arms execute `unit`, and the others stay still.

    Args:
        arms: The indices of the arms that execute `unit`. By default every arm executes it.
    """
    all_arms = range(len(observation.arm_states))
    if arms is None:
        arms = all_arms
    return Decision(tuple(unit if arm in arms else Unit.STILL for arm in all_arms), "plugin")
