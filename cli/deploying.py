"""`run`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from showharness.asking import Operator, confirm
from showharness.cli.common import OnRig, WithPolicy, report, seeds
from showharness.errors import Fault, ShowHarnessError
from showharness.types import UNSEEN_SEED

if TYPE_CHECKING:
    from showharness.interpreters.rig import Rig


@dataclass(frozen=True, kw_only=True)
class Run(WithPolicy, OnRig):
    """Run a policy for one episode."""

    out: Path | None = None
    """A dataset to add the episode to."""
    seed: int | None = None
    """The layout. By default a replayed episode's, the next unused one of --out, or 100000."""
    arm: str | None = None
    """left or right, to use one real arm of two."""
    shift: str = "none"
    """In simulation: background, lighting, viewpoint, distractors, or some joined by +."""
    yes: bool = False
    """On a real rig, ask nothing: neither before the first move, nor whether it succeeded."""
    confirm: bool = False
    """Ask before each unit."""
    accept_cameras: bool = False
    """On a real rig, drive although a camera has moved since calibration, as you intend."""
    dry_run: bool = False
    """Look, decide and check the limits, but move a real arm only in memory."""

    def run(self) -> None:
        from showharness.deploy.hosted.settings import Account, cost
        from showharness.deploy.policies import load_policy
        from showharness.deploy.recorders import StepLog
        from showharness.deploy.rollout import rollout
        from showharness.deploy.session import Session
        from showharness.interpreters.rig import open_rig

        self.check()
        seeds(self.seed or 0, 1)
        if self.dry_run and self.out:
            raise ShowHarnessError("A dry run has no episode to save. Leave --out out.")
        with open_rig(self.rig, self.task, self.arm, self.dry_run, self.shift) as rig:
            loaded = load_policy(
                self.policy, rig, self.step_size, self.greedy, self.timeout, self.harness
            )
            asked = loaded.seed if self.seed is None else self.seed
            with self._layout(rig, asked) as seed, self._supervised(rig) as (judge, confirming):
                log = [] if self.json else [StepLog()]
                session = Session(rig, seed, loaded.asked_size, self.out, log)
                policy = loaded.driving([session])
                (outcome,) = rollout([session], policy, self.max_steps, judge, confirming)
        spent = policy.chains[0].chat.account
        steps, verdict = len(session.past), "Succeeded" if outcome.success else "Failed"
        if rig.physical and not judge:
            verdict = "Ended, unjudged,"
        text = f"{verdict} after {steps} step(s), ended by: {outcome.end_reason}"
        if outcome.end_reason in ("refused", "blocked"):
            text += f" ({session.past[-1].reason}). The arm is held."
        text = "\n".join(filter(None, [text, spent.halt, cost([spent])]))
        costs = asdict(spent) if self.harness or spent != Account() else {}
        report({"steps": steps, **asdict(outcome), **costs}, text, self.json)

    @contextmanager
    def _layout(self, rig: "Rig", asked: int | None) -> Iterator[int]:
        """An episode that is saved may be learnt from, so it keeps off the seeds of `eval`."""
        from showharness.data.seeds import SeedClaim
        from showharness.data.store import prepare_dataset

        if not self.out:
            yield UNSEEN_SEED if asked is None else asked
            return
        prepare_dataset(self.out, rig.setup)
        with closing(SeedClaim(self.out)) as claim:
            yield claim.take(1, asked or 0, exact=asked is not None).start

    @contextmanager
    def _supervised(
        self, rig: "Rig"
    ) -> Iterator[tuple[Callable[[], bool] | None, Operator | None]]:
        """Who judges the episode if the rig cannot, and who confirms each unit."""
        from showharness.deploy.attendance import DECLINED, attending, settle_cameras
        from showharness.interpreters.rig.real import RealRig
        from showharness.interpreters.setup.jog import offering_recovery
        from showharness.interpreters.setup.poses import go_home

        if not (rig.physical or self.confirm):
            yield None, None
            return
        asks = rig.physical and not (self.yes or self.dry_run)
        with attending(rig) as terminal, ExitStack() as stack:
            if isinstance(rig, RealRig):
                if asks:
                    stack.enter_context(offering_recovery(rig, terminal))
                    if not rig.at_home() and confirm(terminal, "Go home first?"):
                        go_home(rig, terminal, agreed=True)
                settle_cameras(rig, terminal if asks else None, self.accept_cameras)
            if asks and not self.confirm and not confirm(terminal, "Let the policy drive?"):
                raise Fault(DECLINED)
            judge = partial(confirm, terminal, "Did it succeed?") if asks else None
            yield judge, terminal if self.confirm else None
