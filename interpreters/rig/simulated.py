"""The rig that wraps any simulator."""

import json
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from showharness.config import Name
from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.arms import PlannedMotion, Refusal, Setpoint
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.limits import SafetyEnvelope, Workspace
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.simulated_parts import SimulatedArm, SimulatedCamera
from showharness.interpreters.rig.simulators import simulator_name
from showharness.interpreters.simulator import Simulator, units_toward
from showharness.text import clean_task
from showharness.types import ArmState, Setup
from showharness.units import ROTATIONS, Action, Unit, is_legal

MAX_SEED = 2**53
"""The largest seed. Above it, a JSON reader that uses floats cannot hold every integer."""
UNLIMITED_WORKSPACE = Workspace((-math.inf,) * 3, (math.inf,) * 3)
"""The workspace of an arm whose simulator gives none."""
ENDING_REASONS = {"done": "the task is done", "max_steps": "the simulator's time limit has passed"}
"""The reason given for refusing a move, for each way in which a simulator ends an episode."""


@dataclass(frozen=True)
class SimState:
    """The state of an episode at one moment, as plain data that any process can restore."""

    seed: int
    simulator: Any
    """The simulator's own snapshot."""
    setpoints: tuple[tuple[tuple[float, ...], bool], ...]
    """For each arm, the commanded pose (x, y, z, qx, qy, qz, qw) and whether the gripper is closed.
    """


class SimulatedRig(Rig):
    """Presents a `Simulator` as a rig, and checks the values that the simulator returns."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        simulator.reset(0)
        self.kind = simulator_name(simulator.settings.rig) or "sim-file"
        self.setup = _checked_setup(simulator)
        self.task_name, self.task_digest = simulator.task_name, simulator.task_digest
        self.difficulty = simulator.difficulty.get(self.task_name, "")
        self.needs_grasp = simulator.needs_grasp
        self.shift = "+".join(simulator.settings.shifts) or "none"
        self.max_steps = simulator.max_steps
        self.cameras = {name: SimulatedCamera(simulator, name) for name in self.setup.cameras}
        workspaces = simulator.workspaces or [UNLIMITED_WORKSPACE] * self.setup.arms
        heading, tolerance = simulator.heading, simulator.tolerance
        arms = (SimulatedArm(simulator, index) for index in range(self.setup.arms))
        interpreters = [
            Interpreter(arm, SafetyEnvelope(workspace), heading, tolerance)
            for arm, workspace in zip(arms, workspaces, strict=True)
        ]
        super().__init__(interpreters)
        self.homes = tuple(simulator.homes) or self.setpoints
        self._first_start_poses = [setpoint.pose for setpoint in self.setpoints]
        self._seed = 0
        self._ending: Literal["done", "max_steps"] | None = None

    def reset(self, seed: int) -> str:
        require_range("The seed", seed, 0, MAX_SEED)
        instruction = self.simulator.reset(seed)
        if not isinstance(instruction, str) or not instruction.strip():
            raise ShowHarnessError(
                f"{type(self.simulator).__name__}.reset() must return the task's instruction."
            )
        for interpreter in self.interpreters:
            interpreter.sync()
        same_start = [setpoint.pose for setpoint in self.setpoints] == self._first_start_poses
        self._seed = seed
        self.noise_seed = seed if same_start else 0
        self._ending = None
        return clean_task(instruction)

    def check_together(self, motions: Sequence[PlannedMotion]) -> Refusal | None:
        """Refuse every move once the simulator has ended the episode."""
        return Refusal(ENDING_REASONS[self._ending]) if self._ending else None

    def execute(self, motions: Sequence[PlannedMotion], step: StepSize) -> bool:
        """Move all arms with one call to the simulator, and return False if an arm was blocked.

        A move that ends the episode never counts as blocked.
        """
        with self._hold_on_error():
            self.require_ready()
            for interpreter, motion in zip(self.interpreters, motions, strict=True):
                interpreter.start(motion)
            self.simulator.move(deepcopy(self.setpoints))
            self._update_ending()
            self.require_ready()
        if not self.simulator.pushing_is_normal:
            arrived = [interpreter.finish(step) for interpreter in self.interpreters]
            return all(arrived) or self._ending is not None
        # In this simulator, an arm that stops before its setpoint does not count as blocked.
        for interpreter in self.interpreters:
            interpreter.keep_pushing()
        return True

    def hold(self) -> None:
        """Hold the arms from this thread, because a simulator may not be thread-safe."""
        for interpreter in self.interpreters:
            interpreter.hold()

    def ending(self) -> Literal["done", "max_steps"] | None:
        return self._ending

    def succeeded(self) -> bool:
        return self._ending == "done" or bool(self.simulator.succeeded())

    def is_on_wrong_object(self) -> bool:
        return bool(self.simulator.wrong_object())

    @property
    def has_expert(self) -> bool:
        return not self._why_no_expert()

    def require_expert(self, fix: str) -> None:
        if reason := self._why_no_expert():
            raise ShowHarnessError(f"{reason} {fix}")

    def expert(self, step: StepSize, subtask: str = "") -> Action:
        return self._allowed_action(self.simulator.expert(step, subtask), step)

    def subtask(self) -> str:
        return clean_task(self.simulator.subtask())

    def other_instruction(
        self, step: StepSize, rng: np.random.Generator
    ) -> tuple[str, Action] | None:
        """Return another instruction for this scene with the expert's action for it, or None."""
        other = self.simulator.other_instruction(step, rng)
        if not other:
            return None
        return other[0], self._allowed_action(other[1], step)

    def snapshot(self) -> Callable[[], None] | None:
        state = self.state()
        return partial(self.restore, state) if state else None

    def state(self) -> SimState | None:
        """Return the state of the episode, or None if the simulator takes no snapshots."""
        try:
            # The round trip through JSON makes a copy that holds only plain data.
            snapshot = json.loads(
                json.dumps(self.simulator.snapshot(), default=self._numpy_to_json)
            )
        except NotImplementedError:
            return None
        return SimState(
            self._seed,
            snapshot,
            tuple((setpoint.pose, setpoint.closed) for setpoint in self.setpoints),
        )

    def restore(self, state: SimState) -> None:
        """Return the episode to a saved state."""
        self.reset(state.seed)
        self.simulator.restore(state.simulator)
        self._update_ending()
        for interpreter, (pose, closed) in zip(self.interpreters, state.setpoints, strict=True):
            interpreter.setpoint = Setpoint.from_state(ArmState(pose, (), 0, closed))

    def close(self) -> None:
        self.simulator.close()

    def _update_ending(self) -> None:
        if self.simulator.ends_at_success and self.simulator.succeeded():
            self._ending = "done"
        elif self.simulator.out_of_time():
            self._ending = "max_steps"

    def _why_no_expert(self) -> str:
        """Return why the task has no expert, or "" if it has one."""
        try:
            self.simulator.expert(StepSize(), "")
        except NotImplementedError as error:
            return str(error) or f"The task {self.task_name} has no expert."
        return ""

    def _allowed_action(self, action: Action, step: StepSize) -> Action:
        """Validate the expert's action, and replace any unit that the limits would refuse."""
        if not isinstance(action, tuple | list) or not is_legal(tuple(action), self.setup.arms):
            raise ShowHarnessError(
                f"The expert of {self.task_name} gave {action!r}. Return a tuple of one Unit "
                "for each arm."
            )
        return tuple(self._allowed_unit(arm, unit, step) for arm, unit in enumerate(action))

    def _allowed_unit(self, arm: int, unit: Unit, step: StepSize) -> Unit:
        """Return `unit` if it is allowed, or else an allowed unit toward home, or else `STILL`."""
        interpreter = self.interpreters[arm]
        home = self.homes[arm]
        heading = self.simulator.heading
        if not isinstance(interpreter.plan(unit, step), Refusal):
            return unit
        tool = Setpoint.from_state(interpreter.arm.state())
        rotation_to_home = (home.rotation * tool.rotation.inv()).as_rotvec()
        candidates = units_toward(rotation_to_home, step.radians / 2, heading, ROTATIONS)
        candidates += units_toward(home.position - tool.position, step.metres / 2, heading)
        allowed = (
            candidate
            for candidate in candidates
            if not isinstance(interpreter.plan(candidate, step), Refusal)
        )
        return next(allowed, Unit.STILL)

    def _numpy_to_json(self, value: object) -> object:
        """Convert a NumPy value for `json.dumps`, and refuse any other type."""
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise ShowHarnessError(
            f"A snapshot of {self.task_name} holds a {type(value).__name__}. Use only numbers, "
            "text, lists, dicts and NumPy arrays, because it is stored as JSON."
        )


def _checked_setup(simulator: Simulator) -> Setup:
    """Return the simulator's number of arms and camera names, after validating them."""
    name = type(simulator).__name__
    arm_count = len(simulator.arm_states())
    require_range(f"The number of arms in {name}.arm_states()", arm_count, 1, 2)
    try:
        cameras = TypeAdapter(tuple[Name, ...]).validate_python(getattr(simulator, "cameras", ()))
    except ValidationError:
        cameras = ()
    if not cameras:
        raise ShowHarnessError(
            f"{name}.cameras must list names of lower-case letters, digits and _, such as "
            '("scene", "wrist").'
        )
    return Setup(arm_count, cameras)
