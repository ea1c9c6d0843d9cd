"""Teach a robot arm a task from the keyboard."""

from showharness.errors import Fault, ShowHarnessError
from showharness.types import ArmState, Decision, Move, Observation, Policy, Setup
from showharness.units import Action, Unit

__version__ = "0.2.0"

__all__ = [
    "Action",
    "ArmState",
    "Decision",
    "Fault",
    "Move",
    "Observation",
    "Policy",
    "Setup",
    "ShowHarnessError",
    "Unit",
]
