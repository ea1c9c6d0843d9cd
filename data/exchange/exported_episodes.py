"""The form in which an export keeps a whole episode, so that `data import` can restore it.

Neither Alpaca nor LeRobot has a place for all that an episode holds. So both exports also write a
JSON Lines file, with one line for each episode.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from showharness.data.exchange.rollouts import EpisodeDraft
from showharness.data.exchange.source_files import resolve_picture
from showharness.data.pictures import PictureFiles
from showharness.data.schema import EpisodeHeader, Step, from_rows, picture_files
from showharness.errors import ShowHarnessError
from showharness.units import Unit, is_legal

PICTURES_FOLDER = "pictures"


class ExportedEpisode(BaseModel):
    """An episode's header and rows, with paths in place of pictures."""

    version: Literal[1] = 1
    id: str = Field(pattern=r"^\w[\w -]*$")
    """The id becomes a file name on import, so it must not contain a dot or a slash."""
    header: EpisodeHeader
    rows: list[dict[str, Any]] = Field(min_length=1)

    def json_line(self) -> str:
        """Return the episode as a line of JSON. Unlike pydantic's own JSON, it keeps a NaN."""
        return json.dumps(self.model_dump()) + "\n"

    def picture_paths(self, folder: Path, row: Mapping[str, Any]) -> dict[str, Path]:
        """Return the full path of each camera's picture in a row that was read from `folder`."""
        # Loading the JSON put the row's keys in lower case, but a camera's name may have capital
        # letters.
        return {
            camera: resolve_picture(folder, row[f"image_{camera.lower()}"])
            for camera in self.header.setup.cameras
        }

    def restore(
        self, rows: Sequence[Mapping[str, Any]], pictures: Sequence[PictureFiles]
    ) -> EpisodeDraft:
        """Rebuild the episode. `rows` are its rows with the edits that were made in the export."""
        for action in (row["action"] for row in rows):
            if not is_legal(tuple(map(Unit, action)), self.header.setup.arms):
                raise ShowHarnessError(f"{' '.join(action)!r} is not an action. Fix that record.")
        return EpisodeDraft(self.id, self.header, from_rows(rows, pictures))


def write_pictures(episode_id: str, number: int, step: Step, out: Path) -> dict[str, str]:
    """Write a step's pictures to files, and return its row's picture columns.

    Each column holds the path of a file, relative to `out`.
    """
    columns = {}
    for camera, content in picture_files(step).items():
        name = f"{PICTURES_FOLDER}/{episode_id}/{camera}/{number:04}.png"
        path = out / name
        if not path.resolve().is_relative_to(out.resolve()):
            raise ShowHarnessError(f"The camera's name {camera!r} cannot be a folder's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        columns[f"image_{camera}"] = name
    return columns
