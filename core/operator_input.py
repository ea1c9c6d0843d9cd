"""Asks questions of the person who operates the robot, in a terminal or in a graphical window."""

from typing import Protocol

DECLINED_MESSAGE = "Stopped, because you answered no. The arm is held."
"""The error for an operator who does not confirm a move."""


class Operator(Protocol):
    """A person who answers questions by pressing a key."""

    def choose(self, question: str, keys: str) -> str:
        """Show the question, wait until one of `keys` is pressed, and return that key.

        `keys` has one character for each key. The Enter key is the newline character.
        """


def confirm(operator: Operator, question: str) -> bool:
    """Ask a yes-or-no question, and return True for yes."""
    return operator.choose(f"{question} [y/n]", "yn") == "y"
