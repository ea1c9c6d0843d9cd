"""Turns key presses into actions: it joins the keys of two arms, and repeats a held key."""

import math
from collections.abc import Callable

from showharness.gumi.keys import ActionKey
from showharness.units import Action, Unit

TWO_ARM_PRESS_INTERVAL_S = 0.08
"""Keys for the two arms that are pressed within this time make one step together."""
REPEAT_DELAY_S = 0.35
"""A key starts to repeat when it has been held for this long."""
REPEAT_INTERVAL_S = 0.15
"""The shortest time between repeats. Without it, a simulated arm would be too fast to steer."""
MAX_KEY_DELAY_S = 0.5
"""A key press that has waited longer than this is ignored."""


class KeyTimer:
    """Decides when action keys become a step.

    It does not read the time itself. The caller gives the time as `now`, in seconds.

    Args:
        arm_count: The number of arms.
        is_down: Returns whether a key is really down. It is asked before each repeat, because the
            key's release may have been lost.
    """

    def __init__(self, arm_count: int, is_down: Callable[[ActionKey], bool]) -> None:
        self._arm_count = arm_count
        self._is_down = is_down
        self._held_since: dict[ActionKey, float] = {}
        self._waiting_key: ActionKey | None = None
        self._last_press_at = 0.0
        self._last_step_at = 0.0
        self._held_arms = 0
        """The number of arms that had a held key at the last `tick`."""
        self._arm_released_at = -math.inf

    @property
    def is_waiting(self) -> bool:
        """Whether one arm's key is waiting for a key of the other arm."""
        return self._waiting_key is not None

    def key_down(self, key: ActionKey, now: float) -> Action | None:
        """Take a new press, and return the action to execute at once, if there is one."""
        earlier_key = self._pop_waiting_key(now)
        self._waiting_key = key
        self._last_press_at = now
        action = None
        if earlier_key and earlier_key.arm != key.arm:  # a key for each arm: one step for both
            self._waiting_key = None
            action = self._make_action(now, earlier_key, key)
        elif earlier_key:  # the same arm again: the earlier key acts alone, and this one waits
            action = self._make_action(now, earlier_key)
        elif self._arm_count == 1:  # there is no other arm to wait for
            action = self.flush(now)
        self._held_since[key] = now
        return action

    def key_up(self, key: ActionKey) -> None:
        """Stop repeating this key."""
        self._held_since.pop(key, None)

    def release_all(self) -> None:
        """Stop repeating all keys, until they are pressed again."""
        self._held_since.clear()

    def flush(self, now: float) -> Action | None:
        """Stop waiting for the other arm, and return the waiting key's action, if there is one."""
        key = self._pop_waiting_key(now)
        return self._make_action(now, key) if key else None

    def tick(self, now: float, arm_is_idle: bool) -> Action | None:
        """Return the action that is due by now, if any. No key repeats while the arm moves."""
        self._notice_released_arm(now)
        if self._waiting_key:
            has_waited = now >= self._last_press_at + TWO_ARM_PRESS_INTERVAL_S
            return self.flush(now) if has_waited else None
        changed_at = max(self._last_press_at, self._arm_released_at)
        due_at = max(changed_at + REPEAT_DELAY_S, self._last_step_at + REPEAT_INTERVAL_S)
        if not arm_is_idle or now < due_at:
            return None
        keys = self._repeating_keys(now)
        return self._make_action(now, *keys) if keys else None

    def _notice_released_arm(self, now: float) -> None:
        """Delay the repeats when one of two arms' keys is released, as the other may follow."""
        keys = [key for key in self._held_since if key.unit is not Unit.GRASP]
        held_arms = len({key.arm for key in keys if len(keys) == 1 or self._is_down(key)})
        if held_arms == 1 < self._held_arms:
            self._arm_released_at = now
        self._held_arms = held_arms

    def _pop_waiting_key(self, now: float) -> ActionKey | None:
        """Remove the waiting key, and return it unless it has waited too long."""
        key = self._waiting_key
        self._waiting_key = None
        return key if now <= self._last_press_at + MAX_KEY_DELAY_S else None

    def _repeating_keys(self, now: float) -> list[ActionKey]:
        """Return the keys that are held long enough to repeat. The gripper key never repeats."""
        return [
            key
            for key, pressed_at in self._held_since.items()
            if now >= pressed_at + REPEAT_DELAY_S
            and key.unit is not Unit.GRASP
            and self._is_down(key)
        ]

    def _make_action(self, now: float, *pressed: ActionKey) -> Action:
        """Combine these keys with the repeating ones. For each arm, the latest key counts."""
        self._last_step_at = now
        unit_by_arm = {key.arm: key.unit for key in (*self._repeating_keys(now), *pressed)}
        return tuple(unit_by_arm.get(arm, Unit.STILL) for arm in range(self._arm_count))
