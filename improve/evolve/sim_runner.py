"""Runs episodes and probes of the policy in a given harness, on simulators that it opens itself.

A *probe* tries an idea on one failed seed, usually from a snapshot just before the failure. A
*harness* is the set of plugins around the policy.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from showharness.deploy.batches import SeedBatch
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policy_spec import PolicySpec
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError
from showharness.improve.evolve.failure_analysis import FailureAnalyser, FailurePoint
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.types import Decision
from showharness.units import Action


@dataclass(frozen=True)
class EpisodeStart:
    """Where an episode or a probe starts. Its JSON is part of the key of the cached result."""

    seed: int
    failure: FailurePoint | None = None
    """For a probe, the failure whose snapshot is restored. With None, the seed's layout is used."""
    actions: tuple[Action, ...] = ()
    """For a probe, actions to execute before the policy takes control."""


@dataclass(frozen=True)
class EpisodeResult:
    """How an episode or a probe ended, and what it cost."""

    seed: int
    success: bool
    steps: int
    """The number of steps that the simulator ran."""
    tokens: int
    """The tokens that hosted models used."""
    state: str
    """In words, where the objects and the arms were when the policy took control."""
    failure: FailurePoint | None
    """Where the episode first went wrong.

    It is None if the episode succeeded, or was halted before its first step.
    """


@dataclass(frozen=True)
class SimRunner:
    """Runs one policy on one task, in whichever harness it is given. Any process can use it."""

    batch: SeedBatch
    """The rig, the task and the shift (a change of the scene). The batch's seeds are not used."""
    spec: PolicySpec
    """The policy without a harness, so that one copy of the model serves all candidates."""

    def open_simulator(self) -> SimulatedRig:
        """Open a new simulated rig for the task."""
        return self.batch.open()

    def load(self, harness: HarnessFile, rig: SimulatedRig) -> LoadedPolicy:
        """Return the policy with the harness's plugins around it."""
        return self.spec.load(rig).with_harness(harness, rig)

    def run(self, harness: HarnessFile, starts: Sequence[EpisodeStart]) -> list[EpisodeResult]:
        """Run an episode from each start, as many at once as the policy takes in one batch."""
        with ExitStack() as stack:
            rigs = [stack.enter_context(self.open_simulator())]
            loaded = self.load(harness, rigs[0])
            while len(rigs) < min(len(starts), loaded.batch_size):
                rigs.append(stack.enter_context(self.open_simulator()))
            results = []
            for first in range(0, len(starts), len(rigs)):
                results += _run_together(loaded, rigs, starts[first : first + len(rigs)])
            return results


def require_no_outage(outages: Sequence[str]) -> None:
    """Raise an error if a hosted model's server was down.

    An outage says nothing about a harness, so it must not be scored, and must not end the search
    permanently.
    """
    if outages:
        raise ShowHarnessError(f"{outages[0]} Once the server is back, run again to resume.")


def _run_together(
    loaded: LoadedPolicy, rigs: list[SimulatedRig], starts: Sequence[EpisodeStart]
) -> list[EpisodeResult]:
    """Run the starts in one rollout, each on its own rig."""
    sessions: list[Session] = []
    analysers: list[FailureAnalyser] = []
    states: list[str] = []
    for rig, start in zip(rigs, starts, strict=False):  # the last batch may leave rigs unused
        session, analyser = _start_session(loaded, rig, start)
        sessions.append(session)
        analysers.append(analyser)
        states.append(_describe_state(rig))
    policy = loaded.driving(sessions)
    outcomes = rollout(sessions, policy)
    results = []
    for session, analyser, state, outcome in zip(
        sessions, analysers, states, outcomes, strict=True
    ):
        require_no_outage(policy.outages_of(session))
        results.append(
            EpisodeResult(
                seed=session.seed,
                success=outcome.success,
                steps=session.steps,
                tokens=policy.usage_of(session).tokens,
                state=state,
                failure=None if outcome.success else analyser.find_failure(),
            )
        )
    return results


def _start_session(
    loaded: LoadedPolicy, rig: SimulatedRig, start: EpisodeStart
) -> tuple[Session, FailureAnalyser]:
    """Bring the rig to the state in which the policy takes control."""
    analyser = FailureAnalyser(rig, loaded.step_size)
    session = Session(rig, start.seed, loaded.step_size, recorders=[analyser])
    if start.failure and start.failure.snapshot:
        rig.restore(start.failure.snapshot)
        session.past = start.failure.past
    analyser.record_ground_truth()
    for action in start.actions:
        session.step(Decision(action, "plugin"))
    return session, analyser


def _describe_state(rig: SimulatedRig) -> str:
    """Return the positions of the objects and the arms, in metres, as text for a hosted model."""
    positions = {name: np.asarray(xyz) for name, xyz in rig.simulator.object_positions().items()}
    for arm, setpoint in enumerate(rig.setpoints):
        positions[f"arm {arm}"] = setpoint.position
    return "; ".join(f"{name} at {xyz.round(3).tolist()}" for name, xyz in positions.items())
