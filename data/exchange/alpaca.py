"""Alpaca records for LLaMA-Factory, with a file of ours beside them for the way back."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import BaseModel, Field

from showharness.data.episodes import Episode
from showharness.data.exchange.files import (
    Draft,
    Found,
    child,
    inside,
    read_json,
    read_lines,
    read_picture,
)
from showharness.data.schema import Header, Step, from_rows
from showharness.errors import ShowHarnessError
from showharness.progress import track
from showharness.types import Setup
from showharness.units import Unit, is_legal
from showharness.vlm.prompt import PromptSpec, fill, request_text

RECORDS, OURS = "rollouts.json", "showharness.jsonl"
COLUMNS = {"prompt": "instruction", "query": "input", "response": "output", "images": "images"}
HISTORY = 5


class Record(BaseModel):
    instruction: str = ""
    input: str | None = ""
    output: str
    images: list[str] = Field(min_length=1)

    @property
    def action(self) -> list[str]:
        return self.output.upper().split()


class Exported(BaseModel):
    """A line of `showharness.jsonl`: an episode's rows, with paths in place of pictures."""

    version: Literal[1] = 1
    id: str = Field(pattern=r"^\w[\w -]*$")
    header: Header
    rows: list[dict[str, Any]] = Field(min_length=1)


def export_alpaca(episodes: Sequence[Episode], out: Path) -> int:
    """Write a record for each step that the trainer would learn from, and return how many."""
    spec, records = _spec(episodes[0].header.setup), []
    learnt = (e for e in episodes if not all(map(e.why_skipped, e.steps(pictures=False))))
    if not all(episode.header.has_table_heights for episode in learnt):
        spec = spec.without_height()
    with (out / OURS).open("w", encoding="utf-8") as ours:
        for episode in track(episodes, "Exporting"):
            rows = episode.table().to_pylist()
            for row, step in zip(rows, from_rows(rows), strict=True):
                images = [_extract(row, camera, episode.id, out) for camera in spec.cameras]
                if not episode.why_skipped(step):
                    records.append(_record(spec, step, images).model_dump())
            line = Exported(id=episode.id, header=episode.header, rows=rows)
            print(json.dumps(line.model_dump()), file=ours)
    index = {"showharness": {"file_name": RECORDS, "columns": COLUMNS}}
    for name, content in ((RECORDS, records), ("dataset_info.json", index)):
        (out / name).write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding="utf-8")
    return len(records)


def records_by_rollout(folder: Path) -> dict[str, list[Any]]:
    """By the folder above the first picture's. They are unchecked, so a bad one costs only that."""
    rollouts = defaultdict(list)
    for number, record in enumerate(read_json(child(folder, RECORDS)), 1):
        try:
            rollouts[PureWindowsPath(record["images"][0].strip()).parts[-3].lower()].append(record)
        except (LookupError, TypeError, AttributeError) as error:
            raise ShowHarnessError(
                f"Record {number} of {RECORDS} names no picture in a rollout. Mend or remove it."
            ) from error
    return dict(rollouts)


def exported_episodes(folder: Path) -> Iterator[Found]:
    records = records_by_rollout(folder)
    for line in read_lines(child(folder, OURS)):
        name = str(line["id"])
        read = partial(_read, folder, line, records.get(name.lower(), []))
        yield Found(folder / "pictures" / name, read)


def _read(folder: Path, line: Any, records: Sequence[Any]) -> Draft:
    """A label that was edited in the records wins over the one that was exported."""
    episode = Exported.model_validate(line)
    labels = {inside(folder, r.images[0]): r.action for r in map(Record.model_validate, records)}
    setup, rows = episode.header.setup, []
    for row in episode.rows:
        paths = {f"image_{c}": inside(folder, row[f"image_{c}".lower()]) for c in setup.cameras}
        action = labels.get(next(iter(paths.values())), row["action"])
        if not is_legal(tuple(map(Unit, action)), setup.arms):
            raise ShowHarnessError(f"{' '.join(action)!r} is not an action. Mend that record.")
        pictures = {column: {"bytes": read_picture(path)} for column, path in paths.items()}
        rows.append(row | pictures | {"action": action})
    return Draft(episode.id, episode.header, from_rows(rows))


def _spec(setup: Setup) -> PromptSpec:
    return PromptSpec(
        template=request_text(setup.arms, HISTORY, conventions=True),
        picture="<image>",
        answer_lead="",
        answer_end="",
        cameras=setup.cameras,
        picture_size=256,
        history=HISTORY,
    )


def _extract(row: dict[str, Any], camera: str, episode: str, out: Path) -> str:
    """Move a row's picture into a file, and leave its path in the row."""
    name = f"pictures/{episode}/{camera}/{row['step']:04}.png"
    (path := inside(out, name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(row[f"image_{camera}"]["bytes"])
    row[f"image_{camera}"] = name
    return name


def _record(spec: PromptSpec, step: Step, images: list[str]) -> Record:
    """Alpaca has no escapes, so a word joiner keeps a task's `<image>` from being markup."""
    seen = step.observation
    task, subtask = (text.replace("<", "<\u2060") for text in (seen.task, seen.subtask))
    fields = spec.fields(replace(seen, task=task, subtask=subtask))
    instruction = fill(spec.template, pictures=spec.picture * len(images), **fields)
    return Record(instruction=instruction, output=spec.spell(step.action), images=images)
