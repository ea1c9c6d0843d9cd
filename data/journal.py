"""Writes episodes so that no crash loses a step.

Each step is appended to a journal, which is an Arrow IPC stream, and synced to disk. Saving turns
the journal into a Parquet file. A journal's lock is held for as long as its recorder lives.
"""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from showharness.data.checksums import open_checked, verify_pictures
from showharness.data.episodes import BIN, EPISODES, JOURNALS, require_own_folder
from showharness.data.schema import (
    Header,
    Outcome,
    Step,
    arrow_schema,
    from_rows,
    header_of,
    to_row,
    with_header,
)
from showharness.data.store import (
    UNREADABLE,
    episode_id,
    journals,
    prepare_dataset,
    write_episode,
)
from showharness.errors import ShowHarnessError
from showharness.files import sync_folder
from showharness.progress import say


class StorageError(ShowHarnessError):
    """The disk took no more, so recording must stop."""


class EpisodeWriter:
    """Records one episode into a dataset, which it creates if need be."""

    def __init__(self, folder: Path, header: Header) -> None:
        prepare_dataset(folder, header.setup)
        self.id = episode_id(time.time(), secrets.token_hex(6))
        self._folder = folder
        self._journal = folder / JOURNALS / f"{self.id}.arrows"
        self._schema = arrow_schema(header)
        self._lock = _lock(self._journal)
        self._starts: list[int] = []
        """Where each step begins in the journal."""

    def add(self, step: Step) -> None:
        row = to_row(self.id, len(self._starts), step)
        self._append(pa.RecordBatch.from_pylist([row], self._schema))

    def undo(self) -> None:
        with self._storing(), self._journal.open("r+b") as file:
            file.truncate(self._starts.pop())
            os.fsync(file.fileno())

    def finish(self, outcome: Outcome) -> None:
        self._close(EPISODES, outcome)

    def discard(self) -> None:
        self._close(BIN, Outcome(success=False, end_reason="abandoned"))

    def resume(self) -> None:
        """Take the discarded episode out of the bin, to go on with it."""
        binned = self._folder / BIN / f"{self.id}.parquet"
        if not binned.exists():
            raise ShowHarnessError("The discarded episode is no longer in the bin.")
        with self._storing():
            with open_checked(binned, whole=True) as file:
                for step in file.iter_batches(1):
                    self._append(step.cast(self._schema))
            binned.unlink()

    def _append(self, step: pa.RecordBatch) -> None:
        with self._storing():
            if not self._lock.is_locked:
                self._lock.acquire()
                self._journal.write_bytes(self._schema.serialize())
                sync_folder(self._journal.parent)
            start = self._journal.stat().st_size
            try:
                with self._journal.open("ab") as file:
                    file.write(step.serialize())
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                os.truncate(self._journal, start)
                raise
        self._starts.append(start)

    def _close(self, place: str, outcome: Outcome) -> None:
        if self._lock.is_locked:
            with self._storing():
                if self._starts:
                    _publish(self._journal, len(self._starts), place, outcome)
                _remove(self._journal, self._lock)
            self._starts.clear()

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Recording stopped, as {self._folder} cannot be written: "
                f"{error.strerror or error}. The episodes saved so far are whole, and so are the "
                f"{len(self._starts)} step(s) of this one. Free some space, then run "
                "`showharness data recover` on the folder."
            ) from error


def unfinished(folder: Path) -> list[Path]:
    """The journals whose recorders are gone."""
    orphans = []
    for journal in journals(folder):
        with suppress(Timeout), _lock(journal):
            orphans += [journal] if journal.exists() else []
    return orphans


def recover(folder: Path) -> int:
    """Save what crashed recorders left, as failed episodes, and return how many there were."""
    require_own_folder(folder)
    saved = 0
    for journal in journals(folder):
        with suppress(Timeout, FileNotFoundError), (lock := _lock(journal)):
            steps, torn = _whole_steps(journal)
            name = f"{journal.stem}.parquet"
            if steps and not any((folder / place / name).exists() for place in (EPISODES, BIN)):
                _publish(journal, steps, EPISODES, Outcome(success=False, end_reason="crashed"))
                saved += 1
            if torn:
                rest = journal.replace(journal.with_suffix(".damaged"))
                say(f"A journal is unreadable after {steps} step(s). It is kept as {rest}.")
            _remove(journal, lock)
    return saved


def _whole_steps(journal: Path) -> tuple[int, bool]:
    """How many steps can be read, and whether something else follows them."""
    steps = 0
    with journal.open("rb") as file:
        with suppress(*UNREADABLE):
            for step in pa.ipc.open_stream(file):
                step.validate(full=True)
                from_rows(step.to_pylist())  # a power cut can leave zeros in an entry's body
                verify_pictures(step)
                steps += 1
            return steps, bool(file.read(1))
        return steps, journal.stat().st_size > 0


def _publish(journal: Path, steps: int, place: str, outcome: Outcome) -> None:
    with pa.OSFile(str(journal)) as file, pa.ipc.open_stream(file) as stream:
        header = header_of(stream.schema).model_copy(update={"outcome": outcome})
        target = journal.parents[1] / place / f"{journal.stem}.parquet"
        write_episode(target, with_header(stream.schema, header), islice(stream, steps))


def _lock(journal: Path) -> FileLock:
    return FileLock(journal.with_suffix(".lock"), blocking=False)


def _remove(journal: Path, lock: FileLock) -> None:
    for file in (*journal.parent.glob(f"*{journal.stem}.*.partial"), journal):
        file.unlink(missing_ok=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
