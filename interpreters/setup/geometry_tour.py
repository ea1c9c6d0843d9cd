"""Moves one hand through the poses from which the cameras' geometry is found, and takes pictures.

This path is called the *tour*. It goes round the home pose, high up and low down, and turns the
hand about the vertical. Each of its poses at which the gripper closes and opens is a *station*.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Frames, Refusal, Setpoint
from showharness.interpreters.cameras import CameraInterface
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.limits import SafetyEnvelope, transform_points
from showharness.interpreters.setup.jog import ArmJogger
from showharness.types import Picture

RADIUS_M = 0.1
"""How far the stations are from the home pose, horizontally."""
LOW_M = 0.05
"""The height of the fingertips above the table at the low stations."""
RISE_RANGE_M = 0.1, 0.2
"""The high stations are level with the home pose, but within this range above the low ones."""
YAWS_DEGREES = 0, 20, 20, 0, -20, -20, 0, 0
"""The hand's turn from its home pose, at each place on the circle."""
WALL_MARGIN_M = 0.005
"""The stations keep this far inside the workspace, because joints move the tool on arcs."""
STEP = StepSize(0.025, math.radians(10))
"""The largest step. A wrist camera's pictures before and after a step must overlap well."""


@dataclass(frozen=True)
class TourView:
    """The pictures that were taken at one pose of the tour, by the camera's name."""

    tool: Frames
    """The tool's measured pose, as a 4x4 transform."""
    opened: Mapping[str, Picture]
    """The pictures with the gripper open."""
    closed: Mapping[str, Picture] = field(default_factory=dict)
    """The pictures with the gripper closed. Only fixed cameras take them, and only at stations."""


def plan_stations(home: Setpoint, envelope: SafetyEnvelope) -> list[Setpoint]:
    """Return the stations in their order. The first and the last are high up."""
    tips = transform_points(home.matrix[None], envelope.tips)[0] - home.position
    reach = np.linalg.norm(tips[:, :2], axis=1).max() + WALL_MARGIN_M
    lowest = np.add(envelope.workspace.low, (reach, reach, WALL_MARGIN_M - tips[:, 2].min()))
    highest = np.subtract(envelope.workspace.high, (reach, reach, WALL_MARGIN_M + tips[:, 2].max()))
    low_z = LOW_M - tips[:, 2].min()
    heights = [low_z + np.clip(home.position[2] - low_z, *RISE_RANGE_M), low_z]
    stations = []
    for index, yaw in enumerate(YAWS_DEGREES):
        angle = math.tau * index / len(YAWS_DEGREES)
        x, y = home.position[:2] + RADIUS_M * np.array([math.cos(angle), math.sin(angle)])
        rotation = Rotation.from_euler("z", yaw, degrees=True) * home.rotation
        for z in heights:
            position = np.maximum(np.minimum((x, y, z), highest), lowest)
            stations.append(Setpoint(position, rotation, closed=False))
        heights.reverse()  # the hand goes on to the next place at the height that it has
    return stations


@dataclass
class GeometryTour:
    """Takes one arm on the tour. Every step passes the same limits as a step of a policy."""

    jogger: ArmJogger
    cameras: Mapping[str, CameraInterface]
    """The cameras that can see this arm, or that are on its hand."""
    on_hand: Collection[str]
    """The names of the cameras that move with the hand."""
    views: list[TourView] = field(default_factory=list)

    def run(self) -> list[TourView]:
        """Go from the home pose to each station and back, and return the views in their order.

        Where the limits refuse a step, the pose that the hand has reached serves as the station.
        """
        interpreter = self.jogger.interpreter
        interpreter.sync()
        home = interpreter.setpoint
        for station in plan_stations(home, interpreter.envelope):
            if self._move_towards(station):
                self._watch_fingers()
        self._move_towards(home)
        return self.views

    def _move_towards(self, goal: Setpoint) -> bool:
        """Step towards a pose as far as the limits allow, and return whether the hand moved."""
        start = self.jogger.interpreter.setpoint
        metres, radians = start.distance_to(goal)
        step_m = min(STEP.metres, self.jogger.arm.limits.max_step)
        count = math.ceil(max(metres / step_m, radians / STEP.radians))
        steps_per_view = int(STEP.metres / step_m)  # the picture must change enough to be tracked
        turn = (goal.rotation * start.rotation.inv()).as_rotvec()
        for done in range(count):
            fraction = (done + 1) / count
            position = start.position + fraction * (goal.position - start.position)
            rotation = Rotation.from_rotvec(fraction * turn) * start.rotation
            if not self._step_to(replace(start, position=position, rotation=rotation)):
                return done > 0
            if (count - 1 - done) % steps_per_view == 0:
                self.views.append(TourView(self._measured_pose(), self._read(self.on_hand)))
        return count > 0

    def _step_to(self, target: Setpoint) -> bool:
        """Take one step, unless the limits refuse it. Return whether it was taken."""
        plan = self.jogger.interpreter.plan_to(target)
        if isinstance(plan, Refusal) or self.jogger.check_other_arm(plan):
            return False
        self._require_no_contact(self.jogger.execute(plan, STEP))
        return True

    def _watch_fingers(self) -> None:
        """Let the fixed cameras see the gripper closed and open, with nothing else changed."""
        fixed = [name for name in self.cameras if name not in self.on_hand]
        self._require_no_contact(self.jogger.grip(closed=True))
        closed = self._read(fixed)
        self._require_no_contact(self.jogger.grip(closed=False))
        self.views.append(TourView(self._measured_pose(), self._read(fixed), closed))

    def _require_no_contact(self, has_arrived: bool) -> None:
        if not has_arrived or self.jogger.arm.state().holding:
            raise ShowHarnessError(
                f"The hand of {self.jogger.name} met something, and is held. Clear the table, and "
                "run `showharness rig calibrate --geometry` again."
            )

    def _measured_pose(self) -> Frames:
        return Setpoint.from_state(self.jogger.arm.state()).matrix

    def _read(self, names: Collection[str]) -> dict[str, Picture]:
        return {name: self.cameras[name].read() for name in names}
