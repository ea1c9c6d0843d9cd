"""The `compare` command."""

from dataclasses import asdict, dataclass
from pathlib import Path

from tyro.conf import Positional

from showharness.cli.common import print_report


@dataclass(frozen=True)
class CompareCommand:
    """Show several evaluations on one HTML page, and compare the first two, seed by seed."""

    runs: Positional[tuple[Path, ...]]
    """Two or more folders that `eval --out` wrote."""
    out: Path
    """The HTML page to write, such as comparison.html."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.deploy.evaluation.compare import compare_evaluations

        comparison = compare_evaluations(self.runs, self.out)
        print_report(asdict(comparison), f"{comparison}\nThe report is {self.out}", self.json)
