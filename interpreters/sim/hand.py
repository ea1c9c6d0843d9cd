"""The skills that scripted experts are made of. Each looks at the state and names one unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Refusal, Setpoint, Vector
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.sim.arm import SimArm
from showharness.interpreters.sim.props import Item
from showharness.interpreters.sim.world import World
from showharness.units import SHIFTS, TURNS, Unit

ALIGNED = 0.625
"""Close enough, in steps. It is over a half, so that a correction never has to be taken back."""
CARRY_M = 0.095
"""The height at which a held item clears all others."""
CLEAR_M = 0.0375
"""A tool point this far above an item's centre passes over it and its neighbours."""
FINGERTIP_M = 0.01
"""How far the fingers reach past the tool point."""
FUNNEL_M, FUNNEL_SLOPE = 0.06, 0.25
"""From this far above an item the tolerance widens, as a high camera cannot judge millimetres."""
ROOMY_M, ROOMY_SLACK = 0.04, 0.075
"""Fingers that open this much wider than a flat-sided item may be this many steps further off."""
NEAR_M = 0.05
"""Layouts leave this much room around an item."""
STRADDLE_M = 0.02
"""An item this close to the middle of the open fingers lies between them."""
YAW_SLACK = math.radians(20)
"""An item that is turned by less than this is gripped as it lies."""


@dataclass(frozen=True)
class Hand:
    world: World
    arm: SimArm
    interpreter: Interpreter

    @property
    def tool(self) -> Setpoint:
        return Setpoint.of(self.arm.state())

    def holds(self, item: Item) -> bool:
        return item.name in self.gripped()

    def gripped(self) -> set[str]:
        """The bodies that are between the closed fingers."""
        touched = map(self.world.contacts, self.arm.finger_bodies)
        return set.intersection(*touched) if self.tool.closed else set()

    def touches(self, item: Item) -> bool:
        return any(body.startswith(f"{self.arm.name}/") for body in self.world.touching(item))

    def rise(self, height: float) -> Unit | None:
        return Unit.MV_UP if self.tool.position[2] < height else None

    def lower(self, height: float, step: StepSize) -> Unit | None:
        """Go down for as long as that stays above `height`."""
        return Unit.MV_DOWN if self.tool.position[2] - step.metres >= height else None

    def slide(self, offset: Vector, step: StepSize, slack: float = 0) -> Unit | None:
        """The horizontal move that takes most off `offset`, unless it is small already."""
        useful = self._toward(offset * (1, 1, 0), SHIFTS, ALIGNED * step.metres + slack)
        return next(iter(useful), None)

    def turn(self, step: StepSize, yaw: float = 0) -> Unit | None:
        """The rotation toward pointing straight down, `yaw` radians from the usual way round."""
        return next(iter(self._toward(self._twist(yaw), TURNS, ALIGNED * step.radians)), None)

    def possible(self, unit: Unit, step: StepSize) -> Unit:
        """`unit` or, if it would be refused, a step toward upright and home."""
        if not isinstance(self.interpreter.plan(unit, step), Refusal):
            return unit
        turns = self._toward(self._twist(0), TURNS, step.radians / 2)
        shifts = self._toward(self.arm.spec.home - self.tool.position, SHIFTS, step.metres / 2)
        ways = (
            u for u in turns + shifts if not isinstance(self.interpreter.plan(u, step), Refusal)
        )
        return next(ways, Unit.STILL)

    def pick(self, item: Item, step: StepSize, point: Vector | None = None) -> Unit:
        """Work toward holding `item` at `point`, by default its centre."""
        tool = self.tool
        if tool.closed:
            return Unit.RELEASE
        point = self.world.position(item) if point is None else point
        offset = point - tool.position
        rise = self.rise(point[2] + CLEAR_M)
        if turn := self.turn(step, self._grip_yaw(item)):
            return rise or turn
        slack = FUNNEL_SLOPE * max(0, -offset[2] - FUNNEL_M)
        if item.symmetry_degrees and self.arm.opening > ROOMY_M + 2 * item.half[0]:
            slack += ROOMY_SLACK * step.metres
        if slide := self.slide(offset, step, slack):
            along, across, _ = np.abs(tool.rotation.inv().apply(offset))
            near = max(along, across) < NEAR_M
            free = across < STRADDLE_M or -offset[2] > item.half[2] + FINGERTIP_M
            return slide if near and free else rise or slide
        if offset[2] > step.metres / 2:
            return Unit.MV_UP
        return self.lower(point[2] - 0.0025, step) or Unit.GRASP

    def _toward(self, error: Vector, units: Sequence[Unit], least: float) -> list[Unit]:
        """The units that take more than `least` off an error, best first."""
        axes = {unit: axis for unit in units if (axis := unit.shift or unit.turn)}
        gains = {unit: error @ self.interpreter.direction(axis) for unit, axis in axes.items()}
        return sorted((u for u in units if gains[u] > least), key=lambda unit: -gains[unit])

    def _twist(self, yaw: float) -> Vector:
        goal = Rotation.from_euler("z", yaw) * self.arm.upright
        twist: Vector = (goal * self.tool.rotation.inv()).as_rotvec()
        return twist

    def _grip_yaw(self, item: Item) -> float:
        """The least yaw that sets the fingers square on the item's sides."""
        if not item.symmetry_degrees:
            return 0
        axes = self.world.axes(item)
        length = axes[1] if abs(axes[1, 2]) < 0.7 else axes[0]
        x, y, _ = self.arm.upright.inv().apply(length)
        yaw = math.remainder(-math.atan2(y, x), math.radians(item.symmetry_degrees))
        return yaw if abs(yaw) > YAW_SLACK else 0
