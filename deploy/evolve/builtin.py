"""The proposer that needs no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from showharness.deploy.evolve.arena import Start
from showharness.deploy.evolve.bench import Bench
from showharness.deploy.evolve.edits import with_change
from showharness.deploy.evolve.history import Candidate, Proposal
from showharness.deploy.evolve.remedies import Remedy, remedies
from showharness.deploy.plugins.harness import Harness
from showharness.progress import say

AT_ONCE, SNAPSHOTS, PARENTS = 4, 8, 3
"""Remedies that are compared, failures that each is probed on, and candidates that are built on."""


@dataclass(frozen=True)
class BuiltIn:
    """Once the probes are spent, it submits its remedies in order, untried."""

    def propose(self, bench: Bench) -> Proposal | None:
        return next(filter(None, (self._child(bench, c) for c in bench.best()[:PARENTS])), None)

    def _child(self, bench: Bench, parent: Candidate) -> Proposal | None:
        starts = bench.failures(parent)
        failures = [start.failure for start in starts if start.failure]
        counts = Counter(failure.symptom for failure in failures)
        evidence = ["Failures: " + ", ".join(f"{name} {n}" for name, n in counts.most_common())]
        drafts = [(r, with_change(bench.harness(parent), r.change)) for r in remedies(failures)]
        drafts = [(remedy, harness) for remedy, harness in drafts if bench.is_new(harness)]
        for first in range(0, len(drafts), AT_ONCE):
            group = drafts[first : first + AT_ONCE]
            if bench.lab.left("probes") >= len(group) * SNAPSHOTS:
                gains = [_gain(bench, *draft, starts, evidence) for draft in group]
                group = [group[gains.index(max(gains))]] if max(gains) else []
            for remedy, harness in group[:1]:
                return Proposal(
                    parent=parent.number,
                    harness=harness.text,
                    hypothesis=str(remedy),
                    evidence=evidence,
                )
        return None


def _gain(
    bench: Bench, remedy: Remedy, harness: Harness, starts: Sequence[Start], evidence: list[str]
) -> float:
    """How many of the failures it would mend, going by a sample of those that it is meant for."""
    meant = [s for s in starts if s.failure and s.failure.symptom == remedy.symptom]
    mended = [result.success for result in bench.lab.probe(harness, meant[:SNAPSHOTS])]
    evidence.append(f"Probe: {remedy} mends {sum(mended)} of {len(mended)}")
    say(f"  {evidence[-1]}")
    return len(meant) * sum(mended) / len(mended)
