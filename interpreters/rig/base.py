"""Arms and cameras that work together."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

from showharness.interpreters.cameras import Camera
from showharness.interpreters.interpreter import Interpreter
from showharness.types import Setup


class Rig(ABC):
    """A rig set up for one task. Use it in a `with` block, on one thread."""

    setup: Setup
    interpreters: tuple[Interpreter, ...]
    """One an arm, left first."""
    cameras: Mapping[str, Camera]
    task_name: str
    max_steps: int
    """The task's step budget, at the default step size."""

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Get ready for an episode, and return its instruction."""

    @abstractmethod
    def succeeded(self) -> bool:
        """Whether the task is done, as things stand."""

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
