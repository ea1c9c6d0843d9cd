"""`data`: moving episodes between folders, formats and the Hub."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from showharness.cli.common import report
from showharness.errors import ShowHarnessError
from showharness.progress import say


@dataclass(frozen=True)
class Merge:
    """Copy datasets into one. An episode that is there already is not added again."""

    data: Positional[tuple[Path, ...]]
    """Their folders or Hub ids."""
    out: Path
    """A new dataset's folder, or one to add to."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.copying import merge

        added = merge(self.data, self.out)
        report({"episodes": added}, f"Added {added} episode(s) to {self.out}.", self.json)


@dataclass(frozen=True)
class Split:
    """Copy whole episodes, chosen at random, into OUT/train and OUT/test."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    out: Path
    """The folder for the two datasets."""
    test_share: float = 0.1
    """The share of episodes that go to test. Each part gets at least one."""
    seed: int = 0
    """Decides which."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.copying import split

        parts = split(self.data, self.out, self.test_share, self.seed)
        lines = [f"{self.out / name} has {count} episode(s)." for name, count in parts.items()]
        report(parts, "\n".join(lines), self.json)


@dataclass(frozen=True)
class Push:
    """Upload a dataset and its card to the Hub, and remove from it the episodes in the bin."""

    data: Positional[Path]
    """The dataset's folder."""
    repo: Positional[str]
    """OWNER/NAME on the Hub."""
    public: bool = False
    """Let anyone see it. A private repository that exists is refused, and stays private."""
    prefer: Literal["local", "hub"] | None = None
    """Which version wins, for an episode that was changed both here and on the Hub."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.pushing import push

        done = push(self.data, self.repo, self.public, self.prefer)
        removed, kept = ", ".join(done.removed), ", ".join(done.kept)
        lines = {
            f"Pushed to {done.url}": True,
            f"Removed {len(done.removed)} deleted episode(s) from the Hub: {removed}": removed,
            f"Left {len(done.kept)} episode(s) as someone changed them on the Hub: {kept}": kept,
            "The card was edited on the Hub, and stays as it is there.": done.card_kept,
        }
        report(asdict(done), "\n".join(line for line, true in lines.items() if true), self.json)


@dataclass(frozen=True)
class Import:
    """Add the original Show-Harness's rollouts or released dataset, or an Alpaca export of ours."""

    source: Positional[Path]
    """A folder or Hub id, which is searched at any depth."""
    out: Path
    """A new dataset's folder, or one to add to."""
    robot: str | None = None
    """franka, piper or sim, for rollouts that do not name theirs."""
    task: str | None = None
    """The instruction, for rollouts that have none. {folder} is the name of the folder above."""
    table_height: float | None = None
    """The z of the rollouts' poses, in metres, when the fingertips touch the table. Without it, a
    model is not shown heights."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.exchange.importing import import_rollouts

        done = import_rollouts(self.source, self.out, self.robot, self.task, self.table_height)
        for folder, cause in done.bad.items():
            say(f"Left out {folder}: {cause}")
        lines = {
            f"Added {done.episodes} episode(s), {done.steps:,} steps, to {self.out}.": True,
            f"{done.failed} failed or had no clean stop, so training skips them.": done.failed,
            f"{done.already_there} were there already.": done.already_there,
            f"{done.updated} of those were brought up to date, with a copy of each in the bin.": (
                done.updated
            ),
            f"{done.other_task} keep another task. `data view` relabels.": done.other_task,
            f"{len(done.bad)} were left out.": done.bad,
        }
        if not (done.episodes or done.already_there):
            raise ShowHarnessError("Nothing was imported. The causes are above.")
        report(asdict(done), " ".join(line for line, true in lines.items() if true), self.json)


@dataclass(frozen=True)
class Export:
    """Write the demonstrations in another tool's format."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    format: str
    """lerobot or alpaca."""
    out: Path
    """A new or empty folder."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.exchange.exporting import export

        done = export(self.data, self.format, self.out)
        text = f"Wrote {done.steps:,} steps to {self.out}, and skipped {done.skipped:,}."
        report(asdict(done), text, self.json)
