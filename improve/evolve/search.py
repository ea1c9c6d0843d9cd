"""The loop over rounds: ask the proposer for a harness, score it, judge it, and store it.

A candidate cannot change while it is scored, and no proposer sees the confirmation seeds. The
docstring of the `evolve` package defines *candidate*, *champion* and the three sets of seeds.
"""

from dataclasses import dataclass

from showharness.deploy.intervals import McNemarResult
from showharness.deploy.plugins import Halt
from showharness.improve.evolve.cached_scorer import BudgetExhausted
from showharness.improve.evolve.history import Candidate, CandidateHistory, Proposal
from showharness.improve.evolve.promotion import (
    MAX_CONFIRMATION_BLOCKS,
    PromotionVerdict,
    Successes,
    judge_candidate,
)
from showharness.improve.evolve.proposer import Proposer, ProposerContext
from showharness.progress import print_status

SEED_SET_SPACING = 10_000
"""The distance from the first development seed to the first held-out seed.

The first confirmation seed is the same distance above the first held-out seed.
"""


@dataclass(frozen=True)
class HarnessSearch:
    """Adds one scored candidate to the history in each round."""

    context: ProposerContext
    history: CandidateHistory
    block_size: int
    """The number of seeds in each block of confirmation seeds."""

    def run(self, proposer: Proposer, rounds: int) -> str:
        """Continue from the history's last candidate, and return why the search ended."""
        try:
            if not self.history.candidates:
                self._score_initial_harness()
            while len(self.history.candidates) <= rounds:  # the initial harness is not a round
                proposal = proposer.propose(self.context)
                if proposal is None:
                    return "The proposer has nothing left to try."
                self._score_and_judge(proposal)
        except BudgetExhausted as error:
            return f"The budget of {error.resource} is spent."
        except Halt as halt:
            return str(halt)
        return f"It has run its {rounds} round(s)."

    def _score_initial_harness(self) -> None:
        text = self.context.initial_harness.text
        proposal = Proposal(parent=None, harness=text, hypothesis="The start", evidence=[])
        successes = self._successes(proposal, self.context.development_seeds)
        self._add_candidate(proposal, successes, "start")

    def _score_and_judge(self, proposal: Proposal) -> None:
        seeds = self.context.development_seeds
        successes = self._successes(proposal, seeds)
        champion = self.history.champion
        number = len(self.history.candidates)

        def run_block(block: int) -> tuple[Successes, Successes]:
            block_seeds = self._confirmation_seeds(number, block)
            return self._successes(proposal, block_seeds), self._successes(champion, block_seeds)

        try:
            champion_successes = self._successes(champion, seeds)
            verdict, paired = judge_candidate(successes, champion_successes, run_block)
        except BudgetExhausted:
            self._add_candidate(proposal, successes, "unconfirmed")
            raise
        self._add_candidate(proposal, successes, verdict, paired)

    def _confirmation_seeds(self, candidate_number: int, block: int) -> range:
        """Return a block of seeds that no other candidate or block uses."""
        first_of_all = self.context.development_seeds.start + 2 * SEED_SET_SPACING
        blocks_before = candidate_number * MAX_CONFIRMATION_BLOCKS + block
        first = first_of_all + blocks_before * self.block_size
        return range(first, first + self.block_size)

    def _add_candidate(
        self,
        proposal: Proposal,
        successes: Successes,
        verdict: PromotionVerdict,
        paired: McNemarResult | None = None,
    ) -> None:
        candidate = Candidate(
            **dict(proposal),
            number=len(self.history.candidates),
            successes=sum(successes),
            episodes=len(successes),
            confirmation=paired,
            verdict=verdict,
        )
        self.history.add(candidate)
        score = f"{candidate.successes} of {candidate.episodes}, {verdict}"
        print_status(f"Round {candidate.number}: {score}. {proposal.hypothesis}")

    def _successes(self, proposal: Proposal, seeds: range) -> Successes:
        results = self.context.scorer.score(self.context.harness_of(proposal), seeds)
        return [result.success for result in results]
