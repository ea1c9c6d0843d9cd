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
        raise ShowHarnessError(f"{file} holds no task or subtask. Write one on each line.")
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
        self._next_selected: str | None = None
        self.typed = ""
        """The operator's correction, while it holds."""
        self._rig_instruction = ""

    @property
    def instruction(self) -> str:
        """The instruction of the episode that began last."""
        return self.typed or self._selected or self._rig_instruction

    def begin_episode(self, rig_instruction: str) -> None:
        """A correction ends when the rig asks for something else, or another task is selected."""
        if self._next_selected is not None:
            self._selected, self._next_selected, self.typed = self._next_selected, None, ""
        if rig_instruction != self._rig_instruction:
            self._rig_instruction, self.typed = rig_instruction, ""

    def correct(self, text: str, rig_instruction: str) -> None:
        """Replace the open episode's instruction. An empty text ends an earlier correction."""
        self.typed = clean_task(text)
        self._rig_instruction = rig_instruction

    def select(self, text: str) -> None:
        """Use this instruction from the next `begin_episode`. With "", the rig's own is used."""
        self._next_selected = clean_task(text)

    def neighbour(self, offset: int) -> str:
        """Go to the next (1) or the previous (-1) instruction of the list, and return it."""
        if not self.tasks:
            raise ShowHarnessError("There is no list of tasks. Give one with --tasks FILE.")
        self._index = (self._index + offset) % len(self.tasks)
        return self.tasks[self._index]
