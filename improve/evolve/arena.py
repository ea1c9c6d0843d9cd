"""Private simulators, in which whole episodes and probes are played."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from showharness.deploy.batches import Batch
from showharness.deploy.drivers import Driver
from showharness.deploy.harness_file import Harness
from showharness.deploy.hosted.chat import Chat
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError
from showharness.improve.evolve.evidence import Divergence, Examiner
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.types import Decision
from showharness.units import Action


@dataclass(frozen=True)
class Start:
    """A seed's layout or, for a probe, the snapshot of a failure and units to try first."""

    seed: int
    failure: Divergence | None = None
    actions: tuple[Action, ...] = ()


@dataclass(frozen=True)
class Result:
    seed: int
    success: bool
    steps: int
    """That the simulator ran for it."""
    tokens: int
    state: str
    """Where the props and the arms were, after a probe's own units."""
    failure: Divergence | None


@dataclass(frozen=True)
class Arena:
    batch: Batch
    """The rig, the task and the shift."""
    driver: Driver
    """With no harness, so that one copy of the model serves them all."""

    def open(self) -> SimulatedRig:
        return self.batch.open()

    def load(self, harness: Harness, rig: SimulatedRig) -> LoadedPolicy:
        return self.driver.load(rig).inside(harness, rig)

    def play(self, harness: Harness, starts: Sequence[Start]) -> list[Result]:
        with ExitStack() as stack:
            rigs = [stack.enter_context(self.open())]
            loaded = self.load(harness, rigs[0])
            rigs += [stack.enter_context(self.open()) for _ in starts[1 : loaded.batch]]
            parts = (starts[i : i + len(rigs)] for i in range(0, len(starts), len(rigs)))
            return [result for part in parts for result in _together(loaded, rigs, part)]


def require_no_outage(chat: Chat) -> None:
    """It says nothing of a harness, so it must neither be scored nor end the search."""
    if chat.outages:
        raise ShowHarnessError(f"{chat.outages[0]} Once the server is back, run again to resume.")


def _together(
    loaded: LoadedPolicy, rigs: list[SimulatedRig], starts: Sequence[Start]
) -> list[Result]:
    begun = [_begin(loaded, rig, start) for rig, start in zip(rigs, starts, strict=False)]
    sessions = [session for session, _, _ in begun]
    outcomes = rollout(sessions, policy := loaded.driving(sessions))
    results = []
    for (session, examiner, state), outcome, chain in zip(
        begun, outcomes, policy.chains, strict=True
    ):
        require_no_outage(chain.chat)
        failure = None if outcome.success else examiner.divergence()
        spent = session.steps, chain.chat.account.tokens
        results.append(Result(session.seed, outcome.success, *spent, state, failure))
    return results


def _begin(loaded: LoadedPolicy, rig: SimulatedRig, start: Start) -> tuple[Session, Examiner, str]:
    examiner = Examiner(rig, loaded.step_size)
    session = Session(rig, start.seed, loaded.step_size, recorders=[examiner])
    if start.failure and start.failure.snapshot:
        rig.restore(start.failure.snapshot)
        session.past = start.failure.past
    examiner.look()
    for action in start.actions:
        session.step(Decision(action, "plugin"))
    places = {name: np.asarray(xyz) for name, xyz in rig.simulator.object_positions().items()}
    places |= {f"arm {i}": setpoint.position for i, setpoint in enumerate(rig.setpoints)}
    state = "; ".join(f"{name} at {xyz.round(3).tolist()}" for name, xyz in places.items())
    return session, examiner, state
