"""`run` and `eval`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from showharness.cli.common import UNSEEN_SEED, OnRig, report, seeds


@dataclass(frozen=True, kw_only=True)
class _WithPolicy(OnRig):
    policy: str
    """An adapter's folder or Hub id, expert, random, or replay:DATA/EPISODE."""
    seed: int = UNSEEN_SEED
    """The first episode's layout."""
    step_size: float | None = None
    """Metres to a move. By default the adapter's or the replayed episode's, or else 0.02."""
    max_steps: int | None = None
    """End an episode after this many steps. By default, the task's budget."""
    greedy: bool = False
    """Always take a model's likeliest unit, even when it goes to and fro."""
    json: bool = False
    """Print one JSON object."""

    def check(self) -> None:
        """Refuse a bad flag before a model is loaded."""
        from showharness.deploy.rollout import require_step_limit

        seeds(self.seed, 1)
        require_step_limit(self.max_steps)


@dataclass(frozen=True, kw_only=True)
class Run(_WithPolicy):
    """Run a policy for one episode."""

    out: Path | None = None
    """A dataset to add the episode to."""

    def run(self) -> None:
        from showharness.data.store import prepare_dataset
        from showharness.deploy.policies import load_policy
        from showharness.deploy.recorders import StepLog
        from showharness.deploy.rollout import rollout
        from showharness.deploy.session import Session
        from showharness.interpreters.rig import open_rig

        self.check()
        with open_rig(self.rig, self.task) as rig:
            if self.out:
                prepare_dataset(self.out, rig.setup)
            loaded = load_policy(self.policy, rig, self.step_size, self.greedy)
            log = [] if self.json else [StepLog()]
            session = Session(rig, self.seed, loaded.step_size, self.out, log)
            (outcome,) = rollout([session], loaded.policy, self.max_steps)
        steps, verdict = len(session.past), "Succeeded" if outcome.success else "Failed"
        text = f"{verdict} after {steps} step(s), ended by: {outcome.end_reason}"
        report({"steps": steps, **asdict(outcome)}, text, self.json)


@dataclass(frozen=True, kw_only=True)
class Eval(_WithPolicy):
    """Measure a policy's success rate on seeds S, S+1, ..."""

    episodes: int = 20
    """How many seeds to try."""
    out: Path | None = None
    """A folder for report.json and a video of each episode."""

    def run(self) -> None:
        from showharness.deploy.evaluation import evaluate

        self.check()
        layouts = seeds(self.seed, self.episodes)
        found = evaluate(
            self.rig,
            self.task,
            self.policy,
            layouts,
            self.out,
            self.step_size,
            self.max_steps,
            self.greedy,
        )
        videos = f"\nVideos are in {self.out}" if self.out else ""
        report(asdict(found), f"{found}{videos}", self.json)
