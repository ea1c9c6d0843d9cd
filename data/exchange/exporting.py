"""Exports a dataset in another tool's format. This is `showharness data export`."""

from dataclasses import dataclass
from pathlib import Path

from showharness.data.episodes import require_episodes
from showharness.data.exchange.alpaca import export_alpaca
from showharness.data.exchange.lerobot import export_lerobot
from showharness.data.store import require_outside
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.folders import staged_output

EXPORTERS = {"lerobot": export_lerobot, "alpaca": export_alpaca}
"""For each format, a function that writes episodes to a folder and returns the number of steps
written."""


@dataclass(frozen=True)
class ExportReport:
    """How many steps an export wrote, and how many it left out."""

    steps: int
    skipped: int


def export_dataset(dataset: Path, format: str, out: Path) -> ExportReport:
    """Write a dataset to the new or empty folder `out`. If that fails, the folder stays empty."""
    exporter = EXPORTERS.get(format.strip().lower())
    if not exporter:
        raise unknown_name_error("format", format, EXPORTERS)
    episodes = require_episodes(dataset)
    require_outside(out, dataset)
    with staged_output(out, "data export") as staging:
        written = exporter(episodes, staging)
        if not written:
            raise ShowHarnessError(
                f"{dataset} has no step to learn from. `showharness data info` says what it holds."
            )
    total = sum(len(episode.table(["step"])) for episode in episodes)
    return ExportReport(steps=written, skipped=total - written)
