"""The proposer that needs no model."""

from collections import Counter
from dataclasses import dataclass

from showharness.deploy.harness_file import Harness
from showharness.improve.evolve.bench import Bench
from showharness.improve.evolve.edits import with_change
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.improve.evolve.lab import Spent
from showharness.improve.evolve.remedies import Remedy, remedies
from showharness.progress import say

AT_ONCE, SNAPSHOTS, PARENTS = 4, 8, 3
"""Remedies that are compared, failures that each is probed on, and candidates that are built on."""
UNTRIED = 0.5
"""The gain of a remedy that cannot be probed: less than one mended failure, and over none."""


@dataclass(frozen=True)
class BuiltIn:
    """With no snapshots, or no probes left, it submits its remedies in order, untried."""

    def propose(self, bench: Bench) -> Proposal | None:
        return next(filter(None, (self._child(bench, c) for c in bench.best()[:PARENTS])), None)

    def _child(self, bench: Bench, parent: Candidate) -> Proposal | None:
        failures = [start.failure for start in bench.failures(parent) if start.failure]
        counts = Counter(failure.symptom for failure in failures)
        evidence = ["Failures: " + ", ".join(f"{name} {n}" for name, n in counts.most_common())]
        drafts = [(r, with_change(bench.harness(parent), r.change)) for r in remedies(failures)]
        drafts = [(remedy, harness) for remedy, harness in drafts if bench.is_new(harness)]
        for first in range(0, len(drafts), AT_ONCE):
            group = drafts[first : first + AT_ONCE]
            gains = [_gain(bench, parent, *draft, evidence) for draft in group]
            if max(gains) > 0:
                remedy, harness = group[gains.index(max(gains))]
                return Proposal(
                    parent=parent.number,
                    harness=harness.text,
                    hypothesis=str(remedy),
                    evidence=evidence,
                )
        return None


def _gain(
    bench: Bench, parent: Candidate, remedy: Remedy, harness: Harness, evidence: list[str]
) -> float:
    """How many of the failures it would mend, going by a sample of those that it is meant for.

    Plugins start afresh in a probe, which can mend a failure alone, so the parent is the control.
    """
    meant = [s for s in bench.failures(parent) if s.failure and s.failure.symptom == remedy.symptom]
    sample = [start for start in meant if start.failure and start.failure.snapshot][:SNAPSHOTS]
    if not sample:
        return UNTRIED
    try:
        control, mended = (
            sum(result.success for result in bench.lab.probe(tried, sample))
            for tried in (bench.harness(parent), harness)
        )
    except Spent as spent:
        if spent.args != ("probes",):
            raise
        return UNTRIED
    evidence.append(f"Probe: {remedy} mends {mended} of {len(sample)}, and its parent {control}")
    say(f"  {evidence[-1]}")
    return len(meant) * (mended - control) / len(sample)
