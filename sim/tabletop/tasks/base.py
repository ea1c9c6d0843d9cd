"""The base class of tabletop tasks. docs/own-task.md explains how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import Hand
from showharness.sim.tabletop.props import Item, Prop
from showharness.sim.tabletop.world import World
from showharness.units import Action

LIFTED_M = 0.05
"""An item counts as lifted with its underside this far above the table."""


class Task(ABC):
    """One layout of a task. Building it puts the props on the table."""

    arms: ClassVar[int] = 1
    props: ClassVar[tuple[Prop, ...]]
    max_steps: ClassVar[int] = 100
    """At the default step size: at least twice what the expert needs."""
    counts: ClassVar[tuple[str, ...]] = ()
    """The attributes that `react` changes. A snapshot keeps them."""
    digest: ClassVar[str] = ""
    """Of a task file and its meshes."""
    instruction: str
    item: Item
    """What is to be picked up, if anything is."""

    def __init__(self, world: World, hands: Sequence[Hand], rng: np.random.Generator) -> None:
        self.world, self.hands = world, hands
        self.lay_out(rng)
        if not getattr(self, "instruction", ""):
            raise ShowHarnessError(f"{type(self).__name__} must set instruction, a sentence.")

    @classmethod  # noqa: B027 - optional
    def fit_to_rig(cls, hands: Sequence[Hand]) -> None:
        """Called once for a rig. It raises `ShowHarnessError` if the arms cannot do the task."""

    @abstractmethod
    def lay_out(self, rng: np.random.Generator) -> None:
        """Place the props, drawing every random choice from `rng`."""

    @abstractmethod
    def succeeded(self) -> bool:
        """Whether the simulator's state, now, is what the instruction asks for."""

    def script(self, step: StepSize) -> Action:
        """The expert, which is optional: what to do next, going by the present state alone."""
        raise NotImplementedError

    def subtask(self) -> str:
        """What the expert is working on."""
        return ""

    def follow(self, command: str, step: StepSize) -> Action:
        """What to do for a subtask alone, where the task has such skills."""
        return self.script(step)

    def react(self) -> None:  # noqa: B027 - most tasks have nothing to count
        """Called after each move."""

    def mistaken(self) -> bool:
        """Whether, now, an arm holds something that the instruction does not name."""
        if not hasattr(self, "item"):
            return False
        others = self.world.loose() - {self.item.name}
        return any(hand.gripped() & others for hand in self.hands)

    def retold(self, step: StepSize, rng: np.random.Generator) -> tuple[str, Action] | None:
        """Another instruction for this moment, if there is one, and the expert's action for it."""
        return None
