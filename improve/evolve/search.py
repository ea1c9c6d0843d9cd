"""The outer loop, which only scores: a candidate is frozen, and no proposer sees it run."""

from dataclasses import dataclass, replace

from showharness.deploy.intervals import Paired
from showharness.deploy.plugins import Halt
from showharness.improve.evolve.bench import Bench, Proposer
from showharness.improve.evolve.history import Candidate, History, Proposal
from showharness.improve.evolve.lab import Spent
from showharness.improve.evolve.promotion import BLOCKS, Verdict, Wins, judge
from showharness.progress import say

SEEDS_APART = 10_000
"""From the development seeds to the held-out ones, and on to those for confirmation."""


@dataclass(frozen=True)
class Search:
    bench: Bench
    history: History
    confirmation: int

    def run(self, proposer: Proposer, rounds: int) -> str:
        """Go on from what the history holds, and say why it ended."""
        try:
            if not self.history.candidates:
                text = self.bench.start.text
                self._score(
                    Proposal(parent=None, harness=text, hypothesis="The start", evidence=[])
                )
            while len(self.history.candidates) <= rounds:
                if not (proposal := proposer.propose(self.bench)):
                    return "The proposer has nothing left to try."
                self._score(proposal)
        except Spent as spent:
            return f"The budget of {spent} is spent."
        except Halt as halt:
            return str(halt)
        return f"It has run its {rounds} round(s)."

    def _score(self, proposal: Proposal) -> None:
        wins, seeds = self._wins(proposal, self.bench.seeds), self.bench.seeds
        if not (number := len(self.history.candidates)):
            return self._keep(proposal, wins, "start")
        champion = self.history.champion

        def confirm(block: int) -> tuple[Wins, Wins]:
            first = seeds.start + 2 * SEEDS_APART + (number * BLOCKS + block) * self.confirmation
            fresh = range(first, first + self.confirmation)
            return self._wins(proposal, fresh), self._wins(champion, fresh)

        try:
            verdict, paired = judge(wins, self._wins(champion, seeds), confirm)
        except Spent:
            self._keep(proposal, wins, "unconfirmed")
            raise
        return self._keep(proposal, wins, verdict, paired)

    def _keep(
        self, proposal: Proposal, wins: Wins, verdict: Verdict, paired: Paired | None = None
    ) -> None:
        candidate = Candidate(
            **dict(proposal),
            number=len(self.history.candidates),
            successes=sum(wins),
            episodes=len(wins),
            confirmation=paired,
            verdict=verdict,
        )
        self.history.add(candidate)
        score = f"{sum(wins)} of {len(wins)}, {verdict}"
        say(f"Round {candidate.number}: {score}. {proposal.hypothesis}")

    def _wins(self, proposal: Proposal, seeds: range) -> Wins:
        harness = replace(self.bench.start, text=proposal.harness)
        return [result.success for result in self.bench.lab.score(harness, seeds)]
