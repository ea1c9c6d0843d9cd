"""Finds where a failed episode first went wrong.

This module reads the simulator's true state, which a harness can never do. It compares the policy
with the *expert*, a scripted policy for the task. A *unit* is a named step, such as `MV_UP`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator

from showharness.data.schema import EpisodeOutcome, Step
from showharness.dithering import DITHERING_STEPS, StallTracker
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.simulated import SimState, SimulatedRig
from showharness.types import Grip, Move
from showharness.units import Unit

Symptom = Literal[
    "early DONE",
    "no DONE",
    "wrong object",
    "early release",
    "carries nothing",
    "missed grasp",
    "blocked",
    "dithering",
    "slow",
]
"""The kind of mistake. `_find_mistakes` has the condition for each kind except "slow".

"dithering" means that the arms only return to places where they have been. "slow" means that no
other mistake was found.
"""
MOTOR_SYMPTOMS = ("missed grasp", "blocked", "dithering", "slow")
"""With these symptoms, the policy had the right goal but moved badly.

With the other symptoms, the policy misjudged the state of the task.
"""
SNAPSHOT_LEAD_STEPS = 2
"""A failure's snapshot is taken this many steps before the mistake.

A probe, which is a new run from that snapshot, can then avoid the mistake.
"""


def _upgrade_snapshot(snapshot: Any) -> Any:
    """Convert a snapshot of format version 1, which had the simulator's data at its top level."""
    if isinstance(snapshot, dict) and "simulator" not in snapshot:
        simulator_data = {name: snapshot.get(name) for name in ("physics", "goal", "counts")}
        return snapshot | {"simulator": simulator_data}
    return snapshot


@dataclass(frozen=True)
class FailurePoint:
    """The step at which a failed episode first went wrong, and a snapshot to try it again from."""

    step: int
    """The index of the step."""
    symptom: Symptom
    arm: int
    """The index of the arm that made the mistake."""
    gripper: Grip
    height: float
    """The height of that arm's tool, in metres."""
    did: Unit
    """The unit that the arm executed."""
    wanted: Unit | None
    """The unit that the expert would have chosen, or None if the task has no expert."""
    snapshot: Annotated[SimState | None, BeforeValidator(_upgrade_snapshot)]
    """The simulator's state shortly before the step, or None if the simulator has no snapshots."""
    past: tuple[Move, ...]
    """The episode's moves up to the snapshot."""

    def __str__(self) -> str:
        kind = "a motor failure" if self.symptom in MOTOR_SYMPTOMS else "a wrong belief"
        expert = f", where the expert wanted {self.wanted}" if self.wanted else ""
        return (
            f"{self.symptom}, {kind}, at step {self.step}: arm {self.arm} was {self.gripper} at "
            f"{self.height:.3f} m and did {self.did}{expert}"
        )


@dataclass(frozen=True)
class _GroundTruth:
    """What the simulator knows at one moment."""

    snapshot: SimState | None
    subtask: str
    expert_action: Sequence[Unit | None]
    took_wrong_object: bool
    task_is_complete: bool


class _Mistake(NamedTuple):
    step: int
    arm: int
    symptom: Symptom


class FailureAnalyser:
    """A session's recorder that keeps the simulator's true state before and after each step.

    Call `record_ground_truth` before the first step, and `find_failure` after a failed episode.
    """

    def __init__(self, rig: SimulatedRig, step_size: StepSize) -> None:
        self._rig = rig
        self._step_size = step_size
        self._has_expert = rig.has_expert
        self._steps: list[Step] = []
        self._truths: list[_GroundTruth] = []  # item i is from before step i, and i + 1 from after

    def record_ground_truth(self) -> None:
        """Record the simulator's present state, and what the expert would do in it."""
        rig = self._rig
        expert_action: Sequence[Unit | None]
        if self._has_expert:
            expert_action = rig.expert(self._step_size)
            is_complete = expert_action[0] is Unit.DONE
        else:
            expert_action = [None] * rig.setup.arms
            is_complete = rig.succeeded()
        self._truths.append(
            _GroundTruth(
                rig.state(), rig.subtask(), expert_action, rig.is_on_wrong_object(), is_complete
            )
        )

    def add(self, step: Step) -> None:
        self._steps.append(step)
        self.record_ground_truth()

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Do nothing. The caller decides whether to call `find_failure`."""

    def discard(self) -> None:
        """Do nothing, because this recorder writes no file."""

    def find_failure(self) -> FailurePoint | None:
        """Return the mistake that the episode did not recover from, or None if no step ran."""
        if not self._steps:
            return None
        mistake = self._first_lasting_mistake()
        lead_steps = SNAPSHOT_LEAD_STEPS
        if mistake.symptom == "dithering":
            lead_steps += DITHERING_STEPS  # dithering is detected this many steps after it begins
        snapshot_step = max(0, mistake.step - lead_steps)
        step = self._steps[mistake.step]
        arm_state = step.observation.arm_states[mistake.arm]
        return FailurePoint(
            step=mistake.step,
            symptom=mistake.symptom,
            arm=mistake.arm,
            gripper=arm_state.grip,
            height=arm_state.pose[2],
            did=step.action[mistake.arm],
            wanted=self._truths[mistake.step].expert_action[mistake.arm],
            snapshot=self._truths[snapshot_step].snapshot,
            past=self._steps[snapshot_step].observation.past,
        )

    def _first_lasting_mistake(self) -> _Mistake:
        """Return the first mistake since the episode last reached a new subtask.

        The episode recovered from all earlier mistakes. If there is no mistake after that point,
        the symptom is "slow".
        """
        subtasks = [truth.subtask for truth in self._truths[:-1]]
        last_progress = max(subtasks.index(subtask) for subtask in subtasks)
        for mistake in _find_mistakes(self._steps, self._truths, self._rig.needs_grasp):
            if mistake.step >= last_progress:
                return mistake
        return _Mistake(last_progress, arm=0, symptom="slow")


def _find_mistakes(
    steps: Sequence[Step], truths: Sequence[_GroundTruth], needs_grasp: bool
) -> Iterator[_Mistake]:
    """Yield each mistake of each arm, in the order of the steps."""
    stall = StallTracker()
    for index, step in enumerate(steps):
        before, after = truths[index], truths[index + 1]
        stall.visit(step.observation.arm_states)
        next_step = steps[min(index + 1, len(steps) - 1)]  # after the last step, use it again
        for arm, (unit, wanted) in enumerate(zip(step.action, before.expert_action, strict=True)):
            gripper = step.observation.arm_states[arm].grip
            holds_afterwards = next_step.observation.arm_states[arm].holding
            if unit is Unit.DONE and not before.task_is_complete:
                yield _Mistake(index, arm, "early DONE")
            elif before.task_is_complete and unit is not Unit.DONE:
                yield _Mistake(index, arm, "no DONE")
            elif after.took_wrong_object:
                yield _Mistake(index, arm, "wrong object")
            elif gripper == "holding" and unit is Unit.RELEASE and wanted is not Unit.RELEASE:
                yield _Mistake(index, arm, "early release")
            elif needs_grasp and gripper == "empty" and unit is not Unit.RELEASE:
                yield _Mistake(index, arm, "carries nothing")
            elif needs_grasp and unit is Unit.GRASP and not holds_afterwards:
                yield _Mistake(index, arm, "missed grasp")
            elif step.move.result != "ok" and unit is not Unit.STILL:
                yield _Mistake(index, arm, "blocked")
            elif stall.is_dithering:
                yield _Mistake(index, arm, "dithering")
