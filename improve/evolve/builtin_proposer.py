"""The proposer that needs no model. It probes standard fixes, and proposes the best of them.

A *probe* is a short run from a snapshot of the simulator just before a failure. A *candidate* is
one version of the harness file, and its *parent* is the candidate that it was made from. The
docstring of the `evolve` package explains the whole search.
"""

from collections import Counter
from dataclasses import dataclass

from showharness.deploy.harness_file import HarnessFile
from showharness.improve.evolve.cached_scorer import BudgetExhausted
from showharness.improve.evolve.edits import apply_change
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.improve.evolve.proposer import ProposerContext
from showharness.improve.evolve.suggestions import CandidateEdit, suggest_edits
from showharness.progress import print_status

MAX_PARENTS = 3
"""The number of best candidates that are tried as the parent, before the proposer stops."""
EDITS_PER_GROUP = 4
"""The number of edits that are compared at a time.

The next group is probed only if no edit in this group helps.
"""
MAX_PROBED_FAILURES = 8
"""The most failures that one harness is probed on."""
UNPROBED_GAIN = 0.5
"""The gain (the number of failures fixed) that is assumed for an edit that cannot be probed.

Such an edit ranks above an edit that fixes nothing, and below an edit that fixes one failure.
"""


@dataclass(frozen=True)
class BuiltInProposer:
    """Proposes the suggested edit that fixes the most failures in probes.

    If the simulator takes no snapshots, or the budget for probes is used up, it proposes the edits
    in order.
    """

    def propose(self, context: ProposerContext) -> Proposal | None:
        for parent in context.ranked_candidates()[:MAX_PARENTS]:
            proposal = _propose_child(context, parent)
            if proposal:
                return proposal
        return None


def _propose_child(context: ProposerContext, parent: Candidate) -> Proposal | None:
    """Return the parent with one promising edit, or None if no new edit helps."""
    failures = [start.failure for start in context.failed_starts(parent) if start.failure]
    symptoms = Counter(failure.symptom for failure in failures)
    counts = ", ".join(f"{symptom} {count}" for symptom, count in symptoms.most_common())
    evidence = [f"Failures: {counts}"]

    drafts = []
    for edit in suggest_edits(failures):
        harness = apply_change(context.harness_of(parent), edit.change)
        if context.is_new(harness):
            drafts.append((edit, harness))

    for first in range(0, len(drafts), EDITS_PER_GROUP):
        group = drafts[first : first + EDITS_PER_GROUP]
        gains = [
            _estimate_gain(context, parent, edit, harness, evidence) for edit, harness in group
        ]
        if max(gains) > 0:
            edit, harness = group[gains.index(max(gains))]
            return Proposal(
                parent=parent.number, harness=harness.text, hypothesis=str(edit), evidence=evidence
            )
    return None


def _estimate_gain(
    context: ProposerContext,
    parent: Candidate,
    edit: CandidateEdit,
    harness: HarnessFile,
    evidence: list[str],
) -> float:
    """Estimate how many of the parent's failures an edit fixes, by probing a sample of them.

    Args:
        harness: The parent's harness with the edit.
        evidence: The result of the probes is appended to this list.
    """
    targets = [
        start
        for start in context.failed_starts(parent)
        if start.failure and start.failure.symptom == edit.symptom
    ]
    restorable = [start for start in targets if start.failure and start.failure.snapshot]
    sample = restorable[:MAX_PROBED_FAILURES]
    if not sample:
        return UNPROBED_GAIN
    try:
        # A probe resets the state of the plugins, and that alone can fix a failure. So the
        # unchanged parent is probed too, as the control experiment.
        control_results = context.scorer.probe(context.harness_of(parent), sample)
        edit_results = context.scorer.probe(harness, sample)
    except BudgetExhausted as error:
        if error.resource != "probes":
            raise
        return UNPROBED_GAIN
    fixed_by_control = sum(result.success for result in control_results)
    fixed_by_edit = sum(result.success for result in edit_results)
    line = (
        f"Probe: {edit} fixes {fixed_by_edit} of {len(sample)}, and its parent {fixed_by_control}"
    )
    evidence.append(line)
    print_status(f"  {line}")
    return len(targets) * (fixed_by_edit - fixed_by_control) / len(sample)
