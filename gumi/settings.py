"""What to record, and how that becomes a pilot on an open rig."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from showharness.deploy.policies import load_policy
from showharness.gumi.pilot import Pilot
from showharness.gumi.recording import Recording
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.units import STEP_M


@dataclass(frozen=True)
class RecordSettings:
    rig: str
    task: str
    out: Path
    seed: int | None = None
    step_m: float | None = None
    policy: str | None = None
    tasks: Sequence[str] = ()
    arm: str | None = None
    harness: Path | None = None
    shift: str = "none"

    @contextmanager
    def open(self) -> Iterator[Pilot]:
        policy, size = None, StepSize(STEP_M if self.step_m is None else self.step_m)
        with open_rig(self.rig, self.task, self.arm, shift=self.shift) as rig:
            if self.policy:
                policy = load_policy(
                    self.policy, rig, self.step_m, harness=self.harness, attended=True
                )
                size = policy.step_size
            with closing(Recording(rig, self.out, self.seed, size, self.tasks)) as recording:
                yield Pilot(recording, policy)
