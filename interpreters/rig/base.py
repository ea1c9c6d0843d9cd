"""Arms and cameras that work together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from showharness.interpreters.arms import Motion, Refusal, Setpoint
from showharness.interpreters.cameras import Camera
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.types import Setup
from showharness.units import Action


class Rig(ABC):
    """A rig set up for one task. Use it in a `with` block, on one thread."""

    setup: Setup
    interpreters: tuple[Interpreter, ...]
    """One an arm, left first."""
    homes: tuple[Setpoint, ...]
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

    @abstractmethod
    def snapshot(self) -> Callable[[], None]:
        """A function that takes back any `reset` that follows."""

    @property
    def setpoints(self) -> tuple[Setpoint, ...]:
        return tuple(interpreter.setpoint for interpreter in self.interpreters)

    def plan(self, action: Action, step: StepSize) -> list[Motion] | Refusal:
        """A motion for every arm, or why none may move."""
        plans = [i.plan(unit, step) for i, unit in zip(self.interpreters, action, strict=True)]
        pairs = zip(action, plans, strict=True)
        if reasons := [f"{unit}: {p.reason}" for unit, p in pairs if isinstance(p, Refusal)]:
            return Refusal("; ".join(reasons))
        return [plan for plan in plans if isinstance(plan, Motion)]

    def execute(self, motions: Sequence[Motion], step: StepSize) -> bool:
        """Move all arms together, and return whether each arrived."""
        for interpreter, motion in zip(self.interpreters, motions, strict=True):
            interpreter.start(motion)
        arrived = [interpreter.finish(step) for interpreter in self.interpreters]
        return all(arrived)

    def step_back(self, setpoints: Sequence[Setpoint], step: StepSize) -> bool:
        """Return to the setpoints that the last step left, if the limits let every arm."""
        plans = [i.plan_to(to) for i, to in zip(self.interpreters, setpoints, strict=True)]
        motions = [plan for plan in plans if isinstance(plan, Motion)]
        return len(motions) == len(plans) and self.execute(motions, step)

    def hold(self) -> None:
        for interpreter in self.interpreters:
            interpreter.hold()

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
