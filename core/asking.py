"""Asking a person."""

from typing import Protocol


class Operator(Protocol):
    def choose(self, question: str, keys: str) -> str:
        """Wait for one of the keys. Enter is a newline."""


def confirm(operator: Operator, question: str) -> bool:
    return operator.choose(f"{question} [y/n]", "yn") == "y"
