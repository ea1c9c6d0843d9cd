"""What a proposer works with. It sees the development seeds, and no others."""

from dataclasses import dataclass, replace
from typing import Protocol

from showharness.deploy.harness_file import Harness
from showharness.improve.evolve.arena import Start
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.improve.evolve.lab import Lab


@dataclass(frozen=True)
class Bench:
    lab: Lab
    start: Harness
    seeds: range
    candidates: list[Candidate]

    def harness(self, candidate: Candidate) -> Harness:
        return replace(self.start, text=candidate.harness)

    def failures(self, candidate: Candidate) -> list[Start]:
        results = self.lab.score(self.harness(candidate), self.seeds)
        return [Start(result.seed, result.failure) for result in results if result.failure]

    def is_new(self, harness: Harness) -> bool:
        return all(
            self.harness(candidate).digest != harness.digest for candidate in self.candidates
        )

    def best(self) -> list[Candidate]:
        """By development score, so one that was ahead but unconfirmed is reopened first."""
        return sorted(self.candidates, key=lambda c: (-c.successes, c.number))


class Proposer(Protocol):
    def propose(self, bench: Bench) -> Proposal | None:
        """None if it has nothing left to try."""
