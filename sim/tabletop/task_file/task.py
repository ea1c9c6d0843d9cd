"""The layout, the success test and the general expert that all task files share.

A prop is an object on the table. The "item" is the prop to pick up.

The scripted expert chooses units (discrete actions, such as `MV_UP`) with the skills of `Hand`.
Each skill returns the next unit, or None when it is finished. So `a or b or c` means "do a until
it is finished, then b, then c", and `if hand.rise(height)` means "if the tool is still too low".
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import FINGERTIP_M, NEAR_ITEM_M, TOLERANCE_STEPS, Hand
from showharness.sim.tabletop.task_file.checks import (
    arms_that_reach,
    check_item_width,
    check_lift_height,
)
from showharness.sim.tabletop.task_file.geometry import horizontal_gap
from showharness.sim.tabletop.task_file.objects import FileObject
from showharness.sim.tabletop.task_file.spec import TaskSpec
from showharness.sim.tabletop.tasks.base import Task
from showharness.units import Action, Unit

ITEM_GAPS_M = (0.03, 0.001)
"""The gaps to leave around the item. A layout first tries room for the fingers, and then 1 mm."""
LAYOUT_ATTEMPTS_PER_GAP = 300
CLEARANCE_M = 0.01
"""The expert keeps the fingers and the held item this far from the objects that it passes."""
MAX_RESTING_SPEED_M_PER_S = 0.02
MIN_DEPTH_BELOW_RIM_M = 0.004
"""An item is in a container if its lowest point is this far below the rim."""
MAX_OVERSHOOT_M = 0.004
"""The expert's last step down may aim the item this far below the surface that it goes on."""
PLACING_MARGIN_M = 0.005
"""The extra tolerance over a target is half the spare room on the target, minus this margin."""
MAX_PLACING_TOLERANCE_M = 0.0075
"""The largest extra tolerance when the expert centres the item over the target."""


class FileTask(Task):
    """Lift `item`, or put it on or in `target`. `task_from_file` makes a subclass for each file."""

    spec: ClassVar[TaskSpec]
    props: ClassVar[tuple[FileObject, ...]]
    item: FileObject
    target: ClassVar[FileObject | None]
    """The object to put the item on or in, or None if the item is only to be lifted."""
    capable_arms: ClassVar[set[int]]
    """The indices of the arms that reach both the item and the target."""

    @classmethod
    def fit_to_rig(cls, hands: Sequence[Hand]) -> None:
        item = vars(cls)["item"]  # declared for instances, but a task file sets it on the class
        check_item_width(item, hands)
        grip_height = item.grip_point[2] + item.half[2]
        held = cls.spec.success.held or 0
        check_lift_height(item, grip_height, held, hands)
        # The item must be lifted by the height of the target, or by the height that `held` gives.
        lift = 2 * cls.target.half[2] if cls.target else held
        cls.capable_arms = arms_that_reach(item, (grip_height, grip_height + lift), hands)
        if cls.target:
            cls.capable_arms &= arms_that_reach(cls.target, (grip_height + lift,), hands)

    def lay_out(self, rng: np.random.Generator) -> None:
        for item_gap in ITEM_GAPS_M:
            for _ in range(LAYOUT_ATTEMPTS_PER_GAP):
                self._place_props(rng)
                overlap = self._describe_overlap(item_gap)
                if overlap is None:
                    return
        raise ShowHarnessError(
            f"In every layout that was tried, {overlap}. Move their places apart."
        )

    def succeeded(self) -> bool:
        if self.target is None:
            return self._is_held() and self._bottom(self.item) >= (self.spec.success.held or 0)
        speed = np.linalg.norm(self.world.data.joint(self.item.name).qvel[:3])
        is_at_rest = bool(speed < MAX_RESTING_SPEED_M_PER_S)
        is_released = not any(hand.touches(self.item) for hand in self.hands)
        return self._is_delivered(self.target) and is_released and is_at_rest

    def subtask(self) -> str:
        if self._is_held():
            return f"bring it to {self.target.name}" if self.target else "raise it"
        if self.target and self._is_delivered(self.target):
            return "move clear"
        return f"take {self.item.name}"

    def script(self, step: StepSize) -> Action:
        """Let the first capable arm do the task, while any other arm keeps still."""
        if not self.capable_arms:
            raise NotImplementedError(
                "No single arm reaches both the item and where it must go, and the expert of a "
                "task file cannot hand an item over."
            )
        active_arm = min(self.capable_arms)
        unit = self._next_unit(self.hands[active_arm], step)
        idle_unit = Unit.DONE if unit is Unit.DONE else Unit.STILL
        return tuple(unit if arm == active_arm else idle_unit for arm in range(self.arms))

    def _next_unit(self, hand: Hand, step: StepSize) -> Unit:
        if hand.holds(self.item):
            if self.target:
                return self._deliver(hand, self.target, step)
            return Unit.DONE if self.succeeded() else Unit.MV_UP
        if self.target and self._is_delivered(self.target):
            if hand.tool.closed:
                return Unit.RELEASE
            if hand.rise(self._top(self.item)) or not self.succeeded():
                return Unit.MV_UP
            return Unit.DONE
        return self._pick(hand, step)

    def _pick(self, hand: Hand, step: StepSize) -> Unit:
        """Grasp the item.

        Turn the wrist late and only if needed, because a turn rotates the wrist camera's picture.
        """
        item = self.item
        fits_at_any_yaw = (
            2 * (item.footprint_radius + TOLERANCE_STEPS * step.metres) <= hand.arm.opening
        )
        if fits_at_any_yaw:  # so treat it as round, and grip it at its centre
            item = replace(item, symmetry_degrees=0, grip_point=item.grip_point * (0, 0, 1))
        grip_point = self.world.position(item) + item.grip_point @ self.world.axes(item)
        tool = hand.tool
        if not tool.closed and math.dist(grip_point[:2], tool.position[:2]) > NEAR_ITEM_M:
            obstacle_top = self._highest_obstacle(tool.position, grip_point, self.props)
            rise = hand.rise(obstacle_top + FINGERTIP_M + CLEARANCE_M)
            approach = rise or hand.slide(grip_point - tool.position, step)
            if approach:
                return approach
        return hand.pick(item, step, grip_point)

    def _deliver(self, hand: Hand, target: FileObject, step: StepSize) -> Unit:
        """Carry the held item over any obstacles to the target, lower it, and let go."""
        item_position = self.world.position(self.item)
        target_position = self.world.position(target)
        # If the target is much wider than the item, the aim can be less exact.
        spare_room = min(target.half[:2]) - self.item.footprint_radius
        extra_tolerance = np.clip(spare_room / 2 - PLACING_MARGIN_M, 0, MAX_PLACING_TOLERANCE_M)
        slide = hand.slide(target_position - item_position, step, extra_tolerance)
        if slide:
            obstacles = [prop for prop in self.props if prop is not self.item]
            obstacle_top = self._highest_obstacle(item_position, target_position, obstacles)
            return Unit.MV_UP if self._bottom(self.item) < obstacle_top + CLEARANCE_M else slide
        if hand.tool.position[2] - step.metres < self._top(target) + FINGERTIP_M:
            return Unit.RELEASE  # the fingers must stay above a container's rim
        surface_height = max(0, target_position[2] + target.collision_shape.top_at(0, 0))
        if self._bottom(self.item) - step.metres > surface_height - MAX_OVERSHOOT_M:
            return Unit.MV_DOWN
        return Unit.RELEASE

    def _is_held(self) -> bool:
        return any(hand.holds(self.item) for hand in self.hands)

    def _is_delivered(self, target: FileObject) -> bool:
        """Return whether the item's centre is over the target, and the item rests on or in it."""
        item_centre = self.world.position(self.item)
        if horizontal_gap(item_centre[None], self._world_points(target)) > 0:
            return False
        touching = self.world.touching(self.item)
        touches_target = target.name in touching
        touches_table = "world" in touching  # the table belongs to MuJoCo's world body
        if self.spec.success.on:
            return touches_target and not touches_table
        below_rim = self._bottom(self.item) < self._top(target) - MIN_DEPTH_BELOW_RIM_M
        return below_rim and (touches_target or touches_table)  # a container may have no floor

    def _place_props(self, rng: np.random.Generator) -> None:
        for prop in self.props:
            place = prop.spec.place
            x = rng.uniform(*place.x)
            y = rng.uniform(*place.y)
            yaw = math.radians(rng.uniform(*place.yaw_degrees))
            # The task file gives the yaw of the mesh or MJCF model. The body frame is turned from
            # that model's frame: see `FileObject`.
            self.world.place(prop, (x, y), yaw - prop.model_yaw)
        self.world.refresh()

    def _describe_overlap(self, item_gap: float) -> str | None:
        """Return which things overlap, or None. The item also needs `item_gap` metres around it."""
        for first, second in itertools.combinations(self.props, 2):
            min_gap = item_gap if self.item in (first, second) else 0
            if horizontal_gap(self._world_points(first), self._world_points(second)) < min_gap:
                return f"{first.name} and {second.name} overlap"
        for prop in self.props:
            if any(hand.touches(prop) for hand in self.hands):
                return f"{prop.name} and the arm overlap"
        return None

    def _highest_obstacle(self, start: Vector, end: Vector, props: Sequence[FileObject]) -> float:
        """Return the height of the tallest of `props` near the path from `start` to `end`, or 0.

        The arm moves along one axis at a time, so it stays in the rectangle with those two corners.
        """
        corners = np.array(list(itertools.product((start[0], end[0]), (start[1], end[1]))))
        margin = max(NEAR_ITEM_M, self.item.footprint_radius + CLEARANCE_M)
        tops = [
            self._top(prop)
            for prop in props
            if horizontal_gap(corners, self._world_points(prop)) < margin
        ]
        return max(tops, default=0)

    def _world_points(self, prop: FileObject) -> Vector:
        """Return the vertices of a prop's collision shape, in the world frame."""
        return self.world.position(prop) + prop.collision_shape.points @ self.world.axes(prop)

    def _bottom(self, prop: FileObject) -> float:
        return float(self._world_points(prop)[:, 2].min())

    def _top(self, prop: FileObject) -> float:
        return float(self._world_points(prop)[:, 2].max())
