"""A run, which is one policy's trials in one evaluation, and what can be said of two runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from showharness.deploy.evaluation.plan import EvaluationPlan
from showharness.deploy.evaluation.report import (
    EvaluationReport,
    RunComparison,
    SettingDifference,
    TrialResult,
)
from showharness.deploy.evaluation.trial_recorder import TrialFiles, TrialRecord
from showharness.deploy.intervals import McNemarResult

Layout = tuple[str, str, int, str]
"""A task's name with its digest, a shift, a seed and an instruction. Paired trials share all."""


@dataclass(frozen=True)
class StoredTrial:
    """A trial's record, with its files if the evaluation has a folder."""

    record: TrialRecord
    files: TrialFiles | None

    @property
    def replay_command(self) -> str:
        """The command that makes the trial's moves again, or "" if there is none."""
        flags = self.record.run_flags
        if not (flags and self.files):
            return ""
        return flags.replay_command(self.files.record, len(self.record.beats))


@dataclass(frozen=True)
class EvaluationRun:
    """One policy's trials in one evaluation."""

    name: str
    policy: str
    plan: EvaluationPlan
    folder: Path | None
    trials: list[StoredTrial]

    @property
    def results(self) -> list[TrialResult]:
        """How each trial ended."""
        return [trial.record.trial for trial in self.trials]

    @property
    def weights(self) -> str:
        """The digest of the policy's weights or code, or "" if it has neither."""
        return self.plan.weights[self.plan.policy.index(self.policy)]

    def layout_of(self, trial: TrialResult) -> Layout:
        """Return what another trial must share with this one, to be paired with it."""
        task = trial.task + self.plan.task_digests.get(trial.task, "")
        return task, trial.shift, trial.seed, trial.instruction

    @cached_property
    def successes(self) -> dict[Layout, bool]:
        """Whether the trial on each layout succeeded."""
        return {self.layout_of(trial): trial.success for trial in self.results}

    @cached_property
    def evaluation_settings(self) -> dict[str, str]:
        """The evaluation's settings as text, by the names of their flags."""
        plan, results = self.plan, self.results
        settings = {
            "policy": self.policy,
            "weights": self.weights,
            "rig": plan.rig + " (real)" * plan.physical,
            "rig file": plan.rig_digest,
            "task": " ".join(dict.fromkeys(trial.task for trial in results)),
            "task file": " ".join(plan.task_digests.values()),
            "shift": " ".join(dict.fromkeys(trial.shift for trial in results)),
            "seeds": _format_ranges(sorted({trial.seed for trial in results})),
            "max-steps": plan.max_steps or "the task's own",
            "step-size": plan.step_size or "the policy's own",
            "greedy": "yes" if plan.greedy else "no",
            "harness": plan.harness,
        }
        return {name: str(value) or "none" for name, value in settings.items()}


def compare_runs(
    first: EvaluationRun, second: EvaluationRun
) -> tuple[McNemarResult, RunComparison]:
    """Return the paired test of two runs, and what a reader must know to judge it."""
    unpaired = _why_scenes_differ(first, second)
    paired = McNemarResult.from_outcomes({} if unpaired else first.successes, second.successes)
    if not (paired.pairs or unpaired):
        unpaired = _why_no_layout_is_shared(first, second)
    differences = _differences("evaluation", first.evaluation_settings, second.evaluation_settings)
    if not (first.weights and second.weights):  # then the row of the policies says it all
        differences = [row for row in differences if row.setting != "weights"]
    trainings = [run.plan.training.get(run.policy) for run in (first, second)]
    if trainings[0] and trainings[1]:
        differences += _differences("training", trainings[0], trainings[1])
    return paired, RunComparison((first.name, second.name), differences, unpaired)


def report_runs(first: EvaluationRun, second: EvaluationRun | None = None) -> EvaluationReport:
    """Return the report of a run, compared with a second run if one is given."""
    report = EvaluationReport.from_trials(first.results)
    if second is None:
        return report
    paired, comparison = compare_runs(first, second)
    against = EvaluationReport.from_trials(second.results)
    return replace(report, against=against, paired=paired, comparison=comparison)


def _why_scenes_differ(first: EvaluationRun, second: EvaluationRun) -> str:
    """Return why one seed may not give the same layout in both runs, or ""."""
    one, other = first.plan, second.plan
    if one is other or (first.folder and second.folder and first.folder.samefile(second.folder)):
        return ""
    if one.physical or other.physical:
        return "a real rig's layouts are known to match only within one `eval --against`"
    if one.rig_digest and other.rig_digest:
        return "" if one.rig_digest == other.rig_digest else "their rig files differ"
    return "" if one.rig.strip().lower() == other.rig.strip().lower() else "their rigs differ"


def _why_no_layout_is_shared(first: EvaluationRun, second: EvaluationRun) -> str:
    for length, part in enumerate(("task", "shift", "seed", "instruction"), 1):
        starts = {layout[:length] for layout in first.successes}
        if starts.isdisjoint(layout[:length] for layout in second.successes):
            return f"they have no {part} in common"
    return ""


def _differences(
    stage: str, first: Mapping[str, str], second: Mapping[str, str]
) -> list[SettingDifference]:
    values = {name: (first.get(name, "unknown"), second.get(name, "unknown")) for name in first}
    values |= {name: ("unknown", second[name]) for name in second if name not in first}
    return [SettingDifference(stage, name, a, b) for name, (a, b) in values.items() if a != b]


def _format_ranges(numbers: Sequence[int]) -> str:
    """Return sorted numbers as in "3 to 7, 9"."""
    ranges = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        ranges.append(f"{first} to {rest[-1]}" if rest else str(first))
    return ", ".join(ranges)
