"""Measures how well a policy does.

There are three kinds of evaluation:

- `simulated` runs the policy in simulation. `evaluate` is its documented entry point.
- `real_rig` runs it on a real rig, where an operator sets the scene and judges each trial.
- `offline` compares its choices with recorded episodes, and moves no arm.

A trial is one episode of an evaluation. A layout is the starting scene, which a seed determines in
simulation. A shift is a change to the scene's look, such as lighting. An outage is a failure of a
server or a camera, and a trial that an outage ends is not counted.

`plan` says which trials to run, `trial_recorder` watches each trial, and `results` stores the
trials. `report` summarises them, and `runs` compares the trials of two policies. `page`, `player`
and `summaries` write the report's files, and `compare` puts several evaluations on one page.
"""

from collections.abc import Sequence
from pathlib import Path

from joblib.externals.loky.backend.reduction import dumps

from showharness.deploy.deadline import DEFAULT_TIMEOUT_S
from showharness.deploy.evaluation.report import EvaluationReport
from showharness.deploy.evaluation.simulated import evaluate_simulated
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.policies.python import policy_name, require_policy
from showharness.deploy.policy_spec import PolicySpec
from showharness.errors import ShowHarnessError, one_line
from showharness.interpreters.rig import require_simulated
from showharness.types import Policy

__all__ = ["EvaluationReport", "evaluate"]


def evaluate(
    rig: str | Path,
    task: str | Path,
    policy: str | Path | Policy,
    seeds: range,
    out: str | Path | None = None,
    step_m: float | None = None,
    max_steps: int | None = None,
    greedy: bool = False,
    timeout: float = DEFAULT_TIMEOUT_S,
    shifts: Sequence[str] = ("none",),
    resume: bool = False,
    processes: int | None = 1,
    harness: str | Path | None = None,
    overwrite: bool = False,
    base_model: str | Path | None = None,
) -> EvaluationReport:
    """Run one simulated episode for each seed and shift, and return the report.

    Args:
        rig: The name of a simulated rig, or its TOML file.
        task: The name of a task or of a suite, or a task file.
        policy: A name that `--policy` accepts, or a policy object.
        seeds: The layouts to try.
        out: A folder for the report and the videos. With None, nothing is written.
        step_m: The length of one move, in metres. By default, the policy's own.
        max_steps: End an episode after this many steps. By default, the task's limit.
        greedy: Always take a model's most likely unit, even if the arm is in a loop.
        timeout: The seconds that a server may take to decide.
        shifts: The changes of the scene to try, such as "lighting".
        resume: Keep the trials that are in `out`, and run only the rest.
        processes: The number of processes. With None, one for each core, and at most 4.
        harness: A harness file, with the plugins to put around the policy.
        overwrite: Replace a different evaluation that is in `out`.
        base_model: The folder or Hub id of an adapter's base model, if it has moved.
    """
    require_simulated(rig, "evaluate", "Use `showharness eval`, which asks an operator.")
    policy_object = None if isinstance(policy, str | Path) else require_policy(policy)
    if policy_object is not None and processes != 1:
        _require_picklable(policy_object)
    spec = PolicySpec(
        policy_name(policy),
        step_m,
        greedy,
        timeout,
        HarnessFile.read(harness),
        policy_object,
        str(base_model) if base_model else None,
    )
    return evaluate_simulated(
        rig,
        tasks=[str(task)],
        shifts=[shifts] if isinstance(shifts, str) else shifts,
        specs=[spec],
        seeds=seeds,
        out=None if out is None else Path(out),
        max_steps=max_steps,
        resume=resume,
        processes=processes,
        overwrite=overwrite,
    )


def _require_picklable(policy: Policy) -> None:
    try:
        dumps(policy)
    except Exception as error:  # each type that cannot be pickled raises a different exception
        raise ShowHarnessError(
            f"The policy cannot be copied to other processes: {one_line(error)}. Use processes=1, "
            'or name it as "python:MODULE:NAME" so that each process builds its own.'
        ) from error
