"""Meta-World as a simulator. The physics, the step limit and the success flag are its own."""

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
from showharness.sim.metaworld.experts.scene import HEADING, Scene, Vector
from showharness.sim.metaworld.tasks import DIFFICULTY, MT10, TASKS

TOOL_OFFSET = np.array([0, 0, -0.04])
"""From Meta-World's `hand` body to the point between the fingertips."""
UPRIGHT = (1.0, 0.0, 0.0, 0.0)
PADS_M = 0.012
"""The thickness of both fingers' pads, which lie between the points that Meta-World measures."""
ACTION_M = 0.01
"""One environment step moves the hand's target by at most this much on each axis."""
STIFFNESS, DAMPING, MAX_LEAD_M = 3, 4, 0.06
"""The hand lags far behind its target. So the target is sent ahead of it, and then brakes it."""
SETTLING_STEPS, GRIPPING_STEPS = 6, 18


class MetaWorld(Simulator):
    tasks = tuple(TASKS)
    suites = {"mt10": MT10, "mt50": tuple(TASKS)}  # noqa: RUF012 - a ClassVar of the base
    difficulty = DIFFICULTY
    cameras = tuple(CAMERAS)
    heading = HEADING
    tolerance = 0.01, 0.017
    pushing_is_normal = True
    ends_at_success = True

    def __init__(self, settings: SimulatorSettings) -> None:
        super().__init__(settings)
        self._task = TASKS[settings.task]
        self.env = make_environment(settings.task)
        self.max_steps = self.env.max_path_length  # a unit takes at least one environment step
        self._cameras = MetaWorldCameras(self.env.model, self.env.data)

    def reset(self, seed: int) -> str:
        reset_environment(self.env, seed)
        self._observation = self.env._get_obs()
        self._closed = self._success = False
        self._velocity = np.zeros(3)
        self._moves: list[tuple[Vector, bool]] = []
        return self._task.instruction

    def move(self, targets: Sequence[Setpoint]) -> None:
        self._move(targets[0].position, targets[0].closed)

    def refusal(self, arm: int, target: Setpoint) -> str | None:
        turned = not np.allclose(np.abs(target.rotation.as_quat()), UPRIGHT, atol=1e-6)
        return "Meta-World's hand cannot turn" if turned else None

    def arm_states(self) -> list[ArmState]:
        """The fingers stop 18 mm apart, and sink into thin things. So only touch tells a grip."""
        width = 0 if self._closed and not self._pinches() else self._width()
        joints = tuple(self.env.data.qpos[:7])
        return [ArmState((*self._tool(), *UPRIGHT), joints, width, self._closed)]

    def picture(self, camera: str) -> NDArray[np.uint8]:
        return self._cameras.picture(camera)

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        return self._cameras.project(camera, point)

    def succeeded(self) -> bool:
        return self._success

    def out_of_time(self) -> bool:
        return bool(self.env.curr_path_length >= self.env.max_path_length)

    def expert(self, step: StepSize, subtask: str) -> Action:
        places = self.object_positions().values()
        return (self._task.expert(Scene(self.arm_states()[0], step.metres, *places)),)

    def object_positions(self) -> Mapping[str, Vector]:
        state = self._observation
        return {"object": state[4:7], "second object": state[11:14], "goal": state[-3:]}

    def snapshot(self) -> list[tuple[Vector, bool]]:
        """The moves so far, to be made again. Some tasks keep state outside MuJoCo."""
        return self._moves

    def restore(self, snapshot: Any) -> None:
        for position, closed in snapshot:
            self._move(np.array(position), closed)

    def close(self) -> None:
        self._cameras.close()

    def _move(self, target: Vector, closed: bool) -> None:
        self._moves.append((target.copy(), closed))
        grips, self._closed = closed != self._closed, closed
        distance = float(np.abs(target - self._tool()).max())
        most = GRIPPING_STEPS if grips else round(distance / ACTION_M) + SETTLING_STEPS
        near = max(0.001, 0.15 * distance)
        for count in range(most):
            if self._success or self.out_of_time():
                return
            width = self._width()
            self._step(target)
            if grips and count > 3 and abs(self._width() - width) < 0.0005:
                return
            speed = np.abs(self._velocity).max()
            if not grips and np.abs(target - self._tool()).max() < near and speed < 1.5 * near:
                return

    def _step(self, target: Vector) -> None:
        """One step of the environment, by its own action: a change of the target, and an effort."""
        before = self._tool()
        lead = STIFFNESS * (target - before) - DAMPING * self._velocity
        aim = target - TOOL_OFFSET + lead.clip(-MAX_LEAD_M, MAX_LEAD_M)
        change = (aim - self.env.data.mocap_pos[0]) / ACTION_M
        action = np.append(change.clip(-1, 1), 1 if self._closed else -1)
        self._observation, _, _, _, info = self.env.step(action)
        self._success, self._velocity = bool(info["success"]), self._tool() - before

    def _tool(self) -> Vector:
        tool: Vector = self.env.data.body("hand").xpos + TOOL_OFFSET
        return tool

    def _width(self) -> float:
        claws = (self.env.data.body(name).xpos for name in ("leftclaw", "rightclaw"))
        return math.dist(*claws) - PADS_M

    def _pinches(self) -> bool:
        """Whether one object presses sideways on both pads."""
        model, contact = self.env.model, self.env.data.contact
        pairs = contact.geom[np.abs(contact.frame[:, 1]) > 0.5]
        pads = (model.geom(name).id for name in ("leftpad_geom", "rightpad_geom"))
        left, right = (model.geom_bodyid[pairs[:, ::-1][pairs == pad]] for pad in pads)
        return bool(set(model.body_rootid[left]) & set(model.body_rootid[right]))
