"""The report of an evaluation. The fields of these classes are the keys of its JSON.

The package's docstring defines "trial", "shift" and "outage".
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from showharness.data.schema import EndReason
from showharness.deploy.evaluation.causes import Cause
from showharness.deploy.evaluation.plan import TrialCondition
from showharness.deploy.hosted.settings import describe_usage
from showharness.deploy.intervals import McNemarResult, wilson_interval


@dataclass(frozen=True)
class TrialResult:
    """How one episode of an evaluation ended."""

    seed: int
    success: bool
    end_reason: EndReason
    steps: int
    cause: Cause | None
    """Why it failed, or None if it succeeded."""
    policy: str
    task: str
    shift: str
    instruction: str
    requests: int = 0
    """The number of requests to hosted models."""
    tokens: int = 0
    """The tokens that those requests used."""
    request_seconds: float = 0
    """The time that those requests took."""
    reviews: int = 0
    """The number of times that the reviewer plugin checked the episode."""
    halt: str = ""
    """Why the harness halted the episode, if it did."""
    difficulty: str = ""
    """The task's difficulty group, in a benchmark that has such groups."""


@dataclass(frozen=True)
class SuccessSummary:
    """The success rate of a set of trials, and how they ended."""

    episodes: int
    """The number of trials."""
    successes: int
    success_rate: float
    interval: tuple[float, float]
    """The 95% Wilson confidence interval of the success rate."""
    end_reasons: dict[str, int]
    causes: dict[str, int]
    """The number of failures with each cause, with the most common first."""

    @property
    def headline(self) -> str:
        """The success rate and its interval, as one line of text."""
        low, high = self.interval
        return (
            f"{self.successes} of {self.episodes} succeeded: {self.success_rate:.0%} "
            f"(95% interval {low:.0%} to {high:.0%})"
        )


@dataclass(frozen=True)
class ConditionSummary(SuccessSummary):
    """The summary of one policy on one task under one shift."""

    policy: str
    task: str
    shift: str


@dataclass(frozen=True)
class SettingDifference:
    """A setting that has different values in two runs."""

    stage: str
    """Where the setting was used: "evaluation" or "training"."""
    setting: str
    first: str
    second: str


@dataclass(frozen=True)
class RunComparison:
    """What a reader must know to judge the paired test of two runs."""

    names: tuple[str, str]
    differences: list[SettingDifference]
    unpaired: str
    """Why there is no paired test, or "" if there is one."""


@dataclass(frozen=True)
class EvaluationReport(SuccessSummary):
    """All results of one policy, and optionally their comparison with a second policy's."""

    trials: list[TrialResult]
    groups: list[ConditionSummary]
    """A summary for each task and shift."""
    against: "EvaluationReport | None" = None
    """The second policy's own report."""
    paired: McNemarResult | None = None
    """The paired test of this policy against the second."""
    difficulty_groups: dict[str, SuccessSummary] = field(default_factory=dict)
    """A summary for each difficulty group, in a benchmark that has such groups."""
    group_mean: float | None = None
    """The mean success rate of the difficulty groups that were tried, each with equal weight."""
    outages: list[str] = field(default_factory=list)
    """The cause of each outage that ended a trial of either policy. Such trials are not counted."""
    comparison: RunComparison | None = None
    """The names of this run and of `against`, and how their settings differ."""

    @classmethod
    def from_trials(cls, trials: list[TrialResult]) -> Self:
        """Return the report of one policy's trials."""
        groups = [
            ConditionSummary(**vars(summarise(group)), **condition._asdict())
            for condition, group in group_by_condition(trials).items()
        ]
        difficulty_groups = summarise_by_difficulty(trials)
        return cls(
            **vars(summarise(trials)),
            trials=trials,
            groups=groups,
            difficulty_groups=difficulty_groups,
            group_mean=mean_success_rate(difficulty_groups),
        )

    def __str__(self) -> str:
        lines = [self.headline]
        if len(self.groups) > 1:
            for group in self.groups:
                lines.append(f"  {group.task}, shift {group.shift}: {group.headline}")
        if len(self.difficulty_groups) > 1:
            for name, summary in self.difficulty_groups.items():
                lines.append(f"{name}: {summary.headline}")
            lines.append(
                f"Mean of these {len(self.difficulty_groups)} groups: {self.group_mean:.1%}"
            )
        lines.append(f"Ended by: {_format_counts(self.end_reasons)}")
        if self.causes:
            lines.append(f"Failures: {_format_counts(self.causes)}")
        halts = Counter(trial.halt for trial in self.trials if trial.halt)
        lines += [f"Halted {count} time(s): {why}" for why, count in halts.most_common(3)]
        usage_line = describe_usage(self.trials)
        if usage_line:
            lines.append(usage_line)
        if self.against and self.paired and self.comparison:
            first, second = self.comparison.names
            lines = [f"{first}:", *lines, "", f"{second}:", str(self.against), ""]
            lines += [
                f"In {difference.stage}, {difference.setting} is {difference.first} against "
                f"{difference.second}."
                for difference in self.comparison.differences
            ]
            lines.append(describe_test(self.paired, self.comparison))
        if self.outages:
            lines.append(
                f"{len(self.outages)} trial(s) were lost to an outage, and are left out. With "
                f"--out, --resume runs them again. {self.outages[0]}"
            )
        return "\n".join(lines)


def describe_test(paired: McNemarResult, comparison: RunComparison) -> str:
    """Return a sentence with the paired test of two runs, or with why there is none."""
    if comparison.unpaired:
        return f"There is no paired test, because {comparison.unpaired}."
    return str(paired)


def summarise(trials: Sequence[TrialResult]) -> SuccessSummary:
    """Count the successes, the end reasons and the causes of failure of at least one trial."""
    successes = sum(trial.success for trial in trials)
    end_reasons: Counter[str] = Counter(trial.end_reason for trial in trials)
    causes: Counter[str] = Counter(trial.cause for trial in trials if trial.cause)
    return SuccessSummary(
        episodes=len(trials),
        successes=successes,
        success_rate=successes / len(trials),
        interval=wilson_interval(successes, len(trials)),
        end_reasons=dict(end_reasons),
        causes=dict(causes.most_common()),
    )


def group_by_condition(trials: Iterable[TrialResult]) -> dict[TrialCondition, list[TrialResult]]:
    """Group trials by policy, task and shift, in the order in which those first appear."""
    groups: dict[TrialCondition, list[TrialResult]] = {}
    for trial in trials:
        groups.setdefault(TrialCondition(trial.policy, trial.task, trial.shift), []).append(trial)
    return groups


def summarise_by_difficulty(trials: Sequence[TrialResult]) -> dict[str, SuccessSummary]:
    """Return a summary for each difficulty group. Trials without a group are left out."""
    groups: dict[str, list[TrialResult]] = {}
    for trial in trials:
        if trial.difficulty:
            groups.setdefault(trial.difficulty, []).append(trial)
    return {difficulty: summarise(group) for difficulty, group in groups.items()}


def mean_success_rate(groups: Mapping[str, SuccessSummary]) -> float | None:
    """Return the mean of the groups' success rates, or None if there is no group."""
    return fmean(summary.success_rate for summary in groups.values()) if groups else None


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
