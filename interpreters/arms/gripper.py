"""Commands a real arm's gripper, and verifies each command by the measured width."""

from showharness.errors import Fault
from showharness.interpreters.arms import PlannedMotion
from showharness.interpreters.arms.driver import THEN_RECOVER, Driver

OPEN_FRACTION = 0.9
"""A gripper counts as open from this fraction of its full opening."""
MIN_TRAVEL_M = 0.001
"""Fingers whose width changes by less than this have not moved."""


class GripperController:
    """Tracks whether a gripper is closed. `opening` is its width when fully open, in metres."""

    def __init__(self, driver: Driver, opening: float) -> None:
        self._driver = driver
        self._opening = opening
        self.closed = not self._is_open()
        self._is_verified = False
        """Whether the width has confirmed that the fingers did what `closed` says."""
        self._before_command: tuple[bool, float] | None = None
        """`closed` and the width before the command that is under way, if there is one."""

    @property
    def has_unverified_command(self) -> bool:
        """Whether a command was started but not checked by `finish`. A stop can cause that."""
        return self._before_command is not None

    def start(self, motion: PlannedMotion) -> bool:
        """Command the gripper if the motion needs that, and return whether it did.

        A command is repeated only if its result is in doubt, because a second `GRASP` would make a
        Franka Hand let go.
        """
        should_close = motion.target.closed
        self._before_command = None
        in_doubt = motion.uses_gripper and not (
            self._is_verified and (should_close or self._is_open())
        )
        if should_close == self.closed and not in_doubt:
            return False
        before_command = self.closed, self._driver.width()
        self._driver.grip(should_close)
        self.closed = should_close
        self._is_verified = False
        self._before_command = before_command
        return True

    def finish(self) -> bool:
        """Verify the last command. Return False if something stopped the fingers as they opened.

        Raises:
            Fault: If the fingers did not move at all.
        """
        if self._before_command is None:
            return True
        was_closed, width_before = self._before_command
        self._before_command = None
        width = self._driver.width()
        if self.closed:
            # Without this check, fingers that never moved would seem to hold a wide object.
            open_width = self._opening if was_closed else min(width_before, self._opening)
            if width > open_width - MIN_TRAVEL_M:
                self.closed = False
                raise Fault(f"The gripper did not close. Check the gripper, {THEN_RECOVER}")
        elif not self._is_open() and width < width_before + MIN_TRAVEL_M:
            self.closed = was_closed
            raise Fault(
                f"The gripper did not open: its fingers are {1000 * width:.0f} mm apart, and "
                f"`opening` is {1000 * self._opening:.0f} mm. Check the gripper, {THEN_RECOVER}"
            )
        self._is_verified = True
        return self.closed or self._is_open()

    def _is_open(self) -> bool:
        return self._driver.width() >= OPEN_FRACTION * self._opening
