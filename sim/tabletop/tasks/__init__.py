"""The built-in tasks, and the names that you need to write a task class of your own."""

from showharness.sim.tabletop.hand import Hand
from showharness.sim.tabletop.props import BOX, CYLINDER, SPHERE, Item, Receptacle
from showharness.sim.tabletop.tasks.base import Task
from showharness.sim.tabletop.world import World

__all__ = ["BOX", "CYLINDER", "SPHERE", "Hand", "Item", "Receptacle", "Task", "World"]
