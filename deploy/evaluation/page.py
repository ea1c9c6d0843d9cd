"""Renders the page that reports the trials of one or more runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from showharness.deploy.evaluation.player import PlayerClip, render_page
from showharness.deploy.evaluation.report import EvaluationReport, describe_test
from showharness.deploy.evaluation.runs import EvaluationRun, StoredTrial, compare_runs
from showharness.deploy.traces import first_lasting_departure


def render_trials_page(runs: Sequence[EvaluationRun], outages: int, second: int = 1) -> str:
    """Return a page with each run's score, on which the reader can compare any two runs.

    Args:
        outages: The number of trials that were not counted, because a server or a camera failed.
        second: The index of the run that is compared with the first when the page opens.
    """
    clips: list[PlayerClip] = []
    trials = []  # for each clip, what `templates/seeds.js` needs to list it
    layouts: dict[object, int] = {}
    for number, run in enumerate(runs):
        for trial, result in zip(run.trials, run.results, strict=True):
            clips.append(_make_clip(run, trial))
            layout = layouts.setdefault(run.layout_of(result), len(layouts))
            where = {"task": result.task, "shift": result.shift, "seed": result.seed}
            trials.append({"run": number, "layout": layout, **where})
    causes = Counter(clip.verdict for clip in clips if not clip.success)
    return render_page(
        "trials.html",
        clips,
        trials=trials,
        runs=[(run, EvaluationReport.from_trials(run.results)) for run in runs],
        comparisons=[[_compare(first, other) for other in runs] for first in runs],
        second=min(second, len(runs) - 1),
        causes=causes.most_common(),
        outages=outages,
    )


def _make_clip(run: EvaluationRun, trial: StoredTrial) -> PlayerClip:
    record, files = trial.record, trial.files
    result = record.trial
    task = "" if run.plan.physical else f"{result.task}, "
    commands = {
        "Replay the same moves": trial.replay_command,
        "Let the policy decide again": record.run_flags.rerun_command() if record.run_flags else "",
    }
    name = run.name if run.policy in run.name else f"{run.name} ({run.policy})"
    return PlayerClip(
        title=f"{name}: {task}shift {result.shift}, seed {result.seed}",
        instruction=result.instruction,
        success=result.success,
        verdict=result.cause or "success",
        steps=record.beats,
        video=files.video if files else None,
        model_video=files.model_video if files else None,
        label_name="expert",
        departure=None if result.success else first_lasting_departure(record.beats),
        halt=result.halt,
        halting_decision=record.halting_decision,
        commands={purpose: command for purpose, command in commands.items() if command},
    )


def _compare(first: EvaluationRun, second: EvaluationRun) -> dict[str, object]:
    paired, comparison = compare_runs(first, second)
    return asdict(comparison) | {"test": describe_test(paired, comparison)}
