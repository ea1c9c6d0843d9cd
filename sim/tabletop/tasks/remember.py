"""Tasks that the present picture cannot decide. Their experts also carry out single commands."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_M
from showharness.sim.tabletop.props import BUTTON, CUPS, SMALL_CUBE, Cup, Item, Prop
from showharness.sim.tabletop.tasks.base import LIFTED_M, Task
from showharness.units import Action, Unit

Skill = Callable[[StepSize], Unit | None]
"""None once its work is done."""

PRESS, RISE = "press the button", "rise from the button"
ASIDE, LIFT = "set the cup aside", "lift the red cube"
PRESSED_M, SPRUNG_M = 0.008, 0.003
"""A press counts at this depth, and the next once the button has come back up to that."""
PLACES = np.array([(0.075, 0.08), (0.075, -0.08), (-0.075, 0.08), (-0.075, -0.08)])
ASIDE_M = 0.17
GRIP = np.array([0, 0, 0.002])
"""The cube's centre is below the workspace."""


class Press(Task):
    """The button looks the same after each press."""

    props: ClassVar[tuple[Prop, ...]] = (BUTTON,)
    max_steps = 80
    counts: ClassVar[tuple[str, ...]] = ("presses", "down")
    presses, down = 0, False

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(BUTTON, rng.uniform(-0.06, 0.06, 2))
        self.wanted = int(rng.integers(2, 6))
        self.instruction = f"Press the button {self.wanted} times."

    def react(self) -> None:
        depth = self.world.data.joint(BUTTON.name).qpos[0]
        down = bool(depth > (SPRUNG_M if self.down else PRESSED_M))
        self.presses, self.down = self.presses + (down and not self.down), down

    def succeeded(self) -> bool:
        return self.presses == self.wanted and not self.down

    def mistaken(self) -> bool:
        return False

    def subtask(self) -> str:
        return RISE if self.down or self.presses >= self.wanted else PRESS

    def script(self, step: StepSize) -> Action:
        return (self._skills()[self.subtask()](step) or Unit.DONE,)

    def follow(self, command: str, step: StepSize) -> Action:
        if skill := self._skills().get(command):
            return (skill(step) or Unit.STILL,)
        return self.script(step)

    def _skills(self) -> Mapping[str, Skill]:
        return {PRESS: self._press, RISE: lambda _: Unit.MV_UP if self.down else None}

    def _press(self, step: StepSize) -> Unit | None:
        (hand,) = self.hands
        if self.down:
            return None
        if move := hand.turn(step) or hand.slide(self._from_tool(BUTTON.name), step):
            return hand.rise(CARRY_M) or move
        return Unit.MV_DOWN

    def _from_tool(self, body: str) -> Vector:
        return np.array(self.world.data.body(body).xpos - self.hands[0].tool.position)


class Fetch(Press):
    """The first press sets four like cups down, one over the cube. No other may be lifted."""

    item = SMALL_CUBE
    props = (BUTTON, SMALL_CUBE, *CUPS)
    max_steps = 130
    instruction = "Press the button, then fetch the red cube."
    counts = (*Press.counts, "covered", "peeked")
    covered = peeked = False

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(BUTTON, (0, 0))
        self._spots = PLACES + rng.uniform(-0.004, 0.004, PLACES.shape)
        self.cup = CUPS[place := rng.integers(len(CUPS))]
        self.world.place(self.item, self._spots[place])
        for cup, spot in zip(CUPS, self._spots, strict=True):
            self.world.stow(cup, spot)

    def react(self) -> None:
        super().react()
        if self.presses and not self.covered:
            for cup, spot in zip(CUPS, self._spots, strict=True):
                self.world.place(cup, spot)
            self.world.refresh()
            self.covered = True
        self.peeked |= any(self._height(cup) > PRESSED_M for cup in CUPS if cup != self.cup)

    def succeeded(self) -> bool:
        fetched = self.hands[0].holds(self.item) and self._height(self.item) >= LIFTED_M
        return fetched and self.covered and not self.peeked

    def mistaken(self) -> bool:
        return self.peeked

    def subtask(self) -> str:
        if self.down or not self.covered:
            return RISE if self.down else PRESS
        if (cup := self._held()) and (cup != self.cup or self._bare() or self._up(cup)):
            return ASIDE
        return LIFT if self._bare() else f"take the {self.cup.name}"

    def _skills(self) -> Mapping[str, Skill]:
        takes = {f"take the {cup.name}": partial(self._take, cup) for cup in CUPS}
        lift = partial(self._take, self.item)
        return {**super()._skills(), **takes, ASIDE: self._set_aside, LIFT: lift}

    def _take(self, item: Item, step: StepSize) -> Unit | None:
        (hand,) = self.hands
        if hand.holds(item):
            return None if self._up(item) else Unit.MV_UP
        far = np.hypot(*self._from_tool(item.name)[:2]) > 2 * step.metres
        over_button = hand.rise(CARRY_M) if far and not hand.tool.closed else None
        return over_button or hand.pick(item, step, self.world.position(item) + GRIP)

    def _set_aside(self, step: StepSize) -> Unit | None:
        (hand,) = self.hands
        if not (cup := self._held()):
            return None
        at = self.world.position(cup)
        if slide := hand.slide((0, np.copysign(ASIDE_M, at[1]), 0) - at, step):
            return slide if self._up(cup) else Unit.MV_UP
        return Unit.MV_DOWN if self._height(cup) > 1.1 * step.metres else Unit.RELEASE

    def _held(self) -> Cup | None:
        return next(filter(self.hands[0].holds, CUPS), None)

    def _bare(self) -> bool:
        apart = self.world.position(self.cup) - self.world.position(self.item)
        return bool(np.hypot(*apart[:2]) > self.cup.reach)

    def _up(self, item: Item) -> bool:
        return self._height(item) >= 1.1 * LIFTED_M

    def _height(self, item: Item) -> float:
        """Of its underside."""
        return float(self.world.position(item)[2] - item.half[2])
