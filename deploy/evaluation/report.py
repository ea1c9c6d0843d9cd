"""What an evaluation found."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self

from showharness.data.schema import EndReason
from showharness.deploy.evaluation.causes import Cause
from showharness.deploy.hosted.settings import cost
from showharness.deploy.intervals import Paired, wilson_interval


@dataclass(frozen=True)
class Trial:
    seed: int
    success: bool
    end_reason: EndReason
    steps: int
    cause: Cause | None
    policy: str
    task: str
    shift: str
    instruction: str
    requests: int = 0
    tokens: int = 0
    request_seconds: float = 0
    reviews: int = 0
    halt: str = ""
    difficulty: str = ""
    """The task's group, in a benchmark that has groups."""


@dataclass(frozen=True)
class Tally:
    episodes: int
    successes: int
    success_rate: float
    interval: tuple[float, float]
    """Wilson's, at 95%."""
    end_reasons: dict[str, int]
    causes: dict[str, int]
    """Of the failures, commonest first."""

    @staticmethod
    def count(trials: Sequence[Trial]) -> "Tally":
        episodes, successes = len(trials), sum(trial.success for trial in trials)
        reasons: Counter[str] = Counter(trial.end_reason for trial in trials)
        causes: Counter[str] = Counter(trial.cause for trial in trials if trial.cause)
        rate, interval = successes / episodes, wilson_interval(successes, episodes)
        return Tally(episodes, successes, rate, interval, dict(reasons), dict(causes.most_common()))

    @property
    def headline(self) -> str:
        low, high = self.interval
        return (
            f"{self.successes} of {self.episodes} succeeded: {self.success_rate:.0%} "
            f"(95% interval {low:.0%} to {high:.0%})"
        )


@dataclass(frozen=True)
class Group(Tally):
    """One policy on one task, under one shift."""

    policy: str
    task: str
    shift: str


@dataclass(frozen=True)
class Report(Tally):
    """Of the first policy. One that it was run against has a report of its own inside."""

    trials: list[Trial]
    groups: list[Group]
    against: "Report | None" = None
    paired: Paired | None = None
    difficulty_groups: dict[str, Tally] = field(default_factory=dict)
    group_mean: float | None = None
    """The mean success rate of the difficulty groups that were tried, each with equal weight."""
    outages: list[str] = field(default_factory=list)
    """The cause of each trial, of either policy, that was lost to a server and is not counted."""

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Self:
        own = [trial for trial in trials if trial.policy == trials[0].policy]
        groups = [Group(**vars(Tally.count(same)), **about) for about, same in grouped(own)]
        report = cls(**vars(Tally.count(own)), trials=own, groups=groups, **by_difficulty(own))
        others = [trial for trial in trials if trial.policy != trials[0].policy]
        return report.versus(cls.of(others)) if others else report

    def versus(self, other: "Report") -> Self:
        """Trials pair up by seed and, where there are several, by task and shift."""
        several = len(self.groups) > 1 or len(other.groups) > 1
        first, second = (
            {(t.seed, several and (t.task, t.shift)): t.success for t in report.trials}
            for report in (self, other)
        )
        return replace(self, against=other, paired=Paired.of(first, second))

    @property
    def _title(self) -> str:
        tasks = dict.fromkeys(group.task for group in self.groups)
        return f"{self.groups[0].policy} on {', '.join(tasks)}"

    def __str__(self) -> str:
        lines = [self.headline]
        if len(self.groups) > 1:
            lines += [f"  {g.task}, shift {g.shift}: {g.headline}" for g in self.groups]
        if len(self.difficulty_groups) > 1:
            lines += [f"{name}: {tally.headline}" for name, tally in self.difficulty_groups.items()]
            lines.append(
                f"Mean of these {len(self.difficulty_groups)} groups: {self.group_mean:.1%}"
            )
        lines.append(f"Ended by: {_listed(self.end_reasons)}")
        if self.causes:
            lines.append(f"Failures: {_listed(self.causes)}")
        halts = Counter(trial.halt for trial in self.trials if trial.halt)
        lines += [f"Halted {count} time(s): {why}" for why, count in halts.most_common(3)]
        lines += filter(None, [cost(self.trials)])
        if self.against:
            first, second = self._title, self.against._title
            lines = [f"{first}:", *lines, f"\n{second}:\n{self.against}\n\n{self.paired}"]
        if self.outages:
            lines.append(
                f"{len(self.outages)} trial(s) were lost to an outage, and are left out. With "
                f"--out, --resume plays them again. {self.outages[0]}"
            )
        return "\n".join(lines)


def grouped(trials: Iterable[Trial]) -> list[tuple[dict[str, Any], list[Trial]]]:
    """By policy, task and shift, in the order in which they first appear."""
    groups: dict[tuple[str, str, str], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.policy, trial.task, trial.shift), []).append(trial)
    names = "policy", "task", "shift"
    return [(dict(zip(names, key, strict=True)), same) for key, same in groups.items()]


def by_difficulty(trials: Sequence[Trial]) -> dict[str, Any]:
    """A report's `difficulty_groups` and `group_mean`."""
    names = dict.fromkeys(trial.difficulty for trial in trials if trial.difficulty)
    tallies = {name: Tally.count([t for t in trials if t.difficulty == name]) for name in names}
    mean = fmean(tally.success_rate for tally in tallies.values()) if tallies else None
    return {"difficulty_groups": tallies, "group_mean": mean}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
