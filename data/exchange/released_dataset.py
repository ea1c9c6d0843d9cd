"""Reads the dataset that the authors of the original Show-Harness released.

Its labels are Alpaca records (prompt and answer pairs for LLaMA-Factory), which name pictures in
rollout folders. A rollout is one recorded episode. The file `episodes.jsonl` gives each rollout's
task and robot.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from showharness.data.exchange.alpaca import AlpacaRecord, records_by_rollout
from showharness.data.exchange.directions import ROBOT_DIRECTIONS
from showharness.data.exchange.original_format import (
    ACTIONS_FILE,
    ArmRow,
    RolloutMetadata,
    RolloutRow,
    read_rows,
)
from showharness.data.exchange.original_rollouts import convert_rollout
from showharness.data.exchange.rollouts import EpisodeDraft, SourceRollout
from showharness.data.exchange.source_files import find_entry, load_json_lines, resolve_picture
from showharness.data.schema import EpisodeOutcome
from showharness.errors import ShowHarnessError
from showharness.units import Unit


def find_released_rollouts(folder: Path) -> Iterator[SourceRollout]:
    """Yield each rollout in the released dataset's folder `real` or `sim`."""
    index_file = find_entry(folder, "episodes.jsonl")
    if not index_file.exists():
        raise ShowHarnessError(
            "Its tasks and directions are unknown, because rollouts.json has neither the "
            "original's episodes.jsonl nor our showharness.jsonl beside it. Copy the whole folder."
        )
    entries = dict(
        load_json_lines(index_file, lambda line: (_last_number(str(line["episode"])), line))
    )
    is_simulated = folder.absolute().name.lower() == "sim"
    for name, records in records_by_rollout(folder).items():
        entry = entries.get(_last_number(name), {})
        robot = "sim" if is_simulated else (entry.get("embodiment") or "")
        read = partial(_read_rollout, folder, records, entry.get("task"), robot)
        yield SourceRollout(folder / name, read, str(robot))


def _read_rollout(
    folder: Path, raw_records: Sequence[Any], task: str | None, robot: str
) -> EpisodeDraft:
    """Take the labels from the records, and the arm's states from the rollout's own rows."""
    records = [AlpacaRecord.model_validate(record) for record in raw_records]
    rollout_folder = resolve_picture(folder, records[0].images[0]).parents[1]
    metadata = RolloutMetadata(task=task, robot=robot)
    if not metadata.task:
        raise ShowHarnessError("episodes.jsonl gives it no task. Add its line there.")

    has_rows = find_entry(rollout_folder, ACTIONS_FILE).exists()
    recorded_rows = read_rows(rollout_folder) if has_rows else []
    row_by_picture = {row.pictures["scene"]: row for row in recorded_rows}
    empty_row = RolloutRow(arms=(ArmRow(token=""),), pictures={}, time=0)
    rows = []
    for record in sorted(records, key=_step_order):
        scene, wrist = (resolve_picture(folder, image) for image in record.images)
        row = row_by_picture.get(scene, empty_row)
        arm = row.arms[0].model_copy(update={"token": record.output.strip().lower()})
        rows.append(RolloutRow((arm,), {"scene": scene, "wrist": wrist}, row.time))

    # In the records, `MV_FWD` means our `MV_BACK` on every robot.
    directions = replace(
        ROBOT_DIRECTIONS.get(metadata.robot, ROBOT_DIRECTIONS["sim"]), forward=Unit.MV_BACK
    )
    return convert_rollout(
        rows, metadata, directions, EpisodeOutcome(success=True, end_reason="imported")
    )


def _step_order(record: AlpacaRecord) -> tuple[bool, int]:
    """Sort by the picture's number, with `DONE` last.

    `DONE` needs its own rule, because it repeats the picture of the last action.
    """
    return record.action == [Unit.DONE], _last_number(record.images[0])


def _last_number(name: str) -> int:
    """Return the last number in a name, or -1 if it has none. So `rollout_007` matches `7`."""
    numbers = re.findall(r"\d+", name)
    return int(numbers[-1]) if numbers else -1
