"""The plugin protocol, and what a plugin is given. That never includes a simulator's state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import ConfigDict

from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import StepSize
from showharness.tables import Table
from showharness.types import Decision, Observation, Setup
from showharness.units import Action, Unit
from showharness.vlm.manifest import Manifest

if TYPE_CHECKING:
    from showharness.deploy.hosted.chat import Chat


class Halt(Exception):
    """Ends an episode, and says why. The arm stays where it is."""


@dataclass(frozen=True)
class Fit:
    """What a harness is loaded for."""

    setup: Setup
    manifest: Manifest | None
    """A tuned policy's."""
    hosted: bool
    attended: bool
    """Whether a person is at GUMI."""


@dataclass(frozen=True)
class Episode:
    seed: int
    kind: str
    """Names the task, the policy and the set-up."""
    step_size: StepSize
    chat: "Chat"
    toward: Callable[[Sequence[Setpoint]], Action | None]
    """The next step to a pose for each arm, or None once they are there."""


class Plugin(Table):
    """Its fields are its settings. Each episode gets a copy, whose `_attributes` are its state."""

    model_config = ConfigDict(validate_default=True)
    changes_prompt: ClassVar[bool] = False
    stack_position: ClassVar[int] = 0
    """The lowest is outermost: it looks first and has the last word. Ours count from 1."""
    gives_subtasks: ClassVar[bool] = False
    """Whether it is a planner. A harness may have only one."""
    learns_across_episodes: ClassVar[bool] = False
    """Whether an episode depends on those before it, so that episodes must run in order."""

    _episode: Episode

    def before(self, seen: Observation) -> Observation | Decision:
        """What the policy is to see, or a decision in its place."""
        return seen

    def after(self, seen: Observation, decision: Decision) -> Decision:
        """The decision to pass on. `seen` is what `before` returned."""
        return decision

    def corrected(self) -> None:
        """A person has moved the arms."""

    def resume(self) -> None:
        """A person hands the arms back, or a key has cancelled the last decision."""

    def prepare(self, fit: Fit) -> None:
        """Once, before any episode. `ValueError` says why the plugin cannot be used."""
        if self.changes_prompt and fit.manifest:
            raise ValueError(
                "it would change the prompt that the adapter was trained on. Take it out, or use "
                "--policy openai:MODEL"
            )

    def begun(self, episode: Episode) -> Self:
        copy = self.model_copy(deep=True)
        copy._episode = episode
        return copy


def noted(seen: Observation, *notes: str) -> Observation:
    return replace(seen, notes=(*seen.notes, *notes))


def stumbled(seen: Observation) -> bool:
    """Whether the last step was blocked, refused or cut short."""
    return any(move.result != "ok" for move in seen.past[-1:])


def rests(decision: Decision) -> bool:
    """An executor that stays still, or says DONE, speaks of its command and not of the task."""
    return set(decision.action) <= {Unit.STILL, Unit.DONE}


def only(seen: Observation, unit: Unit, arms: Sequence[int] | None = None) -> Decision:
    """A plugin's own step: the unit for these arms, or for all, and `STILL` for the rest."""
    chosen = (arms is None or arm in arms for arm in range(len(seen.arm_states)))
    return Decision(tuple(unit if moves else Unit.STILL for moves in chosen), "plugin")
