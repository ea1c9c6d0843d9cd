"""How well a policy does: in simulation, on a real rig, or against recorded episodes."""

from collections.abc import Sequence
from pathlib import Path

from showharness.deploy.batches import Driver
from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.evaluation.report import Report
from showharness.deploy.plugins.harness import Harness
from showharness.interpreters.rig import require_simulated

__all__ = ["Report", "evaluate", "video_path"]


def video_path(out: Path, seed: int) -> Path:
    """Where `evaluate` leaves an episode of one task under one shift."""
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
    shifts: Sequence[str] = ("none",),
    resume: bool = False,
    processes: int | None = 1,
    harness: Path | None = None,
) -> Report:
    """Run an episode for each seed and shift in simulation. With `out`, leave the report there."""
    require_simulated(rig, "evaluate", "Use `showharness eval`, which asks an operator.")
    from showharness.deploy.evaluation.simulated import evaluate_simulated  # it needs a renderer

    drivers = [Driver(str(policy), step_m, greedy, timeout, Harness.read(harness))]
    return evaluate_simulated(
        rig, [task], shifts, drivers, seeds, out, max_steps, resume, processes
    )
