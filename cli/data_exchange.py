"""The `showharness data` commands that copy episodes between folders, formats and the Hub."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from showharness.cli.common import print_report


@dataclass(frozen=True)
class DataMergeCommand:
    """Copy several datasets into one. An episode that is already there is not added again."""

    data: Positional[tuple[Path, ...]]
    """The folders or Hub ids of the datasets to copy."""
    out: Path
    """The folder of the merged dataset. It may be new, or a dataset to add to."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.copying import merge_datasets

        added = merge_datasets(self.data, self.out)
        print_report({"episodes": added}, f"Added {added} episode(s) to {self.out}.", self.json)


@dataclass(frozen=True)
class DataSplitCommand:
    """Copy whole episodes, chosen at random, into OUT/train and OUT/test."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    out: Path
    """The folder in which to create the datasets `train` and `test`."""
    test_share: float = 0.1
    """The fraction of the layouts (arrangements of the objects), from 0 to 1, that go to `test`.
    Episodes with the same layout stay together, and each part gets at least one layout."""
    seed: int = 0
    """The random seed that decides which episodes go to `test`."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.copying import split_dataset

        counts = split_dataset(self.data, self.out, self.test_share, self.seed)
        lines = [f"{self.out / name} has {count} episode(s)." for name, count in counts.items()]
        print_report(counts, "\n".join(lines), self.json)


@dataclass(frozen=True)
class DataPushCommand:
    """Upload a dataset and its README to the Hub, and remove deleted episodes from the Hub."""

    data: Positional[Path]
    """The dataset's folder."""
    repo: Positional[str]
    """The repository on the Hugging Face Hub, as OWNER/NAME. It is created if needed."""
    public: bool = False
    """Push to a repository that anyone can see. An existing private repository is never made
    public."""
    prefer: Literal["local", "hub"] | None = None
    """The version to keep if an episode was changed both in the local folder and on the Hub. By
    default, such a conflict stops the push."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.push import push_dataset

        result = push_dataset(self.data, self.repo, self.public, self.prefer)
        print_report(asdict(result), result.summary(), self.json)


@dataclass(frozen=True)
class DataImportCommand:
    """Import the original Show-Harness's data, or our own LeRobot or Alpaca export."""

    source: Positional[Path]
    """The folder or Hub id to import from. All its subfolders are searched for rollouts (recorded
    episodes)."""
    out: Path
    """The folder of the dataset to import into. It may be new, or a dataset to add to."""
    robot: str | None = None
    """The robot to assume for a rollout whose metadata names no robot: franka, piper or sim. By
    default, such rollouts are left out."""
    task: str | None = None
    """The instruction to use for a rollout that has no instruction. In the text, {folder} stands
    for the name of the folder that holds the rollout. By default, such rollouts are left out."""
    table_height: float | None = None
    """The z coordinate of the recorded gripper pose, in metres, when the fingertips touch the
    table. By default the table's height is unknown, and a model is not shown the gripper's
    height."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.exchange.importing import import_rollouts

        result = import_rollouts(self.source, self.out, self.robot, self.task, self.table_height)
        result.report_failures()
        print_report(asdict(result), result.summary(self.out), self.json)


@dataclass(frozen=True)
class DataExportCommand:
    """Write a dataset's demonstrations in another tool's format."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    format: str
    """The format to write: lerobot (for LeRobot) or alpaca (for LLaMA-Factory)."""
    out: Path
    """The folder to write to. It must be new or empty."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.exchange.exporting import export_dataset

        result = export_dataset(self.data, self.format, self.out)
        text = f"Wrote {result.steps:,} steps to {self.out}, and skipped {result.skipped:,}."
        print_report(asdict(result), text, self.json)
