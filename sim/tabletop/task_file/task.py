"""The layouts, the success rule and the general expert of a task file."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import ALIGNED, FINGERTIP_M, NEAR_M, Hand
from showharness.sim.tabletop.task_file.checks import check_lift, check_width, reaching
from showharness.sim.tabletop.task_file.geometry import gap_between
from showharness.sim.tabletop.task_file.objects import FileObject
from showharness.sim.tabletop.task_file.spec import TaskSpec
from showharness.sim.tabletop.tasks.base import Task
from showharness.units import Action, Unit

ROOMS_M, TRIES = (0.03, 0.001), 300
"""A layout leaves room for the fingers around the item or, if it cannot, only avoids overlaps."""
CLEARANCE_M = 0.01
RESTING_M_PER_S = 0.02


class FileTask(Task):
    spec: ClassVar[TaskSpec]
    props: ClassVar[tuple[FileObject, ...]]
    item: FileObject
    target: ClassVar[FileObject | None]
    able_arms: ClassVar[set[int]]
    """Those that reach both the item and the target."""

    @classmethod
    def fit_to_rig(cls, hands: Sequence[Hand]) -> None:
        item = vars(cls)["item"]
        check_width(item, hands)
        grip = item.grip[2] + item.half[2]
        check_lift(item, grip, cls.spec.success.held or 0, hands)
        lift = cls.spec.success.held or (2 * cls.target.half[2] if cls.target else 0)
        cls.able_arms = reaching(item, (grip, grip + lift), hands)
        if cls.target:
            cls.able_arms &= reaching(cls.target, (grip + lift,), hands)

    def lay_out(self, rng: np.random.Generator) -> None:
        for room, _ in itertools.product(ROOMS_M, range(TRIES)):
            for own in self.props:
                place = own.spec.place
                x, y, yaw = (rng.uniform(*span) for span in (place.x, place.y, place.yaw_degrees))
                self.world.place(own, (x, y), math.radians(yaw) - own.turn)
            self.world.refresh()
            if not (clash := self._clash(room)):
                return
        raise ShowHarnessError(f"In every layout that was tried, {clash}. Move their places apart.")

    def succeeded(self) -> bool:
        if self.target is None:
            held = any(hand.holds(self.item) for hand in self.hands)
            return held and self._bottom(self.item) >= (self.spec.success.held or 0)
        speed = np.linalg.norm(self.world.data.joint(self.item.name).qvel[:3])
        let_go = not any(hand.touches(self.item) for hand in self.hands)
        return self._delivered(self.target) and let_go and bool(speed < RESTING_M_PER_S)

    def subtask(self) -> str:
        if any(hand.holds(self.item) for hand in self.hands):
            return f"bring it to {self.target.name}" if self.target else "raise it"
        delivered = self.target and self._delivered(self.target)
        return "move clear" if delivered else f"take {self.item.name}"

    def script(self, step: StepSize) -> Action:
        """One arm does the task, and any other keeps still."""
        if not self.able_arms:
            raise NotImplementedError(
                "No one arm reaches both the item and where it must go, and the expert of a task "
                "file cannot hand things over."
            )
        worker = min(self.able_arms)
        unit = self._unit(self.hands[worker], step)
        idle = Unit.DONE if unit is Unit.DONE else Unit.STILL
        return tuple(unit if arm == worker else idle for arm in range(self.arms))

    def _unit(self, hand: Hand, step: StepSize) -> Unit:
        if hand.holds(self.item):
            if self.target:
                return self._deliver(hand, self.target, step)
            return Unit.DONE if self.succeeded() else Unit.MV_UP
        if self.target and self._delivered(self.target):
            if hand.tool.closed:
                return Unit.RELEASE
            return hand.rise(self._top(self.item)) or (
                Unit.DONE if self.succeeded() else Unit.MV_UP
            )
        return self._pick(hand, step)

    def _pick(self, hand: Hand, step: StepSize) -> Unit:
        """A turn of the wrist also turns its picture, so turn late, and only if it is needed."""
        item = self.item
        if 2 * (item.reach + ALIGNED * step.metres) <= hand.arm.opening:
            item = replace(item, symmetry_degrees=0, grip=item.grip * (0, 0, 1))
        grip = self.world.position(item) + item.grip @ self.world.axes(item)
        if not hand.tool.closed and math.dist(grip[:2], hand.tool.position[:2]) > NEAR_M:
            passed = self._highest_between(hand.tool.position, grip, self.props)
            if unit := hand.rise(passed + FINGERTIP_M + CLEARANCE_M) or hand.slide(
                grip - hand.tool.position, step
            ):
                return unit
        return hand.pick(item, step, grip)

    def _deliver(self, hand: Hand, target: FileObject, step: StepSize) -> Unit:
        here, there = self.world.position(self.item), self.world.position(target)
        spare = min(target.half[:2]) - self.item.reach
        if slide := hand.slide(there - here, step, slack=np.clip(spare / 2 - 0.005, 0, 0.0075)):
            others = [own for own in self.props if own is not self.item]
            passed = self._highest_between(here, there, others)
            return Unit.MV_UP if self._bottom(self.item) < passed + CLEARANCE_M else slide
        seat = max(0, there[2] + target.solid.top_at(0, 0))
        if hand.tool.position[2] - step.metres < self._top(target) + FINGERTIP_M:
            return Unit.RELEASE  # the fingers stay above a container's rim
        return (
            Unit.MV_DOWN if self._bottom(self.item) - step.metres > seat - 0.004 else Unit.RELEASE
        )

    def _delivered(self, target: FileObject) -> bool:
        """Whether the item's middle is over the target, and it rests there."""
        touching = self.world.touching(self.item)
        if gap_between(self.world.position(self.item)[None], self._points(target)) > 0:
            return False
        if self.spec.success.on:
            return target.name in touching and "world" not in touching
        sunk = self._bottom(self.item) < self._top(target) - 0.004
        return sunk and not touching.isdisjoint({target.name, "world"})

    def _clash(self, room: float) -> str:
        for first, second in itertools.combinations(self.props, 2):
            least = room if self.item in (first, second) else 0
            if gap_between(self._points(first), self._points(second)) < least:
                return f"{first.name} and {second.name} overlap"
        for own in self.props:
            if any(hand.touches(own) for hand in self.hands):
                return f"{own.name} and the arm overlap"
        return ""

    def _highest_between(self, start: Vector, end: Vector, among: Sequence[FileObject]) -> float:
        """The top of what lies near the rectangle that moves between two points stay in."""
        corners = np.array(list(itertools.product(*zip(start[:2], end[:2], strict=True))))
        margin = max(NEAR_M, self.item.reach + CLEARANCE_M)
        near = (own for own in among if gap_between(corners, self._points(own)) < margin)
        return max(map(self._top, near), default=0)

    def _points(self, own: FileObject) -> Vector:
        return self.world.position(own) + own.solid.points @ self.world.axes(own)

    def _bottom(self, own: FileObject) -> float:
        return float(self._points(own)[:, 2].min())

    def _top(self, own: FileObject) -> float:
        return float(self._points(own)[:, 2].max())
