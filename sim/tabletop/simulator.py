"""The tabletop's implementation of the `Simulator` interface.

A prop is an object on the table. A shift is a random change of the scene, such as other lighting
or extra objects ("distractors"): see `shifts.py`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from showharness.interpreters.arms import Setpoint, Vector
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.simulator import Simulator, SimulatorSettings
from showharness.sim.cameras import MujocoCameras
from showharness.sim.tabletop.arm import SimArm
from showharness.sim.tabletop.hand import Hand
from showharness.sim.tabletop.props import DISTRACTORS
from showharness.sim.tabletop.scene import build_scene
from showharness.sim.tabletop.shifts import SHIFT_KINDS, SceneRandomiser
from showharness.sim.tabletop.spec import SimSpec
from showharness.sim.tabletop.task_lookup import find_task
from showharness.sim.tabletop.world import World
from showharness.types import ArmState, Picture
from showharness.units import Action

START_JITTER_M = 0.02
"""The tool point starts each episode up to this far from home, on each axis."""


class TabletopSimulator(Simulator):
    """Simulates one task on one rig. Each `reset` makes a new instance of the task's class."""

    shifts = SHIFT_KINDS

    def __init__(self, settings: SimulatorSettings) -> None:
        super().__init__(settings)
        spec = SimSpec.read(settings.rig)
        self._task_name, self._task_class = find_task(settings.task, len(spec.arms))
        self.max_steps = self._task_class.max_steps
        self.needs_grasp = self._task_class.needs_grasp
        self.task_digest = self._task_class.digest

        distractors = DISTRACTORS if "distractors" in settings.shifts else ()
        self.world = World(build_scene(spec, (*self._task_class.props, *distractors)))
        self._randomiser = SceneRandomiser(self.world, settings.shifts)
        self.world.refresh()

        self.heading = spec.scene_camera.heading
        self.arms = [SimArm(self.world, name, arm) for name, arm in spec.arms.items()]
        self._hands = [Hand(self.world, arm, self.heading) for arm in self.arms]
        self._task_class.fit_to_rig(self._hands)
        self.workspaces = [arm.spec.workspace for arm in self.arms]
        self.homes = [
            Setpoint(np.array(arm.spec.home), arm.upright, closed=False) for arm in self.arms
        ]

        self.cameras = tuple(spec.cameras)
        self._mujoco_camera_names = spec.cameras
        self.mujoco_cameras = MujocoCameras(self.world.model, self.world.data)
        self._picture_cache: dict[str, tuple[int, Picture]] = {}
        """Each camera's last picture, with the `World.version` that it shows."""

    @property
    def task_name(self) -> str:
        return self._task_name

    def reset(self, seed: int) -> str:
        rng = np.random.default_rng(seed)
        self.world.reset()
        for arm in self.arms:
            start = arm.spec.home + rng.uniform(-START_JITTER_M, START_JITTER_M, 3)
            arm.place(np.clip(start, arm.spec.workspace.low, arm.spec.workspace.high))
        self.task = self._task_class(self.world, self._hands, rng)
        self.world.refresh()  # placing the distractors needs the positions of the task's props
        self._randomiser.place_distractors(seed, self.task.props)
        self._randomiser.randomise_appearance(seed)
        self.world.refresh()
        return self.task.instruction

    def move(self, targets: Sequence[Setpoint]) -> None:
        for arm, target in zip(self.arms, targets, strict=True):
            arm.set_target(target)
        self.world.advance()
        self.task.react()

    def refusal(self, arm: int, target: Setpoint) -> str | None:
        reachable = self.arms[arm].solve(target) is not None
        return None if reachable else "the joints cannot reach that pose from here"

    def hold(self, arm: int) -> None:
        self.arms[arm].hold()

    def arm_states(self) -> list[ArmState]:
        return [arm.state() for arm in self.arms]

    def picture(self, camera: str) -> Picture:
        if camera in self._picture_cache:
            version, picture = self._picture_cache[camera]
            if version == self.world.version:
                return picture
        picture = self.mujoco_cameras.picture(self._mujoco_camera_names[camera])
        self._picture_cache[camera] = self.world.version, picture
        return picture

    def sharp_picture(self, camera: str, height: int) -> Picture:
        return self.mujoco_cameras.sharp_picture(self._mujoco_camera_names[camera], height)

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        return self.mujoco_cameras.project(self._mujoco_camera_names[camera], point)

    def succeeded(self) -> bool:
        return self.task.succeeded()

    def wrong_object(self) -> bool:
        return self.task.wrong_object()

    def expert(self, step: StepSize, subtask: str) -> Action:
        return self.task.script_for_subtask(subtask, step)

    def subtask(self) -> str:
        return self.task.subtask()

    def other_instruction(
        self, step: StepSize, rng: np.random.Generator
    ) -> tuple[str, Action] | None:
        return self.task.other_instruction(step, rng)

    def object_positions(self) -> Mapping[str, Vector]:
        return {prop.name: self.world.position(prop) for prop in self.task.props}

    def snapshot(self) -> dict[str, Any]:
        """Return MuJoCo's state, the actuators' goals and the task's own state ("counts")."""
        physics, goal = self.world.snapshot()
        counts = {name: getattr(self.task, name) for name in self.task.counts}
        return {"physics": physics, "goal": goal, "counts": counts}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.world.restore((np.array(snapshot["physics"]), np.array(snapshot["goal"])))
        vars(self.task).update(snapshot["counts"])

    def close(self) -> None:
        self.mujoco_cameras.close()
