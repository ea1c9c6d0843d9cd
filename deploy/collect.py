"""Scripted demonstrations."""

from pathlib import Path

from showharness.data.schema import Outcome
from showharness.deploy.policies.scripted import Expert
from showharness.deploy.rollout import rollout, step_budget
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.simulated import SimRig
from showharness.progress import track


def collect(
    rig: Rig, seeds: range, out: Path, noise: float = 0, step_size: StepSize | None = None
) -> list[Outcome]:
    """Add one episode of the task's expert to the dataset `out` for each seed."""
    if not isinstance(rig, SimRig):
        raise ShowHarnessError("Only a simulated rig has an expert. Use `showharness record`.")
    expert = Expert(rig, step_size or StepSize(), noise)
    outcomes = []
    for seed in track(seeds, "Collecting"):
        session = Session(rig, seed, expert.step_size, out)
        outcomes += rollout([session], expert, round(step_budget(session) / (1 - noise) ** 2))
    return outcomes
