"""The `recovery` plugin, which opens and raises a gripper that has closed on nothing."""

from pydantic import Field

from showharness.deploy.plugins import Halt, Plugin, add_notes, plugin_decision
from showharness.types import EMPTY_GRASP_M, Decision, Observation
from showharness.units import Unit


class GraspRecovery(Plugin):
    """A gripper that is closed on nothing, after a miss or a slip, opens and backs off."""

    stack_position = 3
    width: float = Field(default=EMPTY_GRASP_M, gt=0, le=0.02)
    """A closed gripper counts as empty if its fingers are less than this many metres apart."""
    rise: int = Field(default=1, ge=0, le=5)
    """The number of steps to move up after opening."""
    tries: int = Field(default=3, ge=1, le=20)
    """After this many recoveries, the next empty grasp halts the episode."""
    _recoveries: int = 0
    _recovering_arms: tuple[int, ...] = ()
    _rises_left: int = 0

    def before(self, observation: Observation) -> Observation | Decision:
        empty_arms = tuple(
            index
            for index, arm in enumerate(observation.arm_states)
            if arm.gripper_closed and arm.gripper_width < self.width
        )
        if empty_arms:
            if self._recoveries == self.tries:
                raise Halt(f"The gripper is empty again after {self.tries} recoveries.")
            self._recoveries += 1
            self._recovering_arms = empty_arms
            self._rises_left = self.rise
            return plugin_decision(observation, Unit.RELEASE, empty_arms)
        if self._rises_left:
            self._rises_left -= 1
            return plugin_decision(observation, Unit.MV_UP, self._recovering_arms)
        if self._recoveries and not any(arm.holding for arm in observation.arm_states):
            return add_notes(observation, "An earlier grasp came up empty. Line up with care.")
        return observation

    def resume(self) -> None:
        self._recoveries = 0
        self._rises_left = 0
