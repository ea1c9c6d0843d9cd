"""A real arm's gripper, judged by its measured width and not by its last command."""

from showharness.errors import Fault
from showharness.interpreters.arms import Motion
from showharness.interpreters.arms.driver import RECOVER, Driver

OPEN_SHARE = 0.9
"""A gripper that is narrower than this share of its opening is not open."""
UNMOVED_M = 0.001


class Gripper:
    def __init__(self, driver: Driver, opening: float) -> None:
        self._driver, self._opening = driver, opening
        self.closed = not self._is_open()
        self._known = False
        """Whether the fingers were seen to do what `closed` says."""
        self._before: tuple[bool, float] | None = None
        """`closed` and the width, before the action that is under way."""

    @property
    def unjudged(self) -> bool:
        """Whether an action was started and has not been judged, as after a stop."""
        return self._before is not None

    def start(self, motion: Motion) -> bool:
        """Returns whether it acts. A second `GRASP` would make a Franka Hand let go."""
        closed, self._before = motion.target.closed, None
        doubtful = motion.grips and not (self._known and (closed or self._is_open()))
        if closed == self.closed and not doubtful:
            return False
        before = self.closed, self._driver.width()
        self._driver.grip(closed)
        self.closed, self._known, self._before = closed, False, before
        return True

    def finish(self) -> bool:
        """Returns False if something stopped the fingers as they opened."""
        if self._before is None:
            return True
        (was_closed, before), self._before = self._before, None
        width = self._driver.width()
        if self.closed:  # fingers that never left their stops would pass for holding something
            widest = self._opening if was_closed else min(before, self._opening)
            if width > widest - UNMOVED_M:
                self.closed = False
                raise Fault(f"The gripper did not close. Check it, {RECOVER}")
        elif not self._is_open() and width < before + UNMOVED_M:
            self.closed = was_closed
            raise Fault(
                f"The gripper did not open: its fingers are {1000 * width:.0f} mm apart, and "
                f"`opening` is {1000 * self._opening:.0f} mm. Check it, {RECOVER}"
            )
        self._known = True
        return self.closed or self._is_open()

    def _is_open(self) -> bool:
        return self._driver.width() >= OPEN_SHARE * self._opening
