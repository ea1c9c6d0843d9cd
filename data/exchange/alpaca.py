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
from typing import Any, Literal

from pydantic import BaseModel, Field

from showharness.data.episodes import Episode
from showharness.data.exchange.rollouts import EpisodeDraft, SourceRollout
from showharness.data.exchange.source_files import (
    find_entry,
    load_json,
    load_json_lines,
    open_pictures,
    resolve_picture,
)
from showharness.data.schema import EpisodeHeader, Step, from_rows, picture_files
from showharness.errors import ShowHarnessError
from showharness.progress import track_progress
from showharness.types import Setup
from showharness.units import Unit, is_legal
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


class ExportedEpisode(BaseModel):
    """A line of `showharness.jsonl`: an episode's rows, with paths in place of pictures."""

    version: Literal[1] = 1
    id: str = Field(pattern=r"^\w[\w -]*$")
    """The id becomes a file name on import, so it must not contain a dot or a slash."""
    header: EpisodeHeader
    rows: list[dict[str, Any]] = Field(min_length=1)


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
                paths = _write_pictures(step, f"pictures/{episode.id}", row["step"], out)
                row |= {f"image_{camera}": path for camera, path in paths.items()}
                if not episode.skip_reason(step):
                    records.append(_make_record(spec, step, [*paths.values()]).model_dump())
            line = ExportedEpisode(id=episode.id, header=episode.header, rows=rows)
            print(json.dumps(line.model_dump()), file=episodes_file)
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
        yield SourceRollout(folder / "pictures" / name, read)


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
        # Loading the JSON put the row's keys in lower case, but a camera's name may have capital
        # letters.
        paths = {
            camera: resolve_picture(folder, row[f"image_{camera.lower()}"])
            for camera in setup.cameras
        }
        action = label_by_picture.get(paths[setup.cameras[0]], row["action"])
        if not is_legal(tuple(map(Unit, action)), setup.arms):
            raise ShowHarnessError(f"{' '.join(action)!r} is not an action. Fix that record.")
        pictures.append(open_pictures(paths))
        rows.append(row | {"action": action})
    return EpisodeDraft(episode.id, episode.header, from_rows(rows, pictures))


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


def _write_pictures(step: Step, folder: str, number: int, out: Path) -> dict[str, str]:
    """Write a step's pictures to files, and return each camera's path, relative to `out`."""
    paths = {}
    for camera, content in picture_files(step).items():
        paths[camera] = f"{folder}/{camera}/{number:04}.png"
        path = out / paths[camera]
        if not path.resolve().is_relative_to(out.resolve()):
            raise ShowHarnessError(f"The camera's name {camera!r} cannot be a folder's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return paths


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
