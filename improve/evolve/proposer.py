"""The interface of a proposer, which suggests the next candidate.

A *candidate* is one version of the harness file. The docstring of the `evolve` package also defines
*champion*, *probe* and the three sets of seeds.
"""

from dataclasses import dataclass, replace
from typing import Protocol

from showharness.deploy.harness_file import HarnessFile
from showharness.improve.evolve.cached_scorer import CachedScorer
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.improve.evolve.sim_runner import EpisodeStart


@dataclass(frozen=True)
class ProposerContext:
    """Everything that a proposer works with. A proposer is shown only the development seeds."""

    scorer: CachedScorer
    initial_harness: HarnessFile
    development_seeds: range
    candidates: list[Candidate]
    """The same list object as `CandidateHistory.candidates`, so it grows with each round."""

    def harness_of(self, proposal: Proposal) -> HarnessFile:
        """Return the harness of a proposal or a candidate.

        Relative paths in it start from the folder of the initial harness file.
        """
        return replace(self.initial_harness, text=proposal.harness)

    def failed_starts(self, candidate: Candidate) -> list[EpisodeStart]:
        """Return the start of a probe for each development seed that the candidate failed on.

        If the candidate's results are not in the cache, this runs its episodes.
        """
        results = self.scorer.score(self.harness_of(candidate), self.development_seeds)
        return [EpisodeStart(result.seed, result.failure) for result in results if result.failure]

    def is_new(self, harness: HarnessFile) -> bool:
        """Return whether the harness differs from that of every candidate so far."""
        return all(
            self.harness_of(candidate).digest != harness.digest for candidate in self.candidates
        )

    def ranked_candidates(self) -> list[Candidate]:
        """Return the candidates by development score, best first.

        In a tie, the earlier one is first.

        So a candidate that beat the champion but was not confirmed is the first that a proposer
        uses as a parent.
        """
        return sorted(
            self.candidates, key=lambda candidate: (-candidate.successes, candidate.number)
        )


class Proposer(Protocol):
    """Suggests one changed harness file in each round."""

    def propose(self, context: ProposerContext) -> Proposal | None:
        """Return the next harness to score, or None if there is nothing left to try."""
