"""The tasks `press` and `fetch`, which need memory: one picture does not show what to do next.

They are meant for a planner, so their experts can also carry out one named subtask at a time.

The scripted expert chooses units (discrete actions, such as `MV_UP`) with the skills of `Hand`.
Each skill returns the next unit, or None when it is finished. So `a or b or c` means "do a until
it is finished, then b, then c", and `if hand.rise(height)` means "if the tool is still too low".
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

import numpy as np

from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_HEIGHT_M
from showharness.sim.tabletop.props import BUTTON, CUPS, SMALL_CUBE, Cup, Item, Prop
from showharness.sim.tabletop.tasks.base import LIFTED_HEIGHT_M, Task
from showharness.units import Action, Unit

Skill = Callable[[StepSize], Unit | None]
"""Returns the next unit for one subtask, or None when that subtask is done."""

PRESS_SUBTASK = "press the button"
RISE_SUBTASK = "rise from the button"
SET_ASIDE_SUBTASK = "set the cup aside"
LIFT_SUBTASK = "lift the red cube"

PRESSED_DEPTH_M = 0.008
"""A press counts when the button goes deeper than this."""
RELEASED_DEPTH_M = 0.003
"""The button must come back up to this depth before another press can count."""
PEEK_HEIGHT_M = 0.008
"""Raising a wrong cup higher than this counts as looking under it."""
CUP_POSITIONS_M = np.array([(0.075, 0.08), (0.075, -0.08), (-0.075, 0.08), (-0.075, -0.08)])
"""The x and y of each cup, in the order of `CUPS`."""
SET_ASIDE_Y_M = 0.17
"""The expert sets a cup down this far to the left or right of the origin."""
GRIP_OFFSET_M = np.array([0, 0, 0.002])
"""The expert grips a little above an item's centre, to keep its aim inside the workspace."""


class PressTask(Task):
    """Press a button 2 to 5 times. It looks the same after each press, so a policy must count."""

    props: ClassVar[tuple[Prop, ...]] = (BUTTON,)
    max_steps = 80
    needs_grasp = False
    counts: ClassVar[tuple[str, ...]] = ("presses", "down")  # the attributes that snapshots store
    presses = 0
    """The number of presses so far."""
    down = False
    """Whether the button is pressed at this moment."""

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(BUTTON, rng.uniform(-0.06, 0.06, 2))  # x and y, in metres
        self.required_presses = int(rng.integers(2, 6))
        self.instruction = f"Press the button {self.required_presses} times."

    def react(self) -> None:
        depth = self.world.data.joint(BUTTON.name).qpos[0]
        # Two thresholds give hysteresis, so that a button that trembles is counted only once.
        threshold = RELEASED_DEPTH_M if self.down else PRESSED_DEPTH_M
        is_down = bool(depth > threshold)
        if is_down and not self.down:
            self.presses += 1
        self.down = is_down

    def succeeded(self) -> bool:
        return self.presses == self.required_presses and not self.down

    def wrong_object(self) -> bool:
        return False

    def subtask(self) -> str:
        return RISE_SUBTASK if self.down or self.presses >= self.required_presses else PRESS_SUBTASK

    def script(self, step: StepSize) -> Action:
        skill = self._skills()[self.subtask()]
        return (skill(step) or Unit.DONE,)

    def script_for_subtask(self, subtask: str, step: StepSize) -> Action:
        """Do only this subtask, and then keep still. For an unknown subtask, do the whole task."""
        skill = self._skills().get(subtask)
        if skill is None:
            return self.script(step)
        return (skill(step) or Unit.STILL,)

    def _skills(self) -> Mapping[str, Skill]:
        """Return the skill that carries out each subtask."""
        return {PRESS_SUBTASK: self._press, RISE_SUBTASK: self._rise_from_button}

    def _press(self, step: StepSize) -> Unit | None:
        (hand,) = self.hands
        if self.down:
            return None
        align = hand.turn(step) or hand.slide(self._offset_from_tool(BUTTON), step)
        if align:
            return hand.rise(CARRY_HEIGHT_M) or align
        return Unit.MV_DOWN

    def _rise_from_button(self, step: StepSize) -> Unit | None:
        return Unit.MV_UP if self.down else None

    def _offset_from_tool(self, prop: Prop) -> Vector:
        return self.world.position(prop) - self.hands[0].tool.position


class FetchTask(PressTask):
    """Press a button, and then lift a cube that has been hidden.

    The first press makes four identical cups appear, one of them over the cube. A policy must
    remember where the cube was, because lifting any other cup fails the task.
    """

    item = SMALL_CUBE
    props = (BUTTON, SMALL_CUBE, *CUPS)
    max_steps = 130
    needs_grasp = True
    instruction = "Press the button, then fetch the red cube."
    counts = (*PressTask.counts, "covered", "peeked")
    covered = False
    """Whether the cups have appeared on the table."""
    peeked = False
    """Whether a wrong cup has ever been lifted."""
    cup: Cup
    """The cup that hides the cube."""

    def lay_out(self, rng: np.random.Generator) -> None:
        self.world.place(BUTTON, (0, 0))
        # Move each cup at random by up to 4 mm along x and y.
        self._cup_positions = CUP_POSITIONS_M + rng.uniform(-0.004, 0.004, CUP_POSITIONS_M.shape)
        index = rng.integers(len(CUPS))
        self.cup = CUPS[index]
        self.world.place(self.item, self._cup_positions[index])
        for cup, xy in zip(CUPS, self._cup_positions, strict=True):
            self.world.hide(cup, xy)

    def react(self) -> None:
        super().react()
        if self.presses and not self.covered:
            for cup, xy in zip(CUPS, self._cup_positions, strict=True):
                self.world.place(cup, xy)
            self.world.refresh()
            self.covered = True
        if any(self._underside_height(cup) > PEEK_HEIGHT_M for cup in CUPS if cup != self.cup):
            self.peeked = True

    def succeeded(self) -> bool:
        is_lifted = self._underside_height(self.item) >= LIFTED_HEIGHT_M
        return self.hands[0].holds(self.item) and is_lifted and self.covered and not self.peeked

    def wrong_object(self) -> bool:
        return self.peeked

    def subtask(self) -> str:
        if self.down:
            return RISE_SUBTASK
        if not self.covered:
            return PRESS_SUBTASK
        held = self._held_cup()
        if held and (held != self.cup or self._cube_is_exposed() or self._is_raised(held)):
            return SET_ASIDE_SUBTASK
        return LIFT_SUBTASK if self._cube_is_exposed() else f"take the {self.cup.name}"

    def _skills(self) -> Mapping[str, Skill]:
        skills = dict(super()._skills())
        for cup in CUPS:
            skills[f"take the {cup.name}"] = partial(self._pick_and_raise, cup)
        skills[SET_ASIDE_SUBTASK] = self._set_cup_aside
        skills[LIFT_SUBTASK] = partial(self._pick_and_raise, self.item)
        return skills

    def _pick_and_raise(self, item: Item, step: StepSize) -> Unit | None:
        (hand,) = self.hands
        if hand.holds(item):
            return None if self._is_raised(item) else Unit.MV_UP
        is_far = np.hypot(*self._offset_from_tool(item)[:2]) > 2 * step.metres
        if is_far and not hand.tool.closed and hand.rise(CARRY_HEIGHT_M):
            return Unit.MV_UP  # to pass over the button
        return hand.pick(item, step, self.world.position(item) + GRIP_OFFSET_M)

    def _set_cup_aside(self, step: StepSize) -> Unit | None:
        (hand,) = self.hands
        cup = self._held_cup()
        if cup is None:
            return None
        position = self.world.position(cup)
        destination = (0, np.copysign(SET_ASIDE_Y_M, position[1]), 0)  # on the nearer side
        slide = hand.slide(destination - position, step)
        if slide:
            return slide if self._is_raised(cup) else Unit.MV_UP
        # Lower the cup while there is room for one more step, with a margin of 10%.
        return Unit.MV_DOWN if self._underside_height(cup) > 1.1 * step.metres else Unit.RELEASE

    def _held_cup(self) -> Cup | None:
        return next((cup for cup in CUPS if self.hands[0].holds(cup)), None)

    def _cube_is_exposed(self) -> bool:
        """Return whether the cube's cup has moved off it, seen from above."""
        offset = self.world.position(self.cup) - self.world.position(self.item)
        return bool(np.hypot(*offset[:2]) > self.cup.footprint_radius)

    def _is_raised(self, item: Item) -> bool:
        """Return whether an item is lifted, with a margin of 10%."""
        return self._underside_height(item) >= 1.1 * LIFTED_HEIGHT_M

    def _underside_height(self, item: Item) -> float:
        return float(self.world.position(item)[2] - item.half[2])
