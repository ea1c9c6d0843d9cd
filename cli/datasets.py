"""`data info` and `data recover`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from tyro.conf import Positional

from showharness.cli.common import report


@dataclass(frozen=True)
class Info:
    """Count a dataset's episodes, steps and units."""

    data: Positional[Path]
    """The dataset's folder."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.info import describe

        info = describe(self.data)
        lines = [
            f"{info.episodes:,} episodes ({info.successes:,} successful), {info.steps:,} steps"
            + (f", for {info.setup}" if info.setup else ""),
            *_table("Episodes by task", info.tasks),
            *_table("Units", info.actions),
            *_table("Steps by source", info.sources),
            *_table("Steps by result", info.results),
            *(f"Warning: {warning}" for warning in info.warnings),
        ]
        report(asdict(info), "\n".join(lines), self.json)


@dataclass(frozen=True)
class Recover:
    """Keep the episodes that a crash left unfinished, marked as failed."""

    data: Positional[Path]
    """The dataset's folder."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.writer import recover

        count = recover(self.data)
        report({"recovered": count}, f"Recovered {count} episode(s).", self.json)


def _table(title: str, counts: Mapping[str, int]) -> list[str]:
    total = sum(counts.values())
    rows = [f"{count:>9,} {count / total:>5.0%}  {name}" for name, count in counts.items()]
    return [title, *rows] if rows else []
