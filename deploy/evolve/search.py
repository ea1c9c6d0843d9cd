"""The outer loop, which only scores: a candidate is frozen, and no proposer sees it run."""

from dataclasses import dataclass, replace
from typing import Any

from showharness.deploy.evolve.bench import Bench, Proposer
from showharness.deploy.evolve.history import Candidate, History, Proposal
from showharness.deploy.evolve.lab import Spent
from showharness.deploy.evolve.promotion import Verdict, judge
from showharness.deploy.hosted.chat import Halt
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
        number, seeds = len(self.history.candidates), self.bench.seeds
        first = seeds.start + 2 * SEEDS_APART + number * self.confirmation
        fresh, wins = range(first, first + self.confirmation), self._wins(proposal, seeds)
        verdict: Verdict = "start"
        paired = None
        if number:
            champion = self.history.champion

            def confirm() -> tuple[list[bool], list[bool]]:
                return self._wins(proposal, fresh), self._wins(champion, fresh)

            verdict, paired = judge(wins, self._wins(champion, seeds), confirm)
        score: dict[str, Any] = {
            "successes": sum(wins),
            "episodes": len(wins),
            "confirmation": paired,
        }
        self.history.add(Candidate(**dict(proposal) | score, number=number, verdict=verdict))
        say(f"Round {number}: {sum(wins)} of {len(wins)}, {verdict}. {proposal.hypothesis}")

    def _wins(self, proposal: Proposal, seeds: range) -> list[bool]:
        harness = replace(self.bench.start, text=proposal.harness)
        return [result.success for result in self.bench.lab.score(harness, seeds)]
