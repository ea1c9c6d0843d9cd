"""Where a failed episode first went wrong. This reads the simulator, so no harness ever does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from showharness.data.schema import Outcome, Step
from showharness.deploy.places import Grip, Idleness, grip
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig.simulated import SimState, SimulatedRig
from showharness.types import Move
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
MOTOR = ("missed grasp", "blocked", "dithering", "slow")
"""It had the right aim. In the others, it was wrong about how far the task had come."""
IDLE, LEAD = 6, 2
"""Dithering is this many steps nowhere new, and a snapshot is from this many before the fault."""


def _from_version_1(snapshot: Any) -> Any:
    """There, the tabletop's own data stood beside the seed and the setpoints."""
    if isinstance(snapshot, dict) and "simulator" not in snapshot:
        own = {name: snapshot.get(name) for name in ("physics", "goal", "counts")}
        return snapshot | {"simulator": own}
    return snapshot


@dataclass(frozen=True)
class Divergence:
    step: int
    symptom: Symptom
    arm: int
    gripper: Grip
    height: float
    did: Unit
    wanted: Unit | None
    """By the expert, if there is one."""
    snapshot: Annotated[SimState | None, BeforeValidator(_from_version_1)]
    """None if the simulator takes none."""
    past: tuple[Move, ...]
    """Up to the snapshot."""

    def __str__(self) -> str:
        kind = "a motor failure" if self.symptom in MOTOR else "a wrong belief"
        expert = f", where the expert wanted {self.wanted}" if self.wanted else ""
        return (
            f"{self.symptom}, {kind}, at step {self.step}: arm {self.arm} was {self.gripper} at "
            f"{self.height:.3f} m and did {self.did}{expert}"
        )


@dataclass(frozen=True)
class _Truth:
    state: SimState | None
    subtask: str
    wanted: Sequence[Unit | None]
    mistaken: bool
    finished: bool


class Examiner:
    """A session's recorder. `look` must be called before the first step."""

    def __init__(self, rig: SimulatedRig, step_size: StepSize) -> None:
        self._rig, self._size, self._has_expert = rig, step_size, rig.has_expert
        self._truths: list[_Truth] = []
        self._steps: list[Step] = []

    def look(self) -> None:
        rig = self._rig
        wanted = rig.expert(self._size) if self._has_expert else [None] * rig.setup.arms
        finished = wanted[0] is Unit.DONE if self._has_expert else rig.succeeded()
        self._truths.append(_Truth(rig.state(), rig.subtask(), wanted, rig.mistaken(), finished))

    def add(self, step: Step) -> None:
        self._steps.append(step)
        self.look()

    def finish(self, outcome: Outcome) -> None:
        """The caller asks for the divergence."""

    def discard(self) -> None:
        """Nothing was written."""

    def divergence(self) -> Divergence | None:
        """The first fault since the episode last reached a new subtask: it got over the rest."""
        if not self._steps:
            return None
        subtasks = [truth.subtask for truth in self._truths[:-1]]
        since = max(map(subtasks.index, subtasks))
        faults = (fault for fault in _faults(self._steps, self._truths) if fault[0] >= since)
        index, arm, symptom = next(faults, (since, 0, "slow"))
        step, start = self._steps[index], max(0, index - LEAD - IDLE * (symptom == "dithering"))
        state, wanted = step.observation.arm_states[arm], self._truths[index].wanted[arm]
        about = arm, grip(state), state.pose[2], step.action[arm], wanted
        past = self._steps[start].observation.past
        return Divergence(index, symptom, *about, self._truths[start].state, past)


def _faults(steps: Sequence[Step], truths: Sequence[_Truth]) -> Iterator[tuple[int, int, Symptom]]:
    idleness = Idleness()
    for index, (step, truth) in enumerate(zip(steps, truths, strict=False)):
        idle = idleness.visit(step.observation.arm_states)
        later = steps[min(index + 1, len(steps) - 1)].observation.arm_states
        for arm, (did, wanted) in enumerate(zip(step.action, truth.wanted, strict=True)):
            now = grip(step.observation.arm_states[arm])
            signs: dict[Symptom, bool] = {
                "early DONE": did is Unit.DONE and not truth.finished,
                "no DONE": truth.finished and did is not Unit.DONE,
                "wrong object": truths[index + 1].mistaken,
                "early release": now == "holding" and did is Unit.RELEASE and wanted is not did,
                "carries nothing": now == "empty" and did is not Unit.RELEASE,
                "missed grasp": did is Unit.GRASP and not later[arm].holding,
                "blocked": step.move.result != "ok" and did is not Unit.STILL,
                "dithering": idle >= IDLE,
            }
            yield from ((index, arm, symptom) for symptom, shows in signs.items() if shows)
