"""The instruction and the subtask that the operator has chosen."""

from collections.abc import Sequence
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.text import clean_task, read_text


def read_tasks(file: Path) -> list[str]:
    """Return the instructions or the subtasks in a text file, which has one on each line."""
    lines = [clean_task(line) for line in read_text(file).splitlines()]
    tasks = [line for line in lines if line]
    if not tasks:
        raise ShowHarnessError(f"{file} holds no task. Write one on each line.")
    return tasks


class TaskChoice:
    """Decides the instruction of each episode: a typed one, a selected one, or the rig's own.

    Args:
        tasks: A list of instructions to select from. The first is selected at the start.
    """

    def __init__(self, tasks: Sequence[str] = ()) -> None:
        self.tasks = tasks
        self._index = 0
        self._selected = tasks[0] if tasks else ""
        self.typed = ""
        """The operator's correction, while it holds."""
        self._corrected = ""
        """The rig's instruction when the correction was typed."""

    def for_layout(self, rig_instruction: str) -> str:
        """Return the instruction for a layout. A correction ends when the rig asks for another."""
        if rig_instruction != self._corrected:
            self.typed = ""
        return self.typed or self._selected or rig_instruction

    def correct(self, text: str, rig_instruction: str) -> None:
        """Replace an instruction of the rig with a typed one. An empty text brings it back."""
        self.typed = clean_task(text)
        self._corrected = rig_instruction
        if not self.typed:
            self._selected = ""

    def select(self, text: str) -> None:
        """Use this instruction for every layout. An empty text brings back the rig's own."""
        self._selected = clean_task(text)
        self.typed = ""

    def neighbour(self, offset: int) -> str:
        """Go to the next (1) or the previous (-1) instruction of the list, and return it."""
        if not self.tasks:
            raise ShowHarnessError("There is no list of tasks. Give one with --tasks FILE.")
        self._index = (self._index + offset) % len(self.tasks)
        return self.tasks[self._index]
