"""The dataset that the original's authors released: Alpaca records that point into rollouts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from showharness.data.exchange.alpaca import Record, records_by_rollout
from showharness.data.exchange.directions import ROBOTS
from showharness.data.exchange.files import Draft, Found, child, inside, read_lines
from showharness.data.exchange.original import ACTIONS, ArmRow, Metadata, Row, draft, read_rows
from showharness.data.schema import Outcome
from showharness.errors import ShowHarnessError
from showharness.units import Unit


def released_rollouts(folder: Path) -> Iterator[Found]:
    if not (index := child(folder, "episodes.jsonl")).exists():
        raise ShowHarnessError(
            "Its tasks and directions are unknown, as rollouts.json has neither the original's "
            "episodes.jsonl nor our showharness.jsonl beside it. Copy the whole folder."
        )
    episodes = {_number(str(line["episode"])): line for line in read_lines(index)}
    for name, records in records_by_rollout(folder).items():
        line = episodes.get(_number(name), {})
        robot = "sim" if folder.absolute().name.lower() == "sim" else line.get("embodiment") or ""
        yield Found(folder / name, partial(_read, folder, records, line, robot), str(robot))


def _read(folder: Path, unchecked: Sequence[Any], line: dict[str, Any], robot: str) -> Draft:
    """Labels come from the records, and the arm's state from the rollout's own rows."""
    records = [Record.model_validate(record) for record in unchecked]
    rollout = inside(folder, records[0].images[0]).parents[1]
    about = Metadata(task=line.get("task"), robot=robot)
    if not about.task:
        raise ShowHarnessError("episodes.jsonl gives it no task. Add its line there.")
    recorded = read_rows(rollout) if child(rollout, ACTIONS).exists() else []
    by_picture = {row.pictures["scene"]: row for row in recorded}
    rows = []
    for record in sorted(records, key=lambda r: (r.action == [Unit.DONE], _number(r.images[0]))):
        scene, wrist = (inside(folder, image) for image in record.images)
        row = by_picture.get(scene, Row((ArmRow(token=""),), {}, 0))
        arm = row.arms[0].model_copy(update={"token": record.output.strip().lower()})
        rows.append(Row((arm,), {"scene": scene, "wrist": wrist}, row.time))
    directions = replace(ROBOTS.get(about.robot, ROBOTS["sim"]), forward=Unit.MV_BACK)
    return draft(rows, about, directions, Outcome(success=True, end_reason="imported"))


def _number(name: str) -> int:
    """The last number in a name: `rollout_007` and `7` are one episode."""
    return int(["-1", *re.findall(r"\d+", name)][-1])
