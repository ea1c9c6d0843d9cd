"""Empty-grasp recovery."""

from pydantic import Field

from showharness.deploy.plugins import Halt, Plugin, noted, only
from showharness.types import EMPTY_GRASP_M, Decision, Observation
from showharness.units import Unit


class Recovery(Plugin):
    """A gripper that is closed on nothing, after a miss or a slip, opens and backs off."""

    stack_position = 3
    width: float = Field(default=EMPTY_GRASP_M, gt=0, le=0.02)
    rise: int = Field(default=1, ge=0, le=5)
    tries: int = Field(default=3, ge=1, le=20)
    _tried: int = 0
    _arms: tuple[int, ...] = ()
    _rises: int = 0

    def before(self, seen: Observation) -> Observation | Decision:
        arms = enumerate(seen.arm_states)
        if empty := tuple(i for i, a in arms if a.gripper_closed and a.gripper_width < self.width):
            if self._tried == self.tries:
                raise Halt(f"The gripper is empty again after {self.tries} recoveries.")
            self._tried, self._arms, self._rises = self._tried + 1, empty, self.rise
            return only(seen, Unit.RELEASE, empty)
        if self._rises:
            self._rises -= 1
            return only(seen, Unit.MV_UP, self._arms)
        if self._tried and not any(arm.holding for arm in seen.arm_states):
            return noted(seen, "An earlier grasp came up empty. Line up with care.")
        return seen

    def resume(self) -> None:
        self._tried = self._rises = 0
