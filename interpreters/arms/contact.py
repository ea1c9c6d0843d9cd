"""Judges the force on a real arm during one move."""

from dataclasses import dataclass

import numpy as np

from showharness.interpreters.arms import Force, Vector

NOTICEABLE_N = 3
"""A smaller change of force may be noise or friction."""
RELIEVED_SHARE = 0.3
"""Of `max_force`. A smaller force may stay."""
ASIDE_M = 0.003
"""An obstacle can push a compliant arm this far off its path with less than `max_force`."""


class ContactError(Exception):
    """An arm has met something. Hold every arm at once, and then go on calling `moving`."""


@dataclass(frozen=True)
class ForceLimit:
    """`before` is the force as the move began, and `direction` the tool's, of length 1 or 0."""

    newtons: float
    before: Force | None
    direction: Vector

    def exceeded(self, force: Force | None) -> bool:
        """A force that was over the limit already, such as a load's weight, lets the arm move,
        but not against it, and only while it does not grow."""
        if force is None or force.newtons <= self.newtons:
            return False
        if self.before is None or self.before.newtons <= self.newtons:
            return True
        opposes = -force.vector @ self.direction > self.newtons
        return bool(opposes or force.newtons > self.before.newtons + NOTICEABLE_N)

    def touches(self, force: Force | None) -> bool:
        """Whether the arm may be pressing on something, under the limit."""
        if force is None:
            return False
        change = Force(force.vector - (self.before.vector if self.before else 0), force.measured)
        return change.newtons > NOTICEABLE_N or force.newtons > self.newtons / 2

    def relieved(self, force: Force | None) -> bool:
        """Whether moving further back is of no use."""
        before = self.before.newtons if self.before else 0
        return force is None or force.newtons < max(RELIEVED_SHARE * self.newtons, before + 1)


def pushed_aside(position: Vector, path: Vector) -> bool:
    """Whether a point is too far from the line through the points of `path`."""
    starts, ways = path[:-1], np.diff(path, axis=0)
    along = ((position - starts) * ways).sum(axis=1) / ((ways**2).sum(axis=1) + 1e-12)
    nearest = starts + along.clip(0, 1)[:, None] * ways
    return bool(np.linalg.norm(nearest - position, axis=1).min() > ASIDE_M)
