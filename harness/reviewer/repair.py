"""The recovery path: local repairs, then the way back to a verified waypoint."""

from dataclasses import dataclass, field

from showharness.deploy.plugins import Episode, Halt, only, stumbled
from showharness.interpreters.arms import Setpoint
from showharness.types import ArmState, Decision, Observation
from showharness.units import Action, Unit

Arms = tuple[ArmState, ...]
RETURN_STEPS = 40


@dataclass
class Repair:
    errors: int = 0
    """Running. While there are any, every chunk is reviewed."""
    queue: list[Action] = field(default_factory=list)
    waypoints: list[Arms] = field(default_factory=list)
    goal: Arms = ()
    steps_left: int = 0
    under_way: bool = False

    def verified(self, seen: Observation) -> None:
        if not self.errors:
            self.waypoints.append(seen.arm_states)
        self.errors = 0

    def failed(self, seen: Observation, correction: list[Action], repairs: int) -> None:
        """A waypoint must have held what is held now, as no move brings a dropped thing back."""
        self.errors += 1
        if self.errors != repairs + 1:
            if self.errors > 2 * repairs + 1:
                raise Halt(f"The reviewer saw no recovery in {self.errors} reviews.")
            self.queue = correction
            return
        held = [arm.holding for arm in seen.arm_states]
        fitting = (w for w in reversed(self.waypoints) if [arm.holding for arm in w] == held)
        self.goal, self.steps_left = next(fitting, ()), RETURN_STEPS
        self.queue = [] if self.goal else correction

    def step(self, seen: Observation, episode: Episode) -> Decision | None:
        """The next of the repair, if any is left."""
        if self.under_way and stumbled(seen):
            self.abandon()  # the rest was meant for another place
        self.under_way = True
        if self.queue:
            return Decision(self.queue.pop(0), "intervention")
        if self.goal and self.steps_left and (way := self._way(seen, episode)):
            self.steps_left -= 1
            return way
        self.goal, self.under_way = (), False
        return None

    def abandon(self) -> None:
        self.queue, self.goal = [], ()

    def _way(self, seen: Observation, episode: Episode) -> Decision | None:
        pairs = enumerate(zip(seen.arm_states, self.goal, strict=True))
        if shut := [i for i, (now, then) in pairs if now.gripper_closed > then.gripper_closed]:
            return only(seen, Unit.RELEASE, shut)
        action = episode.toward([Setpoint.of(arm) for arm in self.goal])
        return Decision(action, "plugin") if action else None
