"""`data`: looking at a dataset, and mending it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from tyro.conf import Positional

from showharness.cli.common import report


@dataclass(frozen=True)
class Info:
    """Count a dataset's episodes, steps and units, and warn of what would spoil training."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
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
class View:
    """Step through episodes in a window and edit them, or write a video or a contact sheet."""

    data: Positional[Path]
    """The dataset's folder or Hub id."""
    episode: str = "0"
    """Its id, or its number from 0."""
    video: Path | None = None
    """Write the episode to this MP4 file, with no window."""
    sheet: Path | None = None
    """Write the episode's steps side by side to this PNG or JPEG file, with no window."""

    def run(self) -> None:
        from showharness.data.episodes import Episode, find_episode, locate
        from showharness.data.video import save_sheet, save_video
        from showharness.hub import is_hub_id

        episode = Episode.open(find_episode(locate(self.data), self.episode))
        for path, save in ((self.video, save_video), (self.sheet, save_sheet)):
            if path:
                save(episode, path)
                print(f"Wrote {path}")
        if not (self.video or self.sheet):
            from showharness.gumi.viewer import view

            view(episode, editable=not is_hub_id(self.data))


@dataclass(frozen=True)
class Recover:
    """Keep the episodes that a crash left unfinished, marked as failed."""

    data: Positional[Path]
    """The dataset's folder."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.journal import recover

        count = recover(self.data)
        mend = " They count as failed until you mark them in `showharness data view`." * (count > 0)
        report({"recovered": count}, f"Recovered {count} episode(s).{mend}", self.json)


@dataclass(frozen=True)
class Delete:
    """Move episodes to the dataset's bin."""

    data: Positional[Path]
    """The dataset's folder."""
    episodes: Positional[tuple[str, ...]]
    """Their ids, or their numbers from 0."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.bin import delete

        ids = delete(self.data, self.episodes)
        text = "Moved to the bin, from which `showharness data restore` brings them back:"
        report({"deleted": ids}, "\n".join((text, *ids)), self.json)


@dataclass(frozen=True)
class Restore:
    """Bring episodes back from the bin or, if none is named, list it."""

    data: Positional[Path]
    """The dataset's folder."""
    episodes: Positional[tuple[str, ...]] = ()
    """Their ids, or their numbers in the list."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.data.bin import binned, restore, summary

        ids, left = restore(self.data, self.episodes), binned(self.data)
        listing = [f"{number:>4}  {summary(file)}" for number, file in enumerate(left)]
        lines = [f"Restored {name}" for name in ids] or listing or ["The bin is empty."]
        report({"restored": ids, "bin": [file.stem for file in left]}, "\n".join(lines), self.json)


def _table(title: str, counts: Mapping[str, int]) -> list[str]:
    total = sum(counts.values())
    rows = [f"{count:>9,} {count / total:>5.0%}  {name}" for name, count in counts.items()]
    return [title, *rows] if rows else []
