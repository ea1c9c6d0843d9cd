"""The interface of a proposer, which suggests the next candidate."""

from dataclasses import dataclass, replace
from typing import Protocol

from showharness.deploy.harness_file import HarnessFile
from showharness.improve.evolve.cached_scorer import CachedScorer
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.improve.evolve.sim_runner import EpisodeStart


@dataclass(frozen=True)
class ProposerContext:
    """All that a proposer works with. It is shown the development seeds, and no others."""

    scorer: CachedScorer
    initial_harness: HarnessFile
    development_seeds: range
    candidates: list[Candidate]
    """The history's own list, which grows with each round."""

    def harness_of(self, proposal: Proposal) -> HarnessFile:
        """Return the harness of a proposal or a candidate. Its paths work as the initial file's."""
        return replace(self.initial_harness, text=proposal.harness)

    def failed_starts(self, candidate: Candidate) -> list[EpisodeStart]:
        """Return the start of a probe for each development seed that the candidate failed on."""
        results = self.scorer.score(self.harness_of(candidate), self.development_seeds)
        return [EpisodeStart(result.seed, result.failure) for result in results if result.failure]

    def is_new(self, harness: HarnessFile) -> bool:
        """Return whether the harness differs from that of every candidate so far."""
        return all(
            self.harness_of(candidate).digest != harness.digest for candidate in self.candidates
        )

    def ranked_candidates(self) -> list[Candidate]:
        """Return the candidates by development score, best first, and the earlier first in a tie.

        So a candidate that beat the champion but was not confirmed is the first to be built on.
        """
        return sorted(
            self.candidates, key=lambda candidate: (-candidate.successes, candidate.number)
        )


class Proposer(Protocol):
    """Suggests one changed harness file in each round."""

    def propose(self, context: ProposerContext) -> Proposal | None:
        """Return the next harness to score, or None if there is nothing left to try."""
