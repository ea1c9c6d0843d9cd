"""Collects DAgger's data: a policy acts, and the task's expert labels each state that it reaches.

DAgger (Dataset Aggregation, Ross et al. 2011) teaches a policy to recover from its own mistakes,
which demonstrations do not show. The *expert* is a scripted policy that reads the simulator's true
state. `dagger_rounds` alternates this collection with training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from showharness.data.schema import EpisodeOutcome
from showharness.deploy.batches import SeedBatch
from showharness.deploy.decisions import get_decisions
from showharness.deploy.policy_spec import PolicySpec
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.types import Decision, Observation, Policy
from showharness.units import Unit

POLICY_CONTROL_STEPS = 4
"""The policy controls the arm for this many steps, then the expert does, and so on.

Without the expert's turns, a policy that is stuck would record the same state many times, and would
never reach the later stages of the task.
"""


@dataclass(frozen=True)
class DaggerPolicy:
    """Wraps a policy, so that each step is recorded with the expert's action as its label.

    A step at which the two disagree is recorded with the source `intervention`.
    """

    policy: Policy
    sessions: Sequence[Session]
    """The sessions of the rollout, whose rigs provide the expert."""
    gives_subtasks: bool = False
    """Whether the expert also names the present subtask, for a policy that needs a subtask."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        # A rollout's batch has one observation for each session that has not ended, in order.
        running = [session for session in self.sessions if session.outcome is None]
        if self.gives_subtasks:
            for session in running:
                session.subtask = session.rig.subtask()
            batch = [
                replace(observation, subtask=session.subtask)
                for observation, session in zip(batch, running, strict=True)
            ]
        decisions = get_decisions(self.policy, batch)
        return [
            _label_decision(session, decision)
            for session, decision in zip(running, decisions, strict=True)
        ]


def _label_decision(session: Session, decision: Decision) -> Decision:
    """Return the action to execute, with the expert's action as its label."""
    label = session.rig.expert(session.step_size)
    if decision.halt:
        return decision
    if tuple(decision.action) == label:
        return Decision(label, "expert")
    is_policy_turn = (session.steps // POLICY_CONTROL_STEPS) % 2 == 0
    # DONE ends the episode, so only the expert may decide when DONE is executed.
    involves_done = Unit.DONE in decision.action or Unit.DONE in label
    action = decision.action if is_policy_turn and not involves_done else label
    return Decision(action, "intervention", label)


def collect_corrections(spec: PolicySpec, batch: SeedBatch, out: Path) -> list[EpisodeOutcome]:
    """Add a labelled episode to the dataset `out` for each of the batch's seeds."""
    outcomes = []
    for loaded, rigs_and_seeds in spec.open_rigs(batch):
        sessions = [Session(rig, seed, loaded.step_size, out) for rig, seed in rigs_and_seeds]
        for session in sessions:
            session.record_policy(loaded.origin)
        needs_subtasks = bool(loaded.manifest and loaded.manifest.subtasks == "always")
        outcomes += rollout(sessions, DaggerPolicy(loaded.policy, sessions, needs_subtasks))
    return outcomes
