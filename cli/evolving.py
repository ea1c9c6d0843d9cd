"""`evolve` and `evolve log`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from showharness.cli.common import OnRig, report, seeds
from showharness.errors import require_range

MAX_SEEDS, MAX_ROUNDS, MOST = 1000, 200, 10**9


@dataclass(frozen=True, kw_only=True)
class Evolve(OnRig):
    """Improve a harness file from its failures, in simulation. Run again, it resumes."""

    policy: str
    """The frozen policy, named as for `run`."""
    out: Path
    """The run's folder. The winner is harness.toml there."""
    shift: str = "none"
    """As for `eval`."""
    harness: Path | None = None
    """The file to start from."""
    proposer: str = "built-in"
    """Or openai:MODEL."""
    seed: int = 200_000
    """The first development seed. Held-out seeds begin 10,000 above it."""
    development: int = 32
    """Seeds that every candidate is scored on."""
    confirmation: int = 32
    """Fresh seeds in a block. A candidate that is ahead gets up to three."""
    held_out: int = 50
    """Seeds for the one test at the end."""
    rounds: int = 8
    """This and the next five are the search's budgets."""
    episodes: int = 600
    probes: int = 200
    steps: int = 1_000_000
    """Of the simulator, for episodes and probes together."""
    tokens: int = 2_000_000
    minutes: float = 45
    timeout: float = 120
    """The seconds that a hosted model or a server may take."""
    processes: int | None = None
    """By default one a core, and at most 4."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.deploy.batches import Batch
        from showharness.deploy.drivers import Driver
        from showharness.deploy.evaluation.plan import Plan
        from showharness.deploy.harness_file import Harness
        from showharness.improve.evolve.arena import Arena
        from showharness.improve.evolve.folder import Terms
        from showharness.improve.evolve.lab import Costs
        from showharness.improve.evolve.run import evolve, proposer_named
        from showharness.interpreters.rig import require_simulated

        self._check()
        require_simulated(self.rig, "evolve", "It runs in simulation only.")
        start, proposer = Harness.read(self.harness), proposer_named(self.proposer, self.timeout)
        batch = Batch.checked(self.rig, self.task, self.shift)
        arena = Arena(batch, Driver(self.policy, timeout=self.timeout))
        plan = Plan.of_batches([batch], [Driver(self.policy, harness=start)], None)
        terms = Terms(
            plan=plan, **{n: getattr(self, n) for n in Terms.model_fields if n in vars(self)}
        )
        budget = Costs(**{name: getattr(self, name) for name in Costs.model_fields})
        evolve(arena, start, terms, budget, self.rounds, proposer, self.out, self.processes)
        Log(self.out, self.json).run()

    def _check(self) -> None:
        from showharness.improve.evolve.promotion import FEWEST_SEEDS

        seeds(self.seed, 1)
        require_range("--timeout", self.timeout, 0.1, 600)
        require_range("--rounds", self.rounds, 0, MAX_ROUNDS)
        require_range("--development", self.development, 1, MAX_SEEDS)
        require_range("--confirmation", self.confirmation, FEWEST_SEEDS, MAX_SEEDS)
        require_range("--held-out", self.held_out, 1, MAX_SEEDS)
        for name in ("episodes", "probes", "steps", "tokens", "minutes"):
            require_range(f"--{name}", getattr(self, name), 0, MOST)


@dataclass(frozen=True)
class Log:
    """Draw a run's graph of candidates, and its score by round."""

    folder: Positional[Path]
    """The --out of `evolve`."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.improve.evolve.folder import Story
        from showharness.improve.evolve.log import drawn

        story = Story.read(self.folder)
        candidates = [candidate.model_dump() for candidate in story.candidates]
        fields = {"candidates": candidates, "result": story.ending and story.ending.model_dump()}
        report(fields, drawn(story), self.json)
