"""The settings of a recording, and the method that opens its rig, its policy and its dataset."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from showharness.deploy.policies import load_policy
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.instructions import TaskChoice
from showharness.gumi.layouts import LayoutSeeds
from showharness.gumi.recording import DatasetRecording
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.units import DEFAULT_STEP_M


@dataclass(frozen=True)
class RecordSettings:
    """What to record, and on which rig. `showharness record` fills this in from its flags."""

    rig: str
    task: str
    out: Path | None
    """The dataset's folder, or None to save nothing."""
    seed: int | None = None
    """The first episode's seed. With None, the next unused seed is taken."""
    step_m: float | None = None
    """The length of one move in metres.

    With None, the policy's step length is used, or the default length if there is no policy.
    """
    policy: str | None = None
    tasks: Sequence[str] = ()
    """A list of instructions that the operator can choose from."""
    arm: str | None = None
    """`left` or `right`, to use only one arm of a real rig that has two."""
    harness: Path | None = None
    """The harness file, which lists the plugins to put around the policy."""
    shift: str = "none"
    """A change of the simulated scene, such as other lighting or another background."""
    base_model: str | None = None
    """The folder or Hub id of the base model of the adapter in `policy`, if it has moved."""
    subtasks: Sequence[str] = ()
    """The subtasks of an episode, in order."""

    @contextmanager
    def open(self) -> Iterator[ControlArbiter]:
        """Open the rig, the policy and the dataset. Call this on the thread that will use them."""
        step_size = StepSize(DEFAULT_STEP_M if self.step_m is None else self.step_m)
        with open_rig(self.rig, self.task, self.arm, shift=self.shift) as rig:
            policy = None
            if self.policy:
                policy = load_policy(
                    self.policy,
                    rig,
                    self.step_m,
                    harness=self.harness,
                    has_operator=True,
                    base_model=self.base_model,
                )
                step_size = policy.step_size
            seeds = LayoutSeeds(self.out, self.seed, policy)
            recording = DatasetRecording(
                rig, self.out, seeds, step_size, TaskChoice(self.tasks), self.subtasks
            )
            with closing(recording):
                yield ControlArbiter(recording, policy)
