"""From keys going down and up to steps: chords of two arms, and the repeat of a held key."""

from collections.abc import Callable

from showharness.gumi.keys import Steer
from showharness.units import Action, Unit

CHORD_S = 0.08
"""Keys for both arms within this time make one step."""
REPEAT_AFTER_S = 0.35
REPEAT_EVERY_S = 0.15
"""Or slower, at the arm's pace. A simulated arm alone would be too quick to steer."""
LATE_S = 0.5
"""A press that the window takes up this late moves nothing."""


class Steering:
    """Holds no clock: times are the caller's, in seconds."""

    def __init__(self, arms: int, is_down: Callable[[Steer], bool]) -> None:
        self._arms, self._is_down = arms, is_down
        self._held: dict[Steer, float] = {}
        self._waiting: Steer | None = None
        self._pressed = self._stepped = 0.0

    @property
    def waiting(self) -> bool:
        """Whether one arm's key waits for the other's."""
        return self._waiting is not None

    def down(self, key: Steer, now: float) -> Action | None:
        """The step that is due at once, if any."""
        first, self._waiting = self._take_waiting(now), key
        self._pressed, due = now, None
        if first and first.arm != key.arm:
            self._waiting, due = None, self._step(now, first, key)
        elif first:
            due = self._step(now, first)
        elif self._arms == 1:
            due = self.flush(now)
        self._held[key] = now
        return due

    def up(self, key: Steer) -> None:
        self._held.pop(key, None)

    def let_go(self) -> None:
        self._held.clear()

    def flush(self, now: float) -> Action | None:
        """Stop waiting for the other arm's key."""
        return self._step(now, key) if (key := self._take_waiting(now)) else None

    def tick(self, now: float, arm_is_free: bool) -> Action | None:
        """The step that time has made due, if any. Nothing repeats while the arm moves."""
        if self._waiting:
            return self.flush(now) if now >= self._pressed + CHORD_S else None
        due = max(self._pressed + REPEAT_AFTER_S, self._stepped + REPEAT_EVERY_S)
        held = self._repeating(now) if arm_is_free and now >= due else []
        return self._step(now, *held) if held else None

    def _take_waiting(self, now: float) -> Steer | None:
        key, self._waiting = self._waiting, None
        return key if now <= self._pressed + LATE_S else None

    def _repeating(self, now: float) -> list[Steer]:
        held = (key for key, since in self._held.items() if now >= since + REPEAT_AFTER_S)
        return [key for key in held if key.unit is not Unit.GRASP and self._is_down(key)]

    def _step(self, now: float, *pressed: Steer) -> Action:
        """Of an arm's keys, the latest counts."""
        self._stepped = now
        units = {key.arm: key.unit for key in (*self._repeating(now), *pressed)}
        return tuple(units.get(arm, Unit.STILL) for arm in range(self._arms))
