"""The skills that scripted experts are made of. Each looks at the state and names one unit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Setpoint, Vector
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.simulator import units_toward
from showharness.sim.tabletop.arm import SimArm
from showharness.sim.tabletop.props import Item
from showharness.sim.tabletop.world import World
from showharness.units import TURNS, Unit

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
    heading: float
    """The direction of `MV_FWD`, in radians about z."""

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
        useful = units_toward(offset * (1, 1, 0), ALIGNED * step.metres + slack, self.heading)
        return next(iter(useful), None)

    def turn(self, step: StepSize, yaw: float = 0) -> Unit | None:
        """The rotation toward pointing straight down, `yaw` radians from the usual way round."""
        useful = units_toward(self._twist(yaw), ALIGNED * step.radians, self.heading, TURNS)
        return next(iter(useful), None)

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
