"""Writes a dataset in another format: the whole folder, or nothing."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from showharness.data.episodes import require_episodes
from showharness.data.exchange.alpaca import export_alpaca
from showharness.data.exchange.lerobot import export_lerobot
from showharness.data.store import require_outside, require_vacant
from showharness.errors import ShowHarnessError, unknown

FORMATS = {"lerobot": export_lerobot, "alpaca": export_alpaca}


@dataclass(frozen=True)
class Export:
    steps: int
    skipped: int


def export(dataset: Path, format: str, out: Path) -> Export:
    if not (write := FORMATS.get(format.strip().lower())):
        raise unknown("format", format, FORMATS)
    episodes = require_episodes(dataset)
    require_outside(out, dataset)
    require_vacant(out)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as staging:
        if not (steps := write(episodes, Path(staging))):
            raise ShowHarnessError(
                f"{dataset} has no step to learn from. `showharness data info` says what it holds."
            )
        for entry in list(Path(staging).iterdir()):
            entry.replace(out / entry.name)
    return Export(steps, sum(len(episode.table(["step"])) for episode in episodes) - steps)
