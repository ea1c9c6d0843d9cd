"""The `run` command."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from showharness.cli.common import PolicyFlags, RigFlags, print_report, seed_range
from showharness.errors import ShowHarnessError

if TYPE_CHECKING:
    from showharness.data.schema import EpisodeOutcome
    from showharness.deploy.hosted.settings import EpisodeUsage
    from showharness.deploy.session import Session


@dataclass(frozen=True, kw_only=True)
class RunCommand(PolicyFlags, RigFlags):
    """Run a policy for one episode."""

    out: Path | None = None
    """The folder of a dataset to add the episode to. By default the episode is not saved."""
    seed: int | None = None
    """The random seed that places the objects. By default it is the seed of the replayed episode,
    or else the next seed that --out has not used, or else 100000."""
    arm: str | None = None
    """On a real rig with two arms, the only arm to use: left or right. By default both arms are
    used."""
    shift: str = "none"
    """A change to how a simulated scene looks: none, background, lighting, viewpoint, distractors,
    or several joined by +."""
    yes: bool = False
    """On a real rig, do not ask for confirmation before the first move, and do not ask whether the
    task succeeded."""
    confirm: bool = False
    """Ask for your approval before each step."""
    accept_cameras: bool = False
    """On a real rig, run even though a camera has moved since calibration."""
    dry_run: bool = False
    """Read the cameras, run the policy and check the limits, but do not move the real arm."""

    def run(self) -> None:
        from showharness.deploy.policies import load_policy
        from showharness.deploy.rollout import rollout
        from showharness.deploy.seeds import choose_seed
        from showharness.deploy.session import Session
        from showharness.deploy.step_tracer import StepPrinter
        from showharness.deploy.supervision import supervise
        from showharness.interpreters.rig import open_rig

        self.check()
        seed_range(self.seed or 0, 1)  # Only to refuse a --seed that is out of range.
        if self.dry_run and self.out:
            raise ShowHarnessError("A dry run has no episode to save. Remove --out or --dry-run.")
        ask = not (self.yes or self.dry_run)
        with open_rig(self.rig, self.task, self.arm, self.dry_run, self.shift) as rig:
            loaded = load_policy(
                self.policy,
                rig,
                self.step_size,
                self.greedy,
                self.timeout,
                self.harness,
                base_model=self.base_model,
            )
            requested_seed = loaded.seed if self.seed is None else self.seed
            with (
                choose_seed(rig, requested_seed, self.out) as seed,
                supervise(rig, ask, self.confirm, self.accept_cameras) as supervision,
            ):
                session = Session(rig, seed, loaded.requested_step_size, self.out)
                policy = loaded.driving([session])
                if not self.json:
                    session.add_recorder(StepPrinter(session, policy))
                (outcome,) = rollout(
                    [session], policy, self.max_steps, supervision.judge, supervision.operator
                )
        usage = policy.usage_of(session)
        is_judged = not rig.physical or supervision.judge is not None
        fields = {"steps": len(session.past), **asdict(outcome), **asdict(usage)}
        print_report(fields, _summary(session, outcome, usage, is_judged), self.json)


def _summary(
    session: "Session", outcome: "EpisodeOutcome", usage: "EpisodeUsage", is_judged: bool
) -> str:
    """Return the text that tells how the episode ended."""
    from showharness.deploy.hosted.settings import describe_usage

    verdict = "Succeeded" if outcome.success else "Failed"
    if not is_judged:
        verdict = "Finished (success was not judged)"
    headline = f"{verdict} after {len(session.past)} step(s), ended by: {outcome.end_reason}"
    if outcome.end_reason in ("refused", "blocked"):
        headline += f" ({session.past[-1].reason}). The arm is held."
    lines = [headline, usage.halt, describe_usage([usage])]
    return "\n".join(line for line in lines if line)
