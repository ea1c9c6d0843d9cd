"""The file beside a PEFT adapter that says how to feed it."""

import hashlib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter

from showharness.errors import ShowHarnessError
from showharness.files import read_file
from showharness.hub import local_folder
from showharness.types import Setup
from showharness.vlm.prompt import PromptSpec

MANIFEST, WEIGHTS = "showharness.json", "adapter_model.safetensors"
MERGED = "model.safetensors"
"""An export's weights."""
PEFT_FILES = ("adapter_config.json", WEIGHTS)
ADAPTER_FILES = (MANIFEST, *PEFT_FILES)
REPORT_FILES = ("README.md", "training.png", "confusion.png", "history.csv")


class Depth(BaseModel):
    """How many of the base model's first layers are kept. 0 keeps all."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    vision: int = Field(default=0, ge=0)
    language: int = Field(default=0, ge=0)


WHOLE = Depth()


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    base_model: str
    base_revision: str | None = None
    """Its commit on the Hub, which is the one that is loaded."""
    depth: Depth = Field(default=WHOLE, exclude_if=lambda depth: depth == WHOLE)
    parent: str | None = None
    """The SHA-256 of the adapter's weights that it was continued or imported from."""
    merged: bool = False
    """The folder is an export: a whole model, not an adapter."""
    arms: int
    step_m: float
    step_rad: float
    """The steps most often taken in the data: the defaults when the adapter runs."""
    prompt: PromptSpec
    training: dict[str, int | float] = {}
    """Steps taken and planned, and the last figures."""
    settings: dict[str, JsonValue] = {}
    """The trainer's flags that decide the weights."""
    episodes: dict[str, list[str]] = {}
    """Ids, for `training`, for `validation`, and `inherited`, which only a parent learnt from."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        files = [MANIFEST] if (folder / MERGED).is_file() else ADAPTER_FILES
        if missing := [name for name in files if not (folder / name).is_file()]:
            raise ShowHarnessError(
                f"{folder} is not an adapter: it lacks {', '.join(missing)}. "
                "Give the folder that `showharness train --out` wrote."
            )
        return read_file(TypeAdapter(cls), folder / MANIFEST)

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def require_fit(self, rig: Setup) -> None:
        if rig.arms != self.arms or not set(self.prompt.cameras) <= set(rig.cameras):
            raise ShowHarnessError(
                f"The adapter is for {Setup(self.arms, self.prompt.cameras)}, but the rig has "
                f"{rig}. Choose a rig that fits, or train on data from this one."
            )


def weights_digest(folder: Path) -> str:
    with (folder / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def locate_adapter(name: Path) -> tuple[Path, Manifest]:
    """The folder of an adapter or an export. A Hub id is downloaded."""
    if not (folder := local_folder(name, "model", ADAPTER_FILES)).exists():
        raise ShowHarnessError(f"There is no adapter at {name}. Check the path.")
    return folder, Manifest.read(folder)
