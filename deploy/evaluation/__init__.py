"""Closed-loop evaluation in simulation."""

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from showharness.data.video import Video
from showharness.deploy.evaluation.report import Report, Trial
from showharness.deploy.policies import load_policy
from showharness.deploy.policies.supervised import TIMEOUT_S
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError
from showharness.interpreters.rig import open_rig, require_simulated
from showharness.progress import track

__all__ = ["Report", "evaluate", "video_path"]


def video_path(out: Path, seed: int) -> Path:
    return out / f"seed-{seed}.mp4"


def evaluate(
    rig: str | Path,
    task: str,
    policy: str | Path,
    seeds: range,
    out: Path | None = None,
    step_m: float | None = None,
    max_steps: int | None = None,
    greedy: bool = False,
    timeout: float = TIMEOUT_S,
) -> Report:
    """Run an episode a seed. With `out`, leave a video of each and `report.json` there."""
    require_simulated(rig, "eval", "Use `showharness run`.")
    trials: list[Trial] = []

    def score() -> str:
        return f"{sum(trial.success for trial in trials)} of {len(trials)} succeeded"

    with ExitStack() as stack:
        rigs = [stack.enter_context(open_rig(rig, task))]
        loaded = load_policy(policy, rigs[0], step_m, greedy, timeout)
        if out:
            _prepare(out, seeds)
        rigs += [stack.enter_context(open_rig(rig, task)) for _ in seeds[1 : loaded.batch]]
        batches = [seeds[i : i + len(rigs)] for i in range(0, len(seeds), len(rigs))]
        for batch in track(batches, "Evaluating", score):
            videos = [[Video(video_path(out, seed))] if out else [] for seed in batch]
            sessions = [
                Session(own_rig, seed, loaded.step_size, recorders=video)
                for own_rig, seed, video in zip(rigs, batch, videos, strict=False)
            ]
            outcomes = rollout(sessions, loaded.policy, max_steps)
            for session, end in zip(sessions, outcomes, strict=True):
                trials.append(Trial(session.seed, end.success, end.end_reason, len(session.past)))
    report = Report.of(trials)
    if out:
        (out / "report.json").write_text(json.dumps(asdict(report), indent=2) + "\n")
    return report


def _prepare(out: Path, seeds: range) -> None:
    """A run on the same seeds replaces an earlier one. One on others would be mixed with it."""
    if set(out.glob("seed-*.mp4")) - {video_path(out, seed) for seed in seeds}:
        raise ShowHarnessError(f"{out} holds an evaluation of other seeds. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    for earlier in (*out.glob("seed-*.mp4"), out / "report.json"):
        earlier.unlink(missing_ok=True)
