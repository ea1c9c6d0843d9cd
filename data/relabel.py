"""Changes the labels of many episodes at once, and undoes that. This is `data relabel`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.data.editing import read_for_edit
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import (
    EPISODES_FOLDER,
    JOURNAL_FOLDER,
    Episode,
    episode_file_names,
    require_local_dataset,
)
from showharness.data.relabel_record import (
    UNFINISHED_RECORD,
    EpisodeLabels,
    LabelChange,
    RelabelRecord,
    has_unfinished_relabel,
    last_record_number,
    record_path,
)
from showharness.data.relabel_request import RelabelRequest
from showharness.errors import ShowHarnessError
from showharness.files import move_durably, require_writable
from showharness.progress import track_progress

LOCK_FILE = f"{JOURNAL_FOLDER}/relabel.lock"
IS_TWIN = "It is a twin, whose labels are right only for its own instructions."
IS_MISSING = "It is no longer in the dataset."
WAS_EDITED = "It was edited after the relabel began."


@dataclass(frozen=True)
class RelabelReport:
    """What a relabel, or the undoing of one, did."""

    arguments: str
    """The arguments of the relabel that was made or undone."""
    undone: bool = False
    changed: list[str] = field(default_factory=list)
    """The ids of the episodes that were changed."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason why an episode did not get the labels that were asked for, by its id."""

    def summary(self) -> str:
        """Return the text to show to the user."""
        count = f"{len(self.changed):,} episode(s)"
        if self.undone:
            headline = f"Undid `data relabel {self.arguments}` in {count}."
        elif self.changed:
            headline = f"Changed {count}. The same command with only --undo reverses this."
        else:
            headline = "No episode was changed."
        others = {name: reason for name, reason in self.skipped.items() if reason != IS_TWIN}
        lines = [headline, *(f"Skipped {name}. {reason}" for name, reason in others.items())]
        if twins := len(self.skipped) - len(others):
            lines.append(f"Skipped {twins:,} twin(s), whose labels need their own instructions.")
        return "\n".join(lines)


def relabel_episodes(folder: Path, request: RelabelRequest) -> RelabelReport:
    """Make the requested changes, or complete them if the same request was interrupted.

    If a name in the request is wrong, nothing changes.
    """
    request = request.checked()
    report = RelabelReport(str(request))
    with _lock_dataset(folder):
        if has_unfinished_relabel(folder):
            record = _read_unfinished(folder, request)
        else:
            record = _plan(folder, request, report)
            if not record.changes:
                return report
            record.write_unfinished(folder)
        _edit_each(folder, record, report, lambda episode: _make_change(episode, record))
        finished = record_path(folder, last_record_number(folder) + 1)
        move_durably(folder / UNFINISHED_RECORD, finished)
    return report


def undo_relabel(folder: Path) -> RelabelReport:
    """Undo the dataset's latest relabel, whether it finished or not. Other edits are kept."""
    unfinished = folder / UNFINISHED_RECORD
    with _lock_dataset(folder):
        path = (
            unfinished if unfinished.exists() else record_path(folder, last_record_number(folder))
        )
        if not path.exists():
            raise ShowHarnessError(f"{folder} has no relabel to undo.")
        record = RelabelRecord.read(path)
        move_durably(path, unfinished)
        report = RelabelReport(str(record.request), undone=True)
        _edit_each(folder, record, report, lambda episode: _reverse_change(episode, record))
        unfinished.unlink()
    return report


def _plan(folder: Path, request: RelabelRequest, report: RelabelReport) -> RelabelRecord:
    """Return the record of what the request would change, and add the twins to the report."""
    changes = {}
    for episode in request.select(folder):
        if episode.is_twin and request.task is not None:
            report.skipped[episode.id] = IS_TWIN
            continue
        table = _read_without_pictures(episode)
        before = EpisodeLabels.of(table)
        after = EpisodeLabels.of(request.apply(table, episode.is_twin))
        if before != after:
            changes[episode.id] = LabelChange(before, after)
    return RelabelRecord(request=request, changes=changes)


def _read_unfinished(folder: Path, request: RelabelRequest) -> RelabelRecord:
    record = RelabelRecord.read(folder / UNFINISHED_RECORD)
    if record.request != request:
        raise ShowHarnessError(
            f"An earlier relabel was interrupted. Complete it with `showharness data relabel "
            f"{folder} {record.request}`, or reverse it with --undo."
        )
    return record


def _edit_each(
    folder: Path, record: RelabelRecord, report: RelabelReport, edit: Callable[[Episode], bool]
) -> None:
    """Call `edit` for each episode of a record. It returns False if it had to skip the episode."""
    files = set(episode_file_names(folder))
    for episode_id in track_progress(list(record.changes), "Relabelling"):
        name = f"{episode_id}.parquet"
        if name not in files:
            report.skipped[episode_id] = IS_MISSING
        elif edit(Episode.open(folder / EPISODES_FOLDER / name)):
            report.changed.append(episode_id)
        else:
            report.skipped[episode_id] = WAS_EDITED


def _make_change(episode: Episode, record: RelabelRecord) -> bool:
    change = record.changes[episode.id]
    present = EpisodeLabels.of(_read_without_pictures(episode))
    if present == change.before:
        record.request.apply(read_for_edit(episode), episode.is_twin).write(episode.path)
    return present in (change.before, change.after)


def _reverse_change(episode: Episode, record: RelabelRecord) -> bool:
    present = EpisodeLabels.of(_read_without_pictures(episode))
    earlier = record.changes[episode.id].reverse(present)
    if earlier and earlier != present:
        earlier.restore(read_for_edit(episode)).write(episode.path)
    return earlier is not None


def _read_without_pictures(episode: Episode) -> EpisodeTable:
    rows = episode.table()
    return EpisodeTable(episode.header, rows.schema, rows, [{}] * len(rows))


@contextmanager
def _lock_dataset(folder: Path) -> Iterator[None]:
    """Keep other relabels out of a local dataset until the block ends."""
    require_local_dataset(folder)
    require_writable(folder / JOURNAL_FOLDER)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise ShowHarnessError(
            f"Another `data relabel` is at work in {folder}. Let it end."
        ) from None
    try:
        with lock:
            yield
    finally:
        (folder / LOCK_FILE).unlink(missing_ok=True)
