"""The skills that scripted experts are made of. Each looks at the state and names one unit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint, Vector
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
"""Fingertips this far above an item's centre pass over it."""
FUNNEL_M, FUNNEL_SLOPE = 0.06, 0.25
"""From this far above an item the tolerance widens, as a high camera cannot judge millimetres."""
STRADDLE_M = 0.02
"""An item this close to the middle of the open fingers lies between them."""
YAW_SLACK = math.radians(20)
"""Closing fingers straighten an item that is turned by less than this."""


@dataclass(frozen=True)
class Hand:
    world: World
    arm: SimArm
    interpreter: Interpreter

    @property
    def tool(self) -> Setpoint:
        return Setpoint.of(self.arm.state())

    def holds(self, item: Item) -> bool:
        return self.tool.closed and self.arm.finger_bodies <= self.world.touching(item)

    def touches(self, item: Item) -> bool:
        return any(body.startswith(f"{self.arm.name}/") for body in self.world.touching(item))

    def rise(self, height: float) -> Unit | None:
        return Unit.MV_UP if self.tool.position[2] < height else None

    def lower(self, height: float, step: StepSize) -> Unit | None:
        """Go down for as long as that stays above `height`."""
        return Unit.MV_DOWN if self.tool.position[2] - step.metres >= height else None

    def slide(self, offset: Vector, step: StepSize, slack: float = 0) -> Unit | None:
        """The horizontal move that takes most off `offset`, unless it is small already."""
        gains = {
            unit: float(offset[:2] @ self.interpreter.direction(unit.shift)[:2])
            for unit in SHIFTS
            if unit.shift
        }
        best = max(gains, key=gains.__getitem__)
        return best if gains[best] > ALIGNED * step.metres + slack else None

    def turn(self, step: StepSize, yaw: float = 0) -> Unit | None:
        """The rotation toward pointing straight down, `yaw` radians from the usual way round."""
        goal = Rotation.from_euler("z", yaw) * self.arm.upright
        error = (goal * self.tool.rotation.inv()).as_rotvec()
        gains = {
            unit: float(error @ self.interpreter.direction(unit.turn))
            for unit in TURNS
            if unit.turn
        }
        best = max(gains, key=gains.__getitem__)
        return best if gains[best] > ALIGNED * step.radians else None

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
        if slide := self.slide(offset, step, FUNNEL_SLOPE * max(0, -offset[2] - FUNNEL_M)):
            along, across, _ = np.abs(tool.rotation.inv().apply(offset))
            straddling = across < STRADDLE_M and along < 2 * STRADDLE_M
            return slide if straddling else rise or slide
        if offset[2] > step.metres / 2:
            return Unit.MV_UP
        return self.lower(point[2] - 0.0025, step) or Unit.GRASP

    def _grip_yaw(self, item: Item) -> float:
        """The least yaw that sets the fingers square on the item's sides."""
        if not item.symmetry_degrees:
            return 0
        axes = self.world.axes(item)
        length = axes[1] if abs(axes[1, 2]) < 0.7 else axes[0]
        x, y, _ = self.arm.upright.inv().apply(length)
        yaw = math.remainder(-math.atan2(y, x), math.radians(item.symmetry_degrees))
        return yaw if abs(yaw) > YAW_SLACK else 0
