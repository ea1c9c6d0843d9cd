"""What the arms do after a review has found an error.

The arms first execute the reviewer's corrections. If errors continue, they return to a *waypoint*,
which is a pose at which a review found no error. If corrections also fail after that return, the
episode halts.
"""

from dataclasses import dataclass, field

from showharness.deploy.plugins import EpisodeContext, Halt, last_step_failed, plugin_decision
from showharness.interpreters.arms import Setpoint
from showharness.types import ArmState, Decision, Observation
from showharness.units import Action, Unit

Waypoint = tuple[ArmState, ...]
MAX_RETURN_STEPS = 40
"""The most steps that the return to a waypoint may take."""


@dataclass
class ErrorRepair:
    """Keeps one episode's waypoints, and gives the steps of a repair one at a time."""

    errors_in_a_row: int = 0
    """The number of reviews in a row that found an error.

    While it is above 0, there is a review after every chunk (a fixed number of steps).
    """
    queued_actions: list[Action] = field(default_factory=list)
    """The steps of the reviewer's correction that have not been executed yet."""
    waypoints: list[Waypoint] = field(default_factory=list)
    goal: Waypoint = ()
    """The waypoint that the arms are returning to, if any."""
    return_steps_left: int = 0
    is_running: bool = False
    """Whether the last step was part of a repair."""

    def on_ok(self, observation: Observation) -> None:
        """Handle a review that found no error.

        If the previous review found no error either, the present pose becomes a waypoint.
        """
        if not self.errors_in_a_row:
            self.waypoints.append(observation.arm_states)
        self.errors_in_a_row = 0

    def on_error(self, observation: Observation, correction: list[Action], repairs: int) -> None:
        """Handle a review that found an error, and choose the repair.

        Args:
            repairs: The number of corrections to try before the return to a waypoint. After the
                return, the same number is tried again, and then `Halt` is raised.
        """
        self.errors_in_a_row += 1
        if self.errors_in_a_row > 2 * repairs + 1:
            raise Halt(f"The reviewer saw no recovery in {self.errors_in_a_row} reviews.")
        if self.errors_in_a_row == repairs + 1:
            self.goal = self._last_usable_waypoint(observation)
            self.return_steps_left = MAX_RETURN_STEPS
            self.queued_actions = [] if self.goal else correction
        else:
            self.queued_actions = correction

    def next_step(self, observation: Observation, episode: EpisodeContext) -> Decision | None:
        """Remove the repair's next step and return it, or return None if no step is left."""
        if self.is_running and last_step_failed(observation):
            self.abandon()  # the arms are not where the remaining steps expect them
        self.is_running = True
        if self.queued_actions:
            return Decision(self.queued_actions.pop(0), "intervention")
        if self.goal and self.return_steps_left:
            step = self._step_to_goal(observation, episode)
            if step:
                self.return_steps_left -= 1
                return step
        self.goal = ()
        self.is_running = False
        return None

    def abandon(self) -> None:
        """Drop the repair's remaining steps."""
        self.queued_actions = []
        self.goal = ()

    def _last_usable_waypoint(self, observation: Observation) -> Waypoint:
        """Return the latest waypoint at which the same arms were holding something, or ().

        Any other waypoint is useless, because moving back does not pick up a dropped object.
        """
        holding = [arm.holding for arm in observation.arm_states]
        for waypoint in reversed(self.waypoints):
            if [arm.holding for arm in waypoint] == holding:
                return waypoint
        return ()

    def _step_to_goal(self, observation: Observation, episode: EpisodeContext) -> Decision | None:
        """Return a step towards the goal, or None on arrival.

        If a gripper was open at the goal and is closed at present, the first step opens it.
        """
        arms_to_open = [
            index
            for index, (arm, goal) in enumerate(zip(observation.arm_states, self.goal, strict=True))
            if arm.gripper_closed and not goal.gripper_closed
        ]
        if arms_to_open:
            return plugin_decision(observation, Unit.RELEASE, arms_to_open)
        action = episode.action_toward([Setpoint.from_state(arm) for arm in self.goal])
        return Decision(action, "plugin") if action else None
