"""Records episodes so that a crash loses no step.

Each step is appended to a journal, which is an Arrow IPC stream, and synced to disk. Saving turns
the journal into a Parquet file. The recorder holds a lock on its journal, so an unlocked journal
was left by a crash.
"""

import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from showharness.data.checksums import open_checked
from showharness.data.episodes import (
    BIN_FOLDER,
    EPISODES_FOLDER,
    JOURNAL_FOLDER,
    require_local_dataset,
)
from showharness.data.pictures import as_png_files, picture_columns, verify_pictures
from showharness.data.schema import (
    EpisodeHeader,
    EpisodeOutcome,
    PolicyOrigin,
    Step,
    arrow_schema,
    from_rows,
    read_header,
    to_row,
    with_header,
)
from showharness.data.store import (
    READ_ERRORS,
    list_journals,
    make_episode_id,
    prepare_dataset,
    write_episode,
)
from showharness.errors import ShowHarnessError, describe_os_error
from showharness.files import atomic_write, sync, sync_folder
from showharness.folders import is_locked
from showharness.progress import print_status


class StorageError(ShowHarnessError):
    """The dataset cannot be written, for example because the disk is full. Recording must stop."""


class EpisodeWriter:
    """Records one episode into a dataset, and creates the dataset if needed."""

    def __init__(self, folder: Path, header: EpisodeHeader) -> None:
        prepare_dataset(folder, header.setup)
        self.id = make_episode_id(time.time(), secrets.token_hex(6))
        self._folder = folder
        self._journal = folder / JOURNAL_FOLDER / f"{self.id}.arrows"
        self._schema = arrow_schema(header)
        self._lock = _journal_lock(self._journal)
        self._step_offsets: list[int] = []
        """The byte offset at which each step begins in the journal."""
        self._saved: tuple[Path, tuple[int, int]] | None = None
        """The file that the episode was saved as, and its `_identity` at that time."""
        self.simulator_success: bool | None = None
        """The simulator's verdict, to be stored beside the outcome that an operator gives."""

    def add(self, step: Step) -> None:
        """Append a step. The step is on the disk when this method returns."""
        row = to_row(self.id, len(self._step_offsets), step)
        row |= picture_columns(as_png_files(step.observation.images))
        self._append(pa.RecordBatch.from_pylist([row], self._schema))

    def set_policy(self, policy: PolicyOrigin) -> None:
        """Name the policy that drives. After a crash, it is known only if it drove from step 1."""
        header = read_header(self._schema).model_copy(update={"policy": policy})
        self._schema = with_header(self._schema, header)

    def undo(self) -> None:
        """Remove the last step."""
        with self._explain_write_errors(), self._journal.open("r+b") as file:
            file.truncate(self._step_offsets.pop())
            sync(file.fileno())

    def relabel(self, task: str) -> None:
        """Replace the instruction in every step so far. A crash leaves all of them old or new."""
        if not self._step_offsets:
            return
        column = self._schema.get_field_index("task")
        offsets = []
        with (
            self._explain_write_errors(),
            atomic_write(self._journal) as new,
            pa.OSFile(str(self._journal)) as old,
        ):
            new.write(self._schema.serialize())
            for step in pa.ipc.open_stream(old):
                offsets.append(new.tell())
                new.write(step.set_column(column, "task", pa.array([task])).serialize())
        self._step_offsets = offsets

    def finish(self, outcome: EpisodeOutcome) -> None:
        """Save the episode to the dataset. An episode without steps is not saved."""
        self._close(EPISODES_FOLDER, outcome)

    def discard(self) -> None:
        """Save the episode to the bin, which is the folder of deleted episodes."""
        self._close(BIN_FOLDER, EpisodeOutcome(success=False, end_reason="abandoned"))

    def resume(self) -> None:
        """Take the episode out of the dataset or the bin again, to continue recording it."""
        assert self._saved
        path, identity = self._saved
        if not path.exists() or _identity(path) != identity:
            raise ShowHarnessError("The episode was moved or edited, so it cannot be continued.")
        self.simulator_success = None
        with self._explain_write_errors():
            with open_checked(path, whole=True) as file:
                for group in range(file.num_row_groups):
                    for step in file.iter_batches(1, [group]):
                        self._append(step.cast(self._schema))
            path.unlink()
            sync_folder(path.parent)  # if the file came back, recovery would drop the journal

    def _append(self, step: pa.RecordBatch) -> None:
        with self._explain_write_errors():
            if not self._lock.is_locked:  # the first step creates the journal
                self._lock.acquire()
                self._journal.write_bytes(self._schema.serialize())
                sync_folder(self._journal.parent)
            start = self._journal.stat().st_size
            try:
                with self._journal.open("ab") as file:
                    file.write(step.serialize())
                    file.flush()
                    sync(file.fileno())
            except OSError:
                os.truncate(self._journal, start)  # remove the partly written step
                raise
        self._step_offsets.append(start)

    def _close(self, subfolder: str, outcome: EpisodeOutcome) -> None:
        if self._lock.is_locked:
            with self._explain_write_errors():
                if self._step_offsets:
                    steps = len(self._step_offsets)
                    changes = {
                        "outcome": outcome,
                        "simulator_success": self.simulator_success,
                        "policy": read_header(self._schema).policy,
                    }
                    path = _save_as_episode(self._journal, steps, subfolder, changes)
                    self._saved = path, _identity(path)
                _remove_journal(self._journal, self._lock)
            self._step_offsets.clear()

    @contextmanager
    def _explain_write_errors(self) -> Iterator[None]:
        """Turn an `OSError` into a `StorageError` that says what to do."""
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Recording stopped, because {self._folder} cannot be written. "
                f"{describe_os_error(error)} The episodes saved so far are safe, and so are the "
                f"{len(self._step_offsets)} step(s) of this episode. When the folder can be "
                "written, run `showharness data recover` on it."
            ) from error


def unfinished_journals(folder: Path) -> list[Path]:
    """Return the journals that crashed recorders left behind."""
    # Look at the journal last, because its recorder may have saved it since it was listed.
    return [
        journal
        for journal in list_journals(folder)
        if not is_locked(journal.with_suffix(".lock")) and journal.exists()
    ]


def recover_episodes(folder: Path) -> int:
    """Save the journals of crashed recorders as failed episodes, and return how many."""
    require_local_dataset(folder)
    saved = 0
    for journal in list_journals(folder):
        lock = _journal_lock(journal)
        # A running recorder either still holds the lock, or has just saved and removed its journal.
        with suppress(Timeout, FileNotFoundError), lock:
            step_count, is_damaged = _count_readable_steps(journal)
            name = f"{journal.stem}.parquet"
            # A crash can also come between saving the episode and removing its journal.
            is_saved = (folder / EPISODES_FOLDER / name).exists() or (
                folder / BIN_FOLDER / name
            ).exists()
            if step_count and not is_saved:
                outcome = EpisodeOutcome(success=False, end_reason="crashed")
                _save_as_episode(journal, step_count, EPISODES_FOLDER, {"outcome": outcome})
                saved += 1
            if is_damaged:
                damaged_file = journal.replace(journal.with_suffix(".damaged"))
                print_status(
                    f"A journal is unreadable after {step_count} step(s). "
                    f"It is kept as {damaged_file}."
                )
            _remove_journal(journal, lock)
    return saved


def _count_readable_steps(journal: Path) -> tuple[int, bool]:
    """Return the number of readable steps, and whether unreadable data follows them."""
    step_count = 0
    with journal.open("rb") as file:
        with suppress(*READ_ERRORS):
            for step in pa.ipc.open_stream(file):
                step.validate(full=True)
                from_rows(step.to_pylist(), [{}])  # a power cut can leave zeros in a step's data
                verify_pictures(step)
                step_count += 1
            return step_count, bool(file.read(1))
        return step_count, journal.stat().st_size > 0


def _save_as_episode(
    journal: Path, step_count: int, subfolder: str, header_changes: Mapping[str, object]
) -> Path:
    """Write the first `step_count` steps of a journal as an episode file in the subfolder."""
    with pa.OSFile(str(journal)) as file, pa.ipc.open_stream(file) as stream:
        header = read_header(stream.schema).model_copy(update=header_changes)
        target = journal.parents[1] / subfolder / f"{journal.stem}.parquet"
        write_episode(target, with_header(stream.schema, header), islice(stream, step_count))
    return target


def _identity(path: Path) -> tuple[int, int]:
    """Return a file's size and time, which change when the file is edited."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _journal_lock(journal: Path) -> FileLock:
    return FileLock(journal.with_suffix(".lock"), blocking=False)


def _remove_journal(journal: Path, lock: FileLock) -> None:
    """Remove a journal, its lock, and any episode file that a crash left half written."""
    for file in (*journal.parent.glob(f"*{journal.stem}.*.partial"), journal):
        file.unlink(missing_ok=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
