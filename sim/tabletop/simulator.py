"""Our tabletop, as a simulator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from showharness.interpreters.arms import Setpoint, Vector
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.simulator import Simulator, SimulatorSettings
from showharness.sim.cameras import MujocoCameras
from showharness.sim.tabletop.arm import SimArm
from showharness.sim.tabletop.hand import Hand
from showharness.sim.tabletop.props import CLUTTER
from showharness.sim.tabletop.scene import build_scene
from showharness.sim.tabletop.shifts import KINDS, Stagehand
from showharness.sim.tabletop.spec import SimSpec
from showharness.sim.tabletop.task_lookup import find_task
from showharness.sim.tabletop.world import World
from showharness.types import ArmState, Picture
from showharness.units import Action

START_JITTER_M = 0.02
"""Each episode starts up to this far from home on each axis."""


class Tabletop(Simulator):
    shifts = KINDS

    def __init__(self, settings: SimulatorSettings) -> None:
        super().__init__(settings)
        spec = SimSpec.read(settings.rig)
        self._task_name, self._task_class = find_task(settings.task, len(spec.arms))
        self.max_steps, self.task_digest = self._task_class.max_steps, self._task_class.digest
        clutter = CLUTTER if "distractors" in settings.shifts else ()
        self.world = World(build_scene(spec, (*self._task_class.props, *clutter)))
        self._stagehand = Stagehand(self.world, settings.shifts)
        self.world.refresh()
        self.heading = spec.scene_camera.heading
        self.arms = [SimArm(self.world, name, arm) for name, arm in spec.arms.items()]
        self._hands = [Hand(self.world, arm, self.heading) for arm in self.arms]
        self._task_class.fit_to_rig(self._hands)
        self.workspaces = [arm.spec.workspace for arm in self.arms]
        self.homes = [Setpoint(np.array(a.spec.home), a.upright, closed=False) for a in self.arms]
        self._camera_names, self.cameras = spec.cameras, tuple(spec.cameras)
        self.views = MujocoCameras(self.world.model, self.world.data)
        self._drawn: dict[str, tuple[int, Picture]] = {}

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
        self.world.refresh()
        self._stagehand.clutter(seed, self.task.props)
        self._stagehand.dress(seed)
        self.world.refresh()
        return self.task.instruction

    def move(self, targets: Sequence[Setpoint]) -> None:
        for arm, target in zip(self.arms, targets, strict=True):
            arm.aim(target)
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
        if camera not in self._drawn or self._drawn[camera][0] != self.world.version:
            self._drawn[camera] = self.world.version, self.views.picture(self._camera_names[camera])
        return self._drawn[camera][1]

    def project(self, camera: str, point: Vector) -> tuple[float, float] | None:
        return self.views.project(self._camera_names[camera], point)

    def succeeded(self) -> bool:
        return self.task.succeeded()

    def wrong_object(self) -> bool:
        return self.task.mistaken()

    def expert(self, step: StepSize, subtask: str) -> Action:
        return self.task.follow(subtask, step)

    def subtask(self) -> str:
        return self.task.subtask()

    def other_instruction(
        self, step: StepSize, rng: np.random.Generator
    ) -> tuple[str, Action] | None:
        return self.task.retold(step, rng)

    def object_positions(self) -> Mapping[str, Vector]:
        return {prop.name: self.world.position(prop) for prop in self.task.props}

    def snapshot(self) -> dict[str, Any]:
        physics, goal = self.world.snapshot()
        counts = {name: getattr(self.task, name) for name in self.task.counts}
        return {"physics": physics, "goal": goal, "counts": counts}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.world.restore((np.array(snapshot["physics"]), np.array(snapshot["goal"])))
        vars(self.task).update(snapshot["counts"])

    def close(self) -> None:
        self.views.close()
