"""DAgger's data: a policy drives, and the task's expert labels the states that it reaches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from showharness.data.schema import Outcome
from showharness.deploy.batches import Batch
from showharness.deploy.decisions import decide
from showharness.deploy.drivers import Driver
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.types import Decision, Observation, Policy
from showharness.units import Unit

LEASH = 4
"""A policy errs freely for this many steps in each twice as many, and the expert drives the rest.

One that is lost would otherwise fill the data with a single place, and never reach later stages.
"""


@dataclass(frozen=True)
class Coached:
    """Where the policy disagrees with the expert, the label is a correction: an `intervention`."""

    policy: Policy
    sessions: Sequence[Session]
    gives_subtasks: bool = False
    """For a policy that needs one, the expert also names the subtask."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        running = [session for session in self.sessions if session.outcome is None]
        if self.gives_subtasks:
            for session in running:
                session.subtask = session.rig.subtask()
            batch = [replace(o, subtask=s.subtask) for o, s in zip(batch, running, strict=True)]
        return [_labelled(*pair) for pair in zip(running, decide(self.policy, batch), strict=True)]


def _labelled(session: Session, own: Decision) -> Decision:
    label = session.rig.expert(session.step_size)
    if own.halt:
        return own
    if tuple(own.action) == label:
        return Decision(label, "expert")
    free = session.steps // LEASH % 2 == 0 and Unit.DONE not in (*own.action, *label)
    return Decision(own.action if free else label, "intervention", label)


def coach(driver: Driver, batch: Batch, out: Path) -> list[Outcome]:
    """Add an episode to the dataset `out` for each of the batch's seeds."""
    outcomes = []
    for loaded, seats in driver.seated(batch):
        sessions = [Session(rig, seed, loaded.step_size, out) for rig, seed in seats]
        needs_subtasks = bool(loaded.manifest and loaded.manifest.subtasks == "always")
        outcomes += rollout(sessions, Coached(loaded.policy, sessions, needs_subtasks))
    return outcomes
