"""A rig in MuJoCo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from showharness.errors import ShowHarnessError, require_range, unknown
from showharness.interpreters.arms import Motion, Setpoint
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.limits import Envelope
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.sim.arm import SimArm
from showharness.interpreters.sim.camera import SimCamera, open_renderer
from showharness.interpreters.sim.hand import Hand
from showharness.interpreters.sim.scene import build_scene
from showharness.interpreters.sim.shifts import NONE, Shift, Stagehand
from showharness.interpreters.sim.spec import SimSpec
from showharness.interpreters.sim.tasks import TASKS
from showharness.interpreters.sim.world import World
from showharness.types import ArmState

START_JITTER_M = 0.02
"""Each episode starts up to this far from home on each axis."""
MAX_SEED = 2**53


@dataclass(frozen=True)
class SimState:
    """A moment of an episode, as plain data that any process can go on from."""

    seed: int
    physics: tuple[float, ...]
    goal: tuple[float, ...]
    setpoints: tuple[tuple[tuple[float, ...], bool], ...]
    counts: dict[str, bool | int]


class SimRig(Rig):
    def __init__(self, spec: SimSpec, task_name: str, shift: str = NONE) -> None:
        if task_name not in TASKS:
            raise unknown("task", task_name, TASKS)
        self._task_type = TASKS[task_name]
        if self._task_type.arms != len(spec.arms):
            fitting = [name for name, task in TASKS.items() if task.arms == len(spec.arms)]
            raise ShowHarnessError(
                f"The task {task_name} is for {self._task_type.arms} arm(s) and this rig has "
                f"{len(spec.arms)}. Choose another rig, or one of: {', '.join(fitting)}."
            )
        self.setup, self.task_name = spec.setup, task_name
        self.max_steps = self._task_type.max_steps
        self.shift = str(changes := Shift.named(shift))
        self.world = World(build_scene(spec, (*self._task_type.props, *changes.props)))
        self._stagehand = Stagehand(self.world, changes)
        self.world.refresh()
        arms = [SimArm(self.world, name, arm) for name, arm in spec.arms.items()]
        heading = spec.scene_camera.heading
        super().__init__([Interpreter(a, Envelope(a.spec.workspace), heading) for a in arms])
        self._hands = [Hand(self.world, *own) for own in zip(arms, self.interpreters, strict=True)]
        self.homes = tuple(Setpoint(np.array(a.spec.home), a.upright, closed=False) for a in arms)
        self.reset(0)
        renderer = open_renderer(self.world)
        names = {"scene": "scene"} | {spec.wrist_camera(arm): f"{arm}/wrist" for arm in spec.arms}
        self.cameras = {ours: SimCamera(self.world, renderer, its) for ours, its in names.items()}

    def reset(self, seed: int) -> str:
        require_range("The seed", seed, 0, MAX_SEED)
        rng = np.random.default_rng(seed)
        self.world.reset()
        for hand in self._hands:
            spec = hand.arm.spec
            start = spec.home + rng.uniform(-START_JITTER_M, START_JITTER_M, 3)
            hand.arm.place(np.clip(start, spec.workspace.low, spec.workspace.high))
        self.task, self._seed = self._task_type(self.world, self._hands, rng), seed
        self.world.refresh()
        self._stagehand.clutter(seed, self.task.props)
        self._stagehand.dress(seed)
        self.world.refresh()
        for interpreter in self.interpreters:
            interpreter.sync()
        return self.task.instruction

    def execute(self, motions: Sequence[Motion], step: StepSize) -> bool:
        arrived = super().execute(motions, step)
        self.task.react()
        return arrived

    def succeeded(self) -> bool:
        return self.task.succeeded()

    def mistaken(self) -> bool:
        return self.task.mistaken()

    def snapshot(self) -> Callable[[], None]:
        return partial(self.restore, self.state())

    def state(self) -> SimState:
        physics, goal = (tuple(part.tolist()) for part in self.world.snapshot())
        counts = {name: getattr(self.task, name) for name in self.task.counts}
        return SimState(
            self._seed, physics, goal, tuple((s.pose, s.closed) for s in self.setpoints), counts
        )

    def restore(self, state: SimState) -> None:
        self.reset(state.seed)
        self.world.restore((np.array(state.physics), np.array(state.goal)))
        vars(self.task).update(state.counts)
        for interpreter, (pose, closed) in zip(self.interpreters, state.setpoints, strict=True):
            interpreter.setpoint = Setpoint.of(ArmState(pose, (), 0, closed))
