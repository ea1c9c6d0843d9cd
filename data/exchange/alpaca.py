"""Exports Alpaca records for LLaMA-Factory, and imports such an export again.

The records hold only prompts, answers and the paths of pictures. The rest of each episode goes in
a second file, `showharness.jsonl`, so that the episodes can be rebuilt.

`data/exchange/__init__.py` defines the terms rollout and unit.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, Field

from showharness.data.episodes import Episode
from showharness.data.exchange.exported_episodes import (
    PICTURES_FOLDER,
    ExportedEpisode,
    write_pictures,
)
from showharness.data.exchange.rollouts import EpisodeDraft, SourceRollout
from showharness.data.exchange.source_files import (
    find_entry,
    load_json,
    load_json_lines,
    open_pictures,
    resolve_picture,
)
from showharness.data.schema import Step
from showharness.errors import ShowHarnessError
from showharness.progress import track_progress
from showharness.types import Setup
from showharness.vlm.prompt import PromptSpec, fill_template, request_text

RECORDS_FILE = "rollouts.json"
EPISODES_FILE = "showharness.jsonl"
COLUMNS = {"prompt": "instruction", "query": "input", "response": "output", "images": "images"}
"""Tells LLaMA-Factory which field of a record has each role."""
HISTORY_LENGTH = 5
"""The number of past moves in each exported prompt."""


class AlpacaRecord(BaseModel):
    """One training sample: a prompt, its answer, and the paths of its pictures."""

    instruction: str = ""
    input: str | None = ""
    output: str
    images: list[str] = Field(min_length=1)

    @property
    def action(self) -> list[str]:
        """The names of the units in the answer, one per arm."""
        return self.output.upper().split()


def export_alpaca(episodes: Sequence[Episode], out: Path) -> int:
    """Write a record for each step that the trainer would learn from, and return how many."""
    spec = _default_prompt_spec(episodes[0].header.setup)
    if not all(episode.header.has_table_heights for episode in filter(_has_samples, episodes)):
        spec = spec.without_height()
    records = []
    with (out / EPISODES_FILE).open("w", encoding="utf-8") as episodes_file:
        for episode in track_progress(episodes, "Exporting"):
            rows = episode.table().to_pylist()
            for row, step in zip(rows, episode.steps(), strict=True):
                paths = write_pictures(episode.id, row["step"], step, out)
                row |= paths
                if not episode.skip_reason(step):
                    records.append(_make_record(spec, step, [*paths.values()]).model_dump())
            line = ExportedEpisode(id=episode.id, header=episode.header, rows=rows)
            episodes_file.write(line.json_line())
    dataset_info = {"showharness": {"file_name": RECORDS_FILE, "columns": COLUMNS}}
    for name, content in ((RECORDS_FILE, records), ("dataset_info.json", dataset_info)):
        (out / name).write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding="utf-8")
    return len(records)


def records_by_rollout(folder: Path) -> dict[str, list[Any]]:
    """Read the records, and group them by the name of their rollout's folder, in lower case.

    The records are not validated here, so that a bad record makes only its own rollout fail.
    """
    rollouts = defaultdict(list)
    for number, record in enumerate(load_json(find_entry(folder, RECORDS_FILE)), 1):
        try:
            picture = PureWindowsPath(record["images"][0].strip())  # .../ROLLOUT/CAMERA/FILE
            rollouts[picture.parts[-3].lower()].append(record)
        except (LookupError, TypeError, AttributeError) as error:
            raise ShowHarnessError(
                f"Record {number} of {RECORDS_FILE} names no picture in a rollout. "
                "Fix or remove it."
            ) from error
    return dict(rollouts)


def find_exported_episodes(folder: Path) -> Iterator[SourceRollout]:
    """Yield each episode in a folder that `export_alpaca` wrote."""
    records = records_by_rollout(folder)
    file = find_entry(folder, EPISODES_FILE)
    for name, line in load_json_lines(file, lambda line: (str(line["id"]), line)):
        read = partial(_read_episode, folder, line, records.get(name.lower(), []))
        yield SourceRollout(folder / PICTURES_FOLDER / name, read)


def _read_episode(folder: Path, line: Any, raw_records: Sequence[Any]) -> EpisodeDraft:
    """Rebuild an episode. If the user edited a label in the records, the edited label is used."""
    episode = ExportedEpisode.model_validate(line)
    setup = episode.header.setup
    label_by_picture = {
        resolve_picture(folder, record.images[0]): record.action
        for record in map(AlpacaRecord.model_validate, raw_records)
    }
    rows, pictures = [], []
    for row in episode.rows:
        paths = episode.picture_paths(folder, row)
        action = label_by_picture.get(paths[setup.cameras[0]], row["action"])
        pictures.append(open_pictures(paths))
        rows.append(row | {"action": action})
    return episode.restore(rows, pictures)


def _has_samples(episode: Episode) -> bool:
    return any(not episode.skip_reason(step) for step in episode.steps(pictures=False))


def _default_prompt_spec(setup: Setup) -> PromptSpec:
    return PromptSpec(
        template=request_text(setup.arms, HISTORY_LENGTH, conventions=True),
        picture="<image>",
        answer_lead="",
        answer_end="",
        cameras=setup.cameras,
        picture_size=256,  # pixels
        history=HISTORY_LENGTH,
    )


def _make_record(spec: PromptSpec, step: Step, picture_paths: list[str]) -> AlpacaRecord:
    observation = replace(
        step.observation,
        task=_escape_tags(step.observation.task),
        subtask=_escape_tags(step.observation.subtask),
    )
    fields = spec.fields(observation)
    instruction = fill_template(spec.template, pictures=spec.picture * len(picture_paths), **fields)
    answer = spec.spell(step.action)
    return AlpacaRecord(instruction=instruction, output=answer, images=picture_paths)


def _escape_tags(text: str) -> str:
    """Put an invisible word joiner after each `<`, so that `<image>` in a task stays plain text.

    The Alpaca format has no escape character.
    """
    return text.replace("<", "<\u2060")
