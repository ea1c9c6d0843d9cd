"""A scripted demonstrator that has the faults of a person at the keyboard.

A unit is one discrete action of one arm, such as `MV_UP`. The expert is a hand-written policy that
reads the simulator's state. A *stage* is the expert's next few actions that are of one kind: all
level moves, or the same action repeated.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Refusal
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Decision, Observation
from showharness.units import LEVEL_UNITS, Action, Unit

OVERSHOOT_CHANCE = 0.3
"""The chance that a key which is held for two steps or more is let go one or two steps late."""
MISSED_GRASP_CHANCE = 0.15
"""The chance that the height or the distance is misjudged on the way down to a grasp."""
MISJUDGED_STEPS = 2
"""The size of that error."""
MAX_STAGE_STEPS = 40


class KeyboardDemonstrator:
    """Follows the expert's route through one episode, as a person would type it.

    It holds one key at a time, takes the axes in any order, overshoots, and now and then misses a
    grasp. Its labels are what it executes, so the mistakes are in the data too.
    """

    def __init__(self, rig: Rig, step_size: StepSize, seed: int) -> None:
        self._rig = rig
        self._step_size = step_size
        self._rng = np.random.default_rng([seed, *b"keyboard"])  # not the layout's own generator
        self._presses = self._press_keys()

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [Decision(next(self._presses), "expert") for _ in batch]

    def _press_keys(self) -> Iterator[Action]:
        while True:
            stage, following = self._look_ahead()
            is_approach = Unit.MV_DOWN in stage[0] and Unit.GRASP in following
            if is_approach and self._rng.random() < MISSED_GRASP_CHANCE:
                yield from self._misjudged(stage)
                yield following
                continue
            runs = list(Counter(stage).items())
            for index in self._rng.permutation(len(runs)):
                action, length = runs[index]
                yield from [action] * (length + self._overshoot(action, length))

    def _look_ahead(self) -> tuple[list[Action], Action]:
        """Let the expert do its next stage, and undo it. Return the stage and the next action."""
        restore = require_snapshot(self._rig)
        stage: list[Action] = []
        action = self._rig.expert(self._step_size)
        while not stage or _is_same_stage(stage[0], action):
            stage.append(action)
            if len(stage) == MAX_STAGE_STEPS or not self._try(action):
                break
            action = self._rig.expert(self._step_size)
        restore()
        return stage, action

    def _try(self, action: Action) -> bool:
        """Execute an action without recording it. Return whether the stage can go on."""
        if not any(unit.translation or unit.rotation for unit in action):
            return False
        plan = self._rig.plan(action, self._step_size)
        return not isinstance(plan, Refusal) and self._rig.execute(plan, self._step_size)

    def _overshoot(self, action: Action, length: int) -> int:
        """Return how many steps too long a key is held. Near the table, people take care."""
        if length < 2 or Unit.MV_DOWN in action or self._rng.random() >= OVERSHOOT_CHANCE:
            return 0
        return int(self._rng.choice([1, 1, 2]))

    def _misjudged(self, descent: list[Action]) -> list[Action]:
        """Return a descent that stops too high, or that is too near or too far."""
        if self._rng.random() < 0.5:
            return descent[:-MISJUDGED_STEPS]
        slip = (Unit.MV_FWD, Unit.MV_BACK)[self._rng.integers(2)]
        aside = tuple(slip if unit is Unit.MV_DOWN else Unit.STILL for unit in descent[0])
        return [aside] * MISJUDGED_STEPS + descent


def require_snapshot(rig: Rig) -> Callable[[], None]:
    """Return a function that puts the rig back in its present state."""
    restore = rig.snapshot()
    if restore is None:
        raise ShowHarnessError(
            f"--style keyboard needs snapshots, and the simulator of {rig.task_name} takes none. "
            "Give it snapshot() and restore(), or leave out --style."
        )
    return restore


def _is_same_stage(first: Action, action: Action) -> bool:
    return action == first or {*LEVEL_UNITS, Unit.STILL}.issuperset(first + action)
