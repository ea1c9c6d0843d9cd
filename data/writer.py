"""Writes episodes so that no crash loses a step.

Each step is appended to a journal and synced to disk. Saving turns the journal into a Parquet file
that is renamed into place. A journal's lock is held for as long as its recorder lives.
"""

import os
import secrets
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from showharness.data.episodes import EPISODES, JOURNALS, Episode, episode_files, require_folder
from showharness.data.schema import (
    METADATA_KEY,
    Header,
    Outcome,
    Step,
    arrow_schema,
    to_row,
    with_header,
)
from showharness.errors import ShowHarnessError
from showharness.progress import say
from showharness.types import Setup

CARD = f"""\
---
task_categories: [robotics]
tags: [showharness]
configs:
- config_name: default
  data_files:
  - split: train
    path: {EPISODES}/*.parquet
---
# Robot demonstrations in semantic units

Recorded with showharness. Each file is an episode and each row a step: the pictures and arm state
before the step, and in `action` the unit to take, one per arm. `source` says who gave that label;
`expert` is a script.

```python
from datasets import load_dataset

steps = load_dataset("path/to/this/folder", split="train")
```
"""


def prepare_dataset(folder: Path, setup: Setup) -> None:
    """Create a dataset, or check that episodes of this set-up may be added to it."""
    if files := episode_files(folder):
        if (existing := Episode.open(files[0]).header.setup) != setup:
            raise ShowHarnessError(
                f"The dataset {folder} has {existing}, but the rig has {setup}. "
                "Choose another folder for --out."
            )
    elif folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / JOURNALS).is_dir()):
        raise ShowHarnessError(
            f"{folder} is in use and is not a dataset. Choose a new or empty folder for --out."
        )
    for name in (JOURNALS, EPISODES):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if not (folder / "README.md").exists():
        (folder / "README.md").write_text(CARD, encoding="utf-8")


class EpisodeWriter:
    """Records one episode into a folder that `prepare_dataset` has accepted."""

    def __init__(self, folder: Path, header: Header) -> None:
        self.id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(6)}"
        self._journal = folder / JOURNALS / f"{self.id}.arrows"
        self._schema = arrow_schema(header)
        self._lock = _lock(self._journal)

    def add(self, step: Step) -> None:
        """Append a step to the journal, which is an Arrow IPC stream."""
        entry = pa.RecordBatch.from_pylist([to_row(self.id, step)], self._schema).serialize()
        if not self._lock.is_locked:
            self._lock.acquire()
            self._journal.write_bytes(self._schema.serialize())
        with self._journal.open("ab") as file:
            file.write(entry)
            file.flush()
            os.fsync(file.fileno())

    def finish(self, outcome: Outcome) -> None:
        if self._lock.is_locked:
            _publish(self._journal, outcome)
            _remove(self._journal, self._lock)

    def discard(self) -> None:
        if self._lock.is_locked:
            _remove(self._journal, self._lock)


def unfinished(folder: Path) -> list[Path]:
    """The journals whose recorders are gone."""
    journals = []
    for journal in sorted((folder / JOURNALS).glob("*.arrows")):
        with suppress(Timeout), _lock(journal):
            journals.append(journal)
    return journals


def recover(folder: Path) -> int:
    """Save what crashed recorders left, as failed episodes, and return how many there were."""
    require_folder(folder)
    saved = 0
    for journal in unfinished(folder):
        with suppress(Timeout, FileNotFoundError), (lock := _lock(journal)):
            saved += _publish(journal, outcome=None)
            _remove(journal, lock)
    return saved


def _publish(journal: Path, outcome: Outcome | None) -> bool:
    """Turn a journal's whole steps into an episode, if it has any and is not one already."""
    target = journal.parents[1] / EPISODES / f"{journal.stem}.parquet"
    steps, content = [], journal.read_bytes()
    try:
        for step in pa.ipc.open_stream(content):
            steps.append(step)
    except (pa.ArrowException, OSError):  # most likely a last entry that a crash tore
        rest = journal.with_suffix(".damaged")
        shutil.copyfile(journal, rest)
        say(f"The journal is unreadable after {len(steps)} step(s). A copy is kept in {rest}.")
    if not steps or target.exists():
        return False
    table = pa.Table.from_batches(steps)
    if outcome:
        header = Header.model_validate_json(table.schema.metadata[METADATA_KEY])
        table = table.cast(
            with_header(table.schema, header.model_copy(update={"outcome": outcome}))
        )
    partial = journal.with_suffix(".partial")
    with partial.open("wb") as file:
        pq.write_table(table, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(target)
    return True


def _lock(journal: Path) -> FileLock:
    return FileLock(journal.with_suffix(".lock"), blocking=False)


def _remove(journal: Path, lock: FileLock) -> None:
    journal.unlink()
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
