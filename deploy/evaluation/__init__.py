"""How well a policy does: in simulation, on a real rig, or against recorded episodes."""

from collections.abc import Sequence
from pathlib import Path

from joblib.externals.loky.backend.reduction import dumps

from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.drivers import Driver
from showharness.deploy.evaluation.report import Report
from showharness.deploy.evaluation.simulated import evaluate_simulated
from showharness.deploy.harness_file import Harness
from showharness.deploy.policies.python import policy_name, require_policy
from showharness.errors import ShowHarnessError, reason
from showharness.interpreters.rig import require_simulated
from showharness.types import Policy

__all__ = ["Report", "evaluate", "video_path"]


def video_path(out: Path, seed: int) -> Path:
    """Where `evaluate` leaves an episode of one task under one shift."""
    return out / f"seed-{seed}.mp4"


def evaluate(
    rig: str | Path,
    task: str | Path,
    policy: str | Path | Policy,
    seeds: range,
    out: str | Path | None = None,
    step_m: float | None = None,
    max_steps: int | None = None,
    greedy: bool = False,
    timeout: float = TIMEOUT_S,
    shifts: Sequence[str] = ("none",),
    resume: bool = False,
    processes: int | None = 1,
    harness: str | Path | None = None,
    overwrite: bool = False,
) -> Report:
    """Run an episode for each seed and shift in simulation. With `out`, leave the report there.

    `policy` is what `--policy` takes, or a policy object.
    """
    require_simulated(rig, "evaluate", "Use `showharness eval`, which asks an operator.")
    own = None if isinstance(policy, str | Path) else require_policy(policy)
    if own is not None and processes != 1:
        _require_copyable(own)
    drivers = [Driver(policy_name(policy), step_m, greedy, timeout, Harness.read(harness), own)]
    folder = None if out is None else Path(out)
    shifts = [shifts] if isinstance(shifts, str) else shifts
    return evaluate_simulated(
        rig, [str(task)], shifts, drivers, seeds, folder, max_steps, resume, processes, overwrite
    )


def _require_copyable(policy: Policy) -> None:
    try:
        dumps(policy)
    except Exception as error:  # each type that cannot be copied raises its own kind
        raise ShowHarnessError(
            f"The policy cannot be copied to other processes: {reason(error)}. Use processes=1, "
            'or name it as "python:MODULE:NAME" so that each process builds its own.'
        ) from error
