"""The `evolve` and `evolve log` commands.

A harness file is a TOML file that lists the plugins that run with a policy. `evolve` tries edited
versions of such a file, which are called candidates, and keeps the best version.
"""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from showharness.cli.common import print_report
from showharness.improve.evolve.settings import EvolutionSettings


@dataclass(frozen=True, kw_only=True)
class EvolveCommand(EvolutionSettings):
    """Improve a harness file from its failures, in simulation. Run the command again to resume."""

    json: bool = False
    """Print the candidates (the harness files that were tried) and the result as one JSON
    object."""

    def run(self) -> None:
        from showharness.improve.evolve.run import evolve

        evolve(self)
        EvolveLogCommand(self.out, self.json).run()


@dataclass(frozen=True)
class EvolveLogCommand:
    """Show the tree of a run's candidates, the score of each round, and the result."""

    folder: Positional[Path]
    """The folder that `evolve --out` wrote."""
    json: bool = False
    """Print the candidates (the harness files that were tried) and the result as one JSON
    object."""

    def run(self) -> None:
        from showharness.improve.evolve.folder import EvolutionSummary
        from showharness.improve.evolve.log import format_log

        summary = EvolutionSummary.read(self.folder)
        fields = {
            "candidates": [candidate.model_dump() for candidate in summary.candidates],
            "result": summary.result.model_dump() if summary.result else None,
        }
        print_report(fields, format_log(summary), self.json)
