"""Meta-World's implementation of the `Simulator` interface. Positions are in metres.

Meta-World moves the hand with a "mocap target": a MuJoCo body whose position is set directly, and
which pulls the hand after it. An "environment step" is one call of Meta-World's `env.step`. A unit
is one of showharness's discrete actions, such as `MV_UP`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from showharness import Action, ArmState
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.simulator import Simulator, SimulatorSettings
from showharness.sim.metaworld.cameras import CAMERAS, MetaWorldCameras
from showharness.sim.metaworld.environment import make_environment, reset_environment
from showharness.sim.metaworld.experts.scene import HEADING, ExpertScene, Vector
from showharness.sim.metaworld.tasks import DIFFICULTY, MT10, TASKS, TASKS_WITHOUT_GRASP

TOOL_OFFSET_M = np.array([0, 0, -0.04])
"""The offset from Meta-World's `hand` body to the tool point, between the fingertips."""
POINTING_DOWN_QUAT = (1.0, 0.0, 0.0, 0.0)
"""The hand's only orientation, as x, y, z, w."""
PADS_THICKNESS_M = 0.012
"""The thickness of both finger pads together. Meta-World's gripper width includes the pads."""
ACTION_SCALE_M = 0.01
"""One environment step moves the hand's mocap target by at most this much on each axis."""
POSITION_GAIN = 3
"""The mocap target is put beyond the goal by this multiple of the position error."""
VELOCITY_GAIN = 4
"""The mocap target is moved back by this multiple of the velocity (metres per environment step)."""
MAX_MOCAP_OFFSET_M = 0.06
"""The largest distance between the mocap target and the goal, on each axis."""
MAX_SETTLING_STEPS = 6
"""A move may take this many environment steps more than its distance needs."""
MAX_GRIPPING_STEPS = 18
"""Opening or closing the gripper may take at most this many environment steps."""
FINGERS_STOPPED_M = 0.0005
"""The fingers have stopped if their width changes by less than this in one environment step."""
MIN_ARRIVAL_TOLERANCE_M = 0.001
"""The tool has always arrived if it is this close to its goal, and slow enough."""
ARRIVAL_TOLERANCE_FRACTION = 0.15
"""For a longer move, the tolerance is this fraction of the move's length."""


class MetaWorldSimulator(Simulator):
    """Runs one Meta-World task, with the benchmark's own physics, step limit and success flag.

    One unit takes several steps of the environment, until the hand has arrived or stopped.
    """

    tasks = tuple(TASKS)
    suites = {"mt10": MT10, "mt50": tuple(TASKS)}  # noqa: RUF012 - a ClassVar of the base
    difficulty = DIFFICULTY
    cameras = tuple(CAMERAS)
    heading = HEADING
    tolerance = 0.01, 0.017  # metres, radians
    pushing_is_normal = True
    ends_at_success = True

    def __init__(self, settings: SimulatorSettings) -> None:
        super().__init__(settings)
        self._task = TASKS[settings.task]
        self.needs_grasp = settings.task not in TASKS_WITHOUT_GRASP
        self.env = make_environment(settings.task)
        self.max_steps = self.env.max_path_length  # a unit takes at least one environment step
        self._cameras = MetaWorldCameras(self.env.model, self.env.data)

    def reset(self, seed: int) -> str:
        reset_environment(self.env, seed)
        self._observation = self.env._get_obs()
        self._gripper_closed = False
        self._success = False
        self._velocity = np.zeros(3)  # of the tool point, in metres per environment step
        self._moves: list[tuple[Vector, bool]] = []
        return self._task.instruction

    def move(self, targets: Sequence[Setpoint]) -> None:
        self._move_to(targets[0].position, targets[0].closed)

    def refusal(self, arm: int, target: Setpoint) -> str | None:
        points_down = np.allclose(np.abs(target.rotation.as_quat()), POINTING_DOWN_QUAT, atol=1e-6)
        return None if points_down else "Meta-World's hand cannot turn"

    def arm_states(self) -> list[ArmState]:
        # Empty fingers stop 18 mm apart, and they sink into thin objects. So the width does not
        # show whether something is held, and the contacts must be checked.
        closed_on_nothing = self._gripper_closed and not self._is_pinching()
        width = 0 if closed_on_nothing else self._gripper_width()
        pose = (*self._tool_position(), *POINTING_DOWN_QUAT)
        joints = tuple(self.env.data.qpos[:7])  # the Sawyer arm has seven joints
        return [ArmState(pose, joints, width, self._gripper_closed)]

    def picture(self, camera: str) -> NDArray[np.uint8]:
        return self._cameras.picture(camera)

    def sharp_picture(self, camera: str, height: int) -> NDArray[np.uint8]:
        return self._cameras.picture(camera, height)

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        return self._cameras.project(camera, point)

    def succeeded(self) -> bool:
        return self._success

    def out_of_time(self) -> bool:
        return bool(self.env.curr_path_length >= self.env.max_path_length)

    def expert(self, step: StepSize, subtask: str) -> Action:
        item, second_item, goal = self.object_positions().values()
        scene = ExpertScene(self.arm_states()[0], step.metres, item, second_item, goal)
        return (self._task.expert(scene),)

    def object_positions(self) -> Mapping[str, Vector]:
        return {
            "object": self._observation[4:7],
            "second object": self._observation[11:14],
            "goal": self._observation[-3:],
        }

    def snapshot(self) -> list[tuple[Vector, bool]]:
        """Return the moves so far, which `restore` replays.

        A copy of MuJoCo's state is not enough, because Meta-World keeps some state of its own.
        """
        return self._moves

    def restore(self, snapshot: Any) -> None:
        """Replay the moves of a snapshot. Call `reset` with the same seed first."""
        for position, closed in snapshot:
            self._move_to(np.array(position), closed)

    def close(self) -> None:
        self._cameras.close()

    def _move_to(self, target: Vector, closed: bool) -> None:
        """Step the environment until the tool has arrived, or the fingers have stopped."""
        self._moves.append((target.copy(), closed))
        gripper_changes = closed != self._gripper_closed
        self._gripper_closed = closed
        if gripper_changes:
            self._step_until_fingers_stop(target)
        else:
            self._step_until_arrival(target)

    def _step_until_fingers_stop(self, target: Vector) -> None:
        for index in range(MAX_GRIPPING_STEPS):
            if self._success or self.out_of_time():
                return
            previous_width = self._gripper_width()
            self._step_environment(target)
            had_time_to_start = index > 3  # the fingers get four environment steps to start moving
            width_change = abs(self._gripper_width() - previous_width)
            if had_time_to_start and width_change < FINGERS_STOPPED_M:
                return

    def _step_until_arrival(self, target: Vector) -> None:
        distance = self._distance_to(target)
        tolerance = max(MIN_ARRIVAL_TOLERANCE_M, ARRIVAL_TOLERANCE_FRACTION * distance)
        for _ in range(round(distance / ACTION_SCALE_M) + MAX_SETTLING_STEPS):
            if self._success or self.out_of_time():
                return
            self._step_environment(target)
            speed = np.abs(self._velocity).max()  # in metres per environment step
            if self._distance_to(target) < tolerance and speed < 1.5 * tolerance:
                return

    def _step_environment(self, target: Vector) -> None:
        """Take one Meta-World action: a change of the mocap target, and the gripper's effort.

        The hand lags far behind its mocap target. So a PD controller first puts that target beyond
        the goal, to speed the hand up, and then before the goal, to brake the hand.
        """
        position = self._tool_position()
        mocap_offset = POSITION_GAIN * (target - position) - VELOCITY_GAIN * self._velocity
        mocap_target = (
            target - TOOL_OFFSET_M + mocap_offset.clip(-MAX_MOCAP_OFFSET_M, MAX_MOCAP_OFFSET_M)
        )
        change = (mocap_target - self.env.data.mocap_pos[0]) / ACTION_SCALE_M
        action = np.append(change.clip(-1, 1), 1 if self._gripper_closed else -1)  # 1 closes
        self._observation, _, _, _, info = self.env.step(action)
        self._success = bool(info["success"])
        self._velocity = self._tool_position() - position

    def _tool_position(self) -> Vector:
        position: Vector = self.env.data.body("hand").xpos + TOOL_OFFSET_M
        return position

    def _distance_to(self, target: Vector) -> float:
        """Return the tool's largest distance from a target along any one axis."""
        return float(np.abs(target - self._tool_position()).max())

    def _gripper_width(self) -> float:
        left = self.env.data.body("leftclaw").xpos
        right = self.env.data.body("rightclaw").xpos
        return math.dist(left, right) - PADS_THICKNESS_M

    def _is_pinching(self) -> bool:
        """Return whether one object presses sideways on both finger pads."""
        left = self._objects_pressing_on("leftpad_geom")
        right = self._objects_pressing_on("rightpad_geom")
        return bool(left & right)

    def _objects_pressing_on(self, pad_name: str) -> set[int]:
        """Return the ids of the root bodies that press sideways on a finger pad."""
        model, contacts = self.env.model, self.env.data.contact
        # A contact's frame starts with its normal, and the fingers close along y. A normal whose
        # y part is over 0.5 is within 60 degrees of that axis.
        is_sideways = np.abs(contacts.frame[:, 1]) > 0.5
        geom_pairs = contacts.geom[is_sideways]  # (contacts, 2)
        # Swap each pair. The mask that marks the pad then selects the geom that the pad touches.
        other_geoms = geom_pairs[:, ::-1][geom_pairs == model.geom(pad_name).id]
        return set(model.body_rootid[model.geom_bodyid[other_geoms]])
