"""What every simulated task provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.sim.hand import Hand
from showharness.interpreters.sim.props import Item, Prop
from showharness.interpreters.sim.world import World
from showharness.units import Action

LIFTED_M = 0.05
"""An item counts as lifted with its underside this far above the table."""


class Task(ABC):
    """One layout of a task. Building it puts the props on the table."""

    arms: ClassVar[int] = 1
    props: ClassVar[tuple[Prop, ...]]
    max_steps: ClassVar[int]
    """At the default step size: at least twice what the expert needs."""
    retellable: ClassVar[bool] = False
    """Whether a layout suits several instructions."""
    counts: ClassVar[tuple[str, ...]] = ()
    """The attributes that `react` changes."""
    instruction: str
    item: Item
    """What is to be picked up."""

    def __init__(self, world: World, hands: Sequence[Hand], rng: np.random.Generator) -> None:
        self.world, self.hands = world, hands
        self.lay_out(rng)

    @abstractmethod
    def lay_out(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def succeeded(self) -> bool:
        """Whether the simulator's state, now, is what the instruction asks for."""

    @abstractmethod
    def script(self, step: StepSize) -> Action:
        """What to do next, going by the present state alone."""

    @abstractmethod
    def subtask(self) -> str:
        """What the script is at work on."""

    def follow(self, command: str, step: StepSize) -> Action:
        """What to do for a subtask alone, where the task has such skills."""
        return self.script(step)

    def react(self) -> None:  # noqa: B027 - most tasks have nothing to count
        """After each move."""

    def mistaken(self) -> bool:
        """Whether, now, an arm is at work on something that the instruction does not name."""
        others = self.world.loose() - {self.item.name}
        return any(hand.gripped() & others for hand in self.hands)

    def retold(self, step: StepSize, rng: np.random.Generator) -> tuple[str, Action]:
        """Another instruction for this moment, if there is one, and the expert's action for it."""
        return self.instruction, self.expert(step)

    def expert(self, step: StepSize, command: str = "") -> Action:
        """The script's action, with a way round any unit that the limits would refuse."""
        pairs = zip(self.hands, self.follow(command, step), strict=True)
        return tuple(hand.possible(unit, step) for hand, unit in pairs)
