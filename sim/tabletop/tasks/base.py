"""The base class of tabletop tasks. docs/own-task.md explains how to write one.

A prop is an object on the table. The expert is a scripted policy that reads the true state of
the scene. A unit is one discrete action of one arm, such as `MV_UP`.
"""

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

LIFTED_HEIGHT_M = 0.05
"""An item counts as lifted when its underside is this far above the table."""


class Task(ABC):
    """A tabletop task: its props, its random layout, its success test and its scripted expert.

    Each episode has a new instance, and creating it puts the props on the table.
    """

    arms: ClassVar[int] = 1
    """The number of arms that the rig must have."""
    props: ClassVar[tuple[Prop, ...]]
    """The objects on the table."""
    max_steps: ClassVar[int] = 100
    """The step limit at the default step size. Allow at least twice the steps the expert needs."""
    needs_grasp: ClassVar[bool] = True
    """If false, the task is done by pushing, so an empty gripper is no cause of a failure."""
    counts: ClassVar[tuple[str, ...]] = ()
    """The names of the attributes that `react` changes. A snapshot stores their values."""
    digest: ClassVar[str] = ""
    """For a task from a file: a hash of the file and its meshes."""
    instruction: str
    """What the policy is told to do. Set it on the class, or in `lay_out`."""
    item: Item
    """The item to pick up. Leave it unset if the task has no such item."""

    def __init__(self, world: World, hands: Sequence[Hand], rng: np.random.Generator) -> None:
        self.world = world
        self.hands = hands
        self.lay_out(rng)
        if not getattr(self, "instruction", ""):
            raise ShowHarnessError(f"{type(self).__name__} must set instruction, a sentence.")

    @classmethod  # noqa: B027 - optional
    def fit_to_rig(cls, hands: Sequence[Hand]) -> None:
        """Prepare the task for a rig's arms. This is called once, when the rig opens.

        Raises:
            ShowHarnessError: If these arms cannot do the task.
        """

    @abstractmethod
    def lay_out(self, rng: np.random.Generator) -> None:
        """Place the props, drawing every random choice from `rng`."""

    @abstractmethod
    def succeeded(self) -> bool:
        """Return whether the present state is what the instruction asks for."""

    def script(self, step: StepSize) -> Action:
        """Return the expert's next unit for each arm. A task need not have an expert.

        Decide from the present state alone, because the expert is also asked for the right action
        in states that a learned policy reached.
        """
        raise NotImplementedError

    def subtask(self) -> str:
        """Return, in words, what the expert is working on."""
        return ""

    def script_for_subtask(self, subtask: str, step: StepSize) -> Action:
        """Return the expert's action for a planner's subtask. By default, ignore the subtask."""
        return self.script(step)

    def react(self) -> None:  # noqa: B027 - most tasks have nothing to update
        """Update the task's own state, such as a count of presses. This runs after each move."""

    def wrong_object(self) -> bool:
        """Return whether an arm holds something that the instruction does not name."""
        if not hasattr(self, "item"):
            return False
        other_items = self.world.loose_item_names() - {self.item.name}
        return any(hand.gripped_bodies() & other_items for hand in self.hands)

    def other_instruction(
        self, step: StepSize, rng: np.random.Generator
    ) -> tuple[str, Action] | None:
        """Return another instruction for this scene, with the expert's action for that instruction.

        Return None if the task has no other instruction.
        """
        return None
