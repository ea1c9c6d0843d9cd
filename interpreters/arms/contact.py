"""Detects contact during one move of a real arm, from the force on its tool and from its path."""

from dataclasses import dataclass

import numpy as np

from showharness.interpreters.arms import Force, Vector

FORCE_NOISE_N = 3
"""A change of force that is smaller than this may be only noise or friction."""
RELIEVED_FRACTION = 0.3
"""After contact, a force under this fraction of `max_force` is allowed to remain."""
RELIEVED_MARGIN_N = 1
"""After contact, the force may also remain this much higher than at the start of the move."""
MAX_PATH_ERROR_M = 0.003
"""An arm that is pushed further than this off its path is in contact.

An obstacle can push a compliant arm that far with less than `max_force`.
"""


class ContactError(Exception):
    """An arm has run into something.

    The caller must immediately call `hold` on every arm. It must then keep calling `moving`, which
    moves this arm back from the obstacle.
    """


@dataclass(frozen=True)
class ForceLimit:
    """Compares the force on the tool with its limit, and with the force at the start of a move.

    In every method, a `force` of None means that the driver does not know the force.
    """

    max_newtons: float
    initial_force: Force | None
    """The force when the move began."""
    direction: Vector
    """The unit vector along which the tool moves, in the base's frame, or zero for no travel."""

    def is_exceeded(self, force: Force | None) -> bool:
        """Return whether the move must stop.

        A force that was already over the limit at the start, such as the weight of a load, does
        not stop the move, unless the move pushes against that force or the force grows.
        """
        if force is None or force.newtons <= self.max_newtons:
            return False
        if self.initial_force is None or self.initial_force.newtons <= self.max_newtons:
            return True
        opposes_move = -force.vector @ self.direction > self.max_newtons
        return bool(opposes_move or force.newtons > self.initial_force.newtons + FORCE_NOISE_N)

    def suggests_contact(self, force: Force | None) -> bool:
        """Return whether the arm may be pressing on something, with a force under the limit."""
        if force is None:
            return False
        initial_vector = self.initial_force.vector if self.initial_force else 0
        change = Force(force.vector - initial_vector, force.measured)
        return change.newtons > FORCE_NOISE_N or force.newtons > self.max_newtons / 2

    def is_relieved(self, force: Force | None) -> bool:
        """Return whether the force is so low, or so near its initial value, that it may remain."""
        if force is None:
            return True
        initial_newtons = self.initial_force.newtons if self.initial_force else 0
        return force.newtons < max(
            RELIEVED_FRACTION * self.max_newtons, initial_newtons + RELIEVED_MARGIN_N
        )


def is_off_path(position: Vector, path: Vector) -> bool:
    """Return whether a position is more than `MAX_PATH_ERROR_M` from a path.

    Args:
        position: The tool point, in metres.
        path: Waypoints of shape (waypoints, 3) in the same frame, joined by straight segments.
    """
    starts, segments = path[:-1], np.diff(path, axis=0)
    fractions = ((position - starts) * segments).sum(axis=1) / ((segments**2).sum(axis=1) + 1e-12)
    nearest_points = starts + fractions.clip(0, 1)[:, None] * segments
    return bool(np.linalg.norm(nearest_points - position, axis=1).min() > MAX_PATH_ERROR_M)
