"""A hosted model as a policy, with no training: the written conventions are all that it has."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from showharness.deploy.hosted.chat import Chat, Question
from showharness.deploy.hosted.replies import Form
from showharness.deploy.plugins import Halt
from showharness.types import Decision, Observation
from showharness.units import Action, Unit, is_legal

SYMBOLS = {unit: f"U{string.ascii_uppercase[7 * i % len(Unit)]}" for i, unit in enumerate(Unit)}
"""In an order that gives no pair of opposites away."""


class _Answer(Form):
    action: list[str]


@dataclass(frozen=True)
class Hosted:
    model: str
    chat: Chat

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [self._decision(seen) for seen in batch]

    def _decision(self, seen: Observation) -> Decision:
        names = SYMBOLS if self.chat.settings.symbols else {unit: unit.value for unit in Unit}
        units, arms = {name: unit for unit, name in names.items()}, len(seen.arm_states)
        schema = _Answer.model_json_schema()
        schema["properties"]["action"]["items"]["enum"] = sorted(units)
        question = Question(self.model, self._prompt(seen, names), seen.images, schema)
        try:
            return Decision(self.chat.ask(question, partial(read_action, units, arms)), "agent")
        except Halt as halt:
            return Decision((Unit.STILL,) * arms, halt=str(halt))

    def _prompt(self, seen: Observation, names: dict[Unit, str]) -> str:
        def renamed(text: str) -> str:
            return re.sub(rf"\b({'|'.join(Unit)})\b", lambda found: names[Unit(found[0])], text)

        explained = self.chat.settings.conventions
        units = (f"{unit}: {unit.effect}" if explained else unit for unit in Unit)
        lines = [
            f"You control {role(len(seen.arm_states))}, one small step at a time. The units:",
            *(sorted(map(renamed, units)) if self.chat.settings.symbols else units),
            f"Task: {seen.task}",
            *([f"Now: {seen.subtask}"] if seen.subtask else []),
            *map(renamed, seen.notes),
            "Choose the next step: exactly one unit for each arm.",
        ]
        return "\n".join(lines)


def role(arms: int) -> str:
    return "a robot arm" if arms == 1 else "two robot arms, named left first, which finish together"


def read_action(units: dict[str, Unit], arms: int, reply: str) -> Action:
    words = _Answer.read(reply).action if reply.startswith("{") else reply.split()
    action = tuple(units[word] for word in words if word in units)
    if len(action) != len(words) or not is_legal(action, arms):
        raise ValueError(f"it is not exactly one legal unit for each of {arms} arm(s)")
    return action
