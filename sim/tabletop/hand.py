"""The skills that scripted experts are built from, such as rising, sliding and picking up.

An expert is a policy that reads the true state of the scene. It returns the next unit, which is one
discrete action, such as `MV_UP`. The "tool point" is between the fingertips. A prop is an object on
the table, and an item is a prop that an arm can pick up. `slack` is extra position tolerance.
"""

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
from showharness.units import ROTATIONS, Unit

TOLERANCE_STEPS = 0.625
"""An error smaller than this many steps is not corrected.

The value is over half a step, so that no correction overshoots and has to be undone.
"""
CARRY_HEIGHT_M = 0.095
"""The height of the tool point at which a held item passes over all other props."""
HOVER_HEIGHT_M = 0.0375
"""This far above an item's centre, the open fingers pass over the item and its neighbours."""
FINGERTIP_M = 0.01
"""How far the fingers reach past the tool point."""
PRECISE_AIM_HEIGHT_M = 0.06
"""When the tool is more than this far above an item, the expert allows a larger horizontal error.

The reason is that a camera cannot show an error of a few millimetres from that height.
"""
EXTRA_TOLERANCE_PER_HEIGHT = 0.25
"""The extra horizontal tolerance, in metres for each metre above `PRECISE_AIM_HEIGHT_M`."""
WIDE_OPENING_MARGIN_M = 0.04
"""Fingers that open this much wider than a flat-sided item need a less exact aim."""
WIDE_OPENING_TOLERANCE_STEPS = 0.075
"""The extra horizontal tolerance, in steps, for fingers that have `WIDE_OPENING_MARGIN_M`."""
NEAR_ITEM_M = 0.05
"""Layouts leave this much free room around an item, so the tool need not rise to move there."""
BETWEEN_FINGERS_M = 0.02
"""An item this close to the middle of the open fingers lies between them."""
GRASP_DEPTH_M = 0.0025
"""The tool point may go this far below the point that it is to grasp."""
YAW_TOLERANCE_RAD = math.radians(20)
"""An item that is turned by less than this is gripped without turning the wrist."""
MAX_LEVEL_AXIS_Z = 0.7
"""A unit vector counts as horizontal if its z is smaller than this: a slope of about 45 degrees."""


@dataclass(frozen=True)
class Hand:
    """The expert's view of one arm: what it holds, and which unit brings it closer to a goal.

    The skills `rise`, `lower`, `slide` and `turn` move nothing themselves. Each returns the next
    unit, or None when its goal is reached. So `hand.rise(height) or hand.slide(offset, step)`
    means "first rise, then slide". Lengths are in metres, in the world frame.
    """

    world: World
    arm: SimArm
    heading: float
    """The direction of `MV_FWD`, in radians about z from the x axis."""

    @property
    def tool(self) -> Setpoint:
        """The measured pose of the tool point, and whether the gripper is closed."""
        return Setpoint.from_state(self.arm.state())

    def holds(self, item: Item) -> bool:
        """Return whether the item is between the closed fingers."""
        return item.name in self.gripped_bodies()

    def gripped_bodies(self) -> set[str]:
        """Return the names of the bodies that touch both fingers of the closed gripper."""
        if not self.tool.closed:
            return set()
        contacts = [self.world.contacts(finger) for finger in self.arm.finger_bodies]
        return set.intersection(*contacts)

    def touches(self, item: Item) -> bool:
        """Return whether any part of the arm touches the item."""
        return any(body.startswith(f"{self.arm.name}/") for body in self.world.touching(item))

    def rise(self, height: float) -> Unit | None:
        """Move up until the tool point is at `height` or above."""
        return Unit.MV_UP if self.tool.position[2] < height else None

    def lower(self, height: float, step: StepSize) -> Unit | None:
        """Move down until one more step would take the tool point below `height`."""
        return Unit.MV_DOWN if self.tool.position[2] - step.metres >= height else None

    def slide(self, offset: Vector, step: StepSize, slack: float = 0) -> Unit | None:
        """Move horizontally, in the direction that reduces `offset` the most.

        Args:
            offset: The goal minus the present position. Its z is ignored.
            step: The size of one move.
            slack: Extra tolerance, in metres.
        """
        tolerance = TOLERANCE_STEPS * step.metres + slack
        units = units_toward(offset * (1, 1, 0), tolerance, self.heading)
        return units[0] if units else None

    def turn(self, step: StepSize, yaw: float = 0) -> Unit | None:
        """Turn until the tool points straight down, `yaw` radians about z from `SimArm.upright`."""
        goal = Rotation.from_euler("z", yaw) * self.arm.upright
        error = (goal * self.tool.rotation.inv()).as_rotvec()
        units = units_toward(error, TOLERANCE_STEPS * step.radians, self.heading, ROTATIONS)
        return units[0] if units else None

    def pick(self, item: Item, step: StepSize, point: Vector | None = None) -> Unit:
        """Return the next unit toward grasping an item: open, turn, slide, go down and close.

        Call this only while the item is not held, because it opens a closed gripper. Unlike the
        other skills, it never returns None.

        Args:
            item: The item to grasp.
            step: The size of one move.
            point: Where to grasp it, in the world frame. The default is its centre.
        """
        tool = self.tool
        if tool.closed:
            return Unit.RELEASE
        if point is None:
            point = self.world.position(item)
        offset = point - tool.position
        rise = self.rise(point[2] + HOVER_HEIGHT_M)
        turn = self.turn(step, self._grip_yaw(item))
        if turn:
            return rise or turn
        slide = self.slide(offset, step, self._approach_slack(item, offset, step))
        if slide:
            if self._can_slide_low(item, offset):
                return slide
            return rise or slide
        if offset[2] > step.metres / 2:
            return Unit.MV_UP
        return self.lower(point[2] - GRASP_DEPTH_M, step) or Unit.GRASP

    def _approach_slack(self, item: Item, offset: Vector, step: StepSize) -> float:
        """Return the extra horizontal tolerance, in metres, on the way to an item at `offset`."""
        height_above_item = -offset[2]
        slack: float = EXTRA_TOLERANCE_PER_HEIGHT * max(0, height_above_item - PRECISE_AIM_HEIGHT_M)
        flat_sided = item.symmetry_degrees != 0
        if flat_sided and self.arm.opening > WIDE_OPENING_MARGIN_M + 2 * item.half[0]:
            slack += WIDE_OPENING_TOLERANCE_STEPS * step.metres
        return slack

    def _can_slide_low(self, item: Item, offset: Vector) -> bool:
        """Return whether the fingers can slide to an item at `offset` without hitting anything."""
        # In the tool's frame, the fingers close along y.
        distance_x, distance_y, _ = np.abs(self.tool.rotation.inv().apply(offset))
        is_near = max(distance_x, distance_y) < NEAR_ITEM_M
        between_fingers = distance_y < BETWEEN_FINGERS_M
        below_fingertips = -offset[2] > item.half[2] + FINGERTIP_M
        return bool(is_near and (between_fingers or below_fingertips))

    def _grip_yaw(self, item: Item) -> float:
        """Return the smallest yaw, in radians, that lines the fingers up with the item's sides."""
        if not item.symmetry_degrees:
            return 0
        x_axis, y_axis, _ = self.world.axes(item)
        # Follow the item's y axis, unless the item has tipped over and that axis is vertical.
        level_axis = y_axis if abs(y_axis[2]) < MAX_LEVEL_AXIS_Z else x_axis
        x, y, _ = self.arm.upright.inv().apply(level_axis)
        yaw = math.remainder(-math.atan2(y, x), math.radians(item.symmetry_degrees))
        return yaw if abs(yaw) > YAW_TOLERANCE_RAD else 0
