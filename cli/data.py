"""The `showharness data` commands that inspect and repair one dataset."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from showharness.cli.common import print_report
from showharness.errors import ShowHarnessError


@dataclass(frozen=True)
class DataInfoCommand:
    """Count a dataset's episodes, steps and units, and warn of problems for training."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.info import describe_dataset

        info = describe_dataset(self.data)
        print_report(asdict(info), info.summary(), self.json)


@dataclass(frozen=True)
class DataListCommand:
    """Print one line for each episode, and flag the doubtful episodes."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    doubtful: bool = False
    """List only the doubtful episodes."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.listing import format_listing, list_episodes

        episodes = list_episodes(self.data)
        shown = [episode for episode in episodes if episode.doubts or not self.doubtful]
        fields = {"episodes": [asdict(episode) for episode in shown]}
        print_report(fields, format_listing(shown, len(episodes)), self.json)


@dataclass(frozen=True)
class DataViewCommand:
    """Step through episodes in a window and edit them, or write a video or a grid of pictures."""

    data: Positional[Path]
    """The dataset's folder or Hub id. A dataset on the Hub cannot be edited."""
    episode: str = "0"
    """The episode to show: its id, or its number counted from 0."""
    video: Path | None = None
    """Write the episode to this MP4 file, and open no window. By default, no video is written."""
    sheet: Path | None = None
    """Write a grid of the episode's steps to this PNG or JPEG file, and open no window. By
    default, no grid is written."""

    def run(self) -> None:
        from showharness.data.episodes import Episode, find_episode, locate_dataset
        from showharness.data.video import save_sheet, save_video
        from showharness.hub import is_hub_id

        episode = Episode.open(find_episode(locate_dataset(self.data), self.episode))
        if self.video:
            save_video(episode, self.video)
            print(f"Wrote {self.video}")
        if self.sheet:
            save_sheet(episode, self.sheet)
            print(f"Wrote {self.sheet}")
        if not (self.video or self.sheet):
            from showharness.gumi.viewer import view_episode

            view_episode(episode, editable=not is_hub_id(self.data))


@dataclass(frozen=True)
class DataRelabelCommand:
    """Change the instruction, the outcome or a subtask of many episodes, or undo such a change."""

    data: Positional[Path]
    """The dataset's folder."""
    episodes: Positional[tuple[str, ...]] = ()
    """The episodes to change: ids, numbers counted from 0, ranges such as 3-7, or the word all.
    With --where-task or --rename-subtask alone, the default is all."""
    where_task: str | None = None
    """Change only the episodes that now have exactly this instruction. By default, the instruction
    does not matter."""
    task: str | None = None
    """The new instruction. By default, the instruction stays."""
    outcome: Literal["success", "failure"] | None = None
    """The new outcome. By default, the outcome stays."""
    rename_subtask: Annotated[tuple[str, str] | None, arg(metavar="OLD NEW")] = None
    """Give the subtask NEW to the steps that have the subtask OLD. An empty text means no subtask.
    By default, the subtasks stay."""
    undo: bool = False
    """Undo the last relabel of this dataset. Repeat this to undo earlier ones."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.relabel import relabel_episodes, undo_relabel
        from showharness.data.relabel_request import RelabelRequest

        request = RelabelRequest(
            self.episodes, self.where_task, self.task, self.outcome, self.rename_subtask
        )
        if self.undo and request != RelabelRequest():
            raise ShowHarnessError(
                "--undo reverses the whole last relabel. Leave out the episodes and the changes."
            )
        report = undo_relabel(self.data) if self.undo else relabel_episodes(self.data, request)
        print_report(asdict(report), report.summary(), self.json)


@dataclass(frozen=True)
class DataRecoverCommand:
    """Save the episodes that a crash left unfinished, and mark them as failed."""

    data: Positional[Path]
    """The dataset's folder."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.journal import recover_episodes

        count = recover_episodes(self.data)
        text = f"Recovered {count} episode(s)."
        if count:
            text += " They count as failed until you mark them with `data view` or `data relabel`."
        print_report({"recovered": count}, text, self.json)


@dataclass(frozen=True)
class DataDeleteCommand:
    """Move episodes to the dataset's bin, from which `data restore` can bring them back."""

    data: Positional[Path]
    """The dataset's folder."""
    episodes: Positional[tuple[str, ...]]
    """The episodes to delete: their ids, or their numbers counted from 0."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.bin import delete_episodes

        ids = delete_episodes(self.data, self.episodes)
        text = "Moved to the bin, from which `showharness data restore` brings them back:"
        print_report({"deleted": ids}, "\n".join((text, *ids)), self.json)


@dataclass(frozen=True)
class DataRestoreCommand:
    """Bring deleted episodes back from the bin. If you name no episode, list the bin."""

    data: Positional[Path]
    """The dataset's folder."""
    episodes: Positional[tuple[str, ...]] = ()
    """The episodes to restore: their ids, or their numbers in the bin. To see the numbers, run this
    command with no episodes."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.data.bin import describe_bin, files_in_bin, restore_episodes

        ids = restore_episodes(self.data, self.episodes)
        remaining = files_in_bin(self.data)
        text = "\n".join(f"Restored {name}" for name in ids) if ids else describe_bin(remaining)
        print_report({"restored": ids, "bin": [file.stem for file in remaining]}, text, self.json)
