"""A hosted model as a zero-shot policy.

The model knows the units (discrete actions, such as `MV_UP`) only from their written descriptions.
"""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from showharness.deploy.hosted.chat import HostedChat, HostedQuestion
from showharness.deploy.hosted.replies import ReplySchema
from showharness.deploy.plugins import Halt
from showharness.types import Decision, Observation
from showharness.units import Action, Unit, is_legal

SYMBOLS = {unit: f"U{string.ascii_uppercase[7 * i % len(Unit)]}" for i, unit in enumerate(Unit)}
"""Meaningless names for the units, UA to UP, for the `symbols` ablation.

The stride of 7 shuffles the letters, so that opposite units do not get neighbouring names.
"""


# The name and the docstring of this class would reach the model in the JSON schema.
class _Answer(ReplySchema):
    action: list[str]


@dataclass(frozen=True)
class HostedPolicy:
    """Asks a hosted model for each action. Without a valid answer, it halts the episode."""

    model: str
    chat: HostedChat

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [self._decide_one(observation) for observation in batch]

    def _decide_one(self, observation: Observation) -> Decision:
        names = SYMBOLS if self.chat.settings.symbols else {unit: unit.value for unit in Unit}
        units_by_name = {name: unit for unit, name in names.items()}
        arms = len(observation.arm_states)
        schema = _Answer.model_json_schema()
        schema["properties"]["action"]["items"]["enum"] = sorted(units_by_name)
        prompt = self._prompt(observation, names)
        question = HostedQuestion(self.model, prompt, observation.images, schema)
        try:
            action = self.chat.ask(question, partial(parse_action, units_by_name, arms))
        except Halt as halt:
            return Decision((Unit.STILL,) * arms, halt=str(halt))
        return Decision(action, "agent")

    def _prompt(self, observation: Observation, names: dict[Unit, str]) -> str:
        settings = self.chat.settings
        unit_lines = [f"{unit}: {unit.effect}" if settings.conventions else unit for unit in Unit]
        if settings.symbols:  # Sort, because the usual order reveals the pairs of opposites.
            unit_lines = sorted(_rename_units(line, names) for line in unit_lines)
        robot = _describe_robot(len(observation.arm_states))
        lines = [f"You control {robot}, one small step at a time. The units:", *unit_lines]
        lines.append(f"Task: {observation.task}")
        if observation.subtask:
            lines.append(f"Now: {observation.subtask}")
        lines += [_rename_units(note, names) for note in observation.notes]
        lines.append("Choose the next step: exactly one unit for each arm.")
        return "\n".join(lines)


def parse_action(units: dict[str, Unit], arms: int, reply: str) -> Action:
    """Parse a model's reply, which is either JSON or just the names of the units.

    Args:
        units: The units, by the names that the model was given.

    Raises:
        ValueError: If the reply is anything other than one legal unit for each arm.
    """
    words = _Answer.read(reply).action if reply.startswith("{") else reply.split()
    action = tuple(units[word] for word in words if word in units)
    if len(action) != len(words) or not is_legal(action, arms):
        raise ValueError(f"it is not exactly one legal unit for each of {arms} arm(s)")
    return action


def _rename_units(text: str, names: dict[Unit, str]) -> str:
    return re.sub(rf"\b({'|'.join(Unit)})\b", lambda match: names[Unit(match[0])], text)


def _describe_robot(arms: int) -> str:
    return "a robot arm" if arms == 1 else "two robot arms, named left first, which finish together"
