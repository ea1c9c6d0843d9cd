"""The file beside a PEFT adapter that says how to feed it."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter

from showharness.errors import ShowHarnessError
from showharness.files import file_digest, read_file
from showharness.hub import local_folder
from showharness.types import Observation, Setup
from showharness.vlm.prompt import PromptSpec

MANIFEST, WEIGHTS = "showharness.json", "adapter_model.safetensors"
MERGED = "model.safetensors"
"""An export's weights."""
PEFT_CONFIG = "adapter_config.json"
PEFT_FILES = (PEFT_CONFIG, WEIGHTS)
ADAPTER_FILES = (MANIFEST, *PEFT_FILES)
REPORT_FILES = ("README.md", "training.png", "confusion.png", "history.csv")


class Depth(BaseModel):
    """How many of the base model's first layers are kept. 0 keeps all."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    vision: int = Field(default=0, ge=0)
    language: int = Field(default=0, ge=0)


WHOLE = Depth()


def _unless_known() -> Any:
    """A field that version 1 lacks. Writing it out would change such an adapter's identity."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2
    base_model: str
    base_revision: str | None = None
    """Its commit on the Hub, which is the one that is loaded."""
    base_fingerprint: Annotated[str, Field(pattern="^[0-9a-f]+$")] | None = _unless_known()
    """Of the files of a base model that was given as a folder."""
    depth: Depth = Field(default=WHOLE, exclude_if=lambda depth: depth == WHOLE)
    parent: str | None = None
    """The SHA-256 of the adapter's weights that it was continued or imported from."""
    merged: bool = False
    """The folder is an export: a whole model, not an adapter."""
    arms: int = Field(ge=1, le=2)
    step_m: float = Field(gt=0)
    step_rad: float = Field(gt=0)
    """The defaults when the adapter runs."""
    prompt: PromptSpec
    training: dict[str, int | float] = {}
    """Steps taken and planned, and the last figures."""
    settings: dict[str, JsonValue] = {}
    """The trainer's flags that decide the weights."""
    episodes: dict[str, list[str]] = {}
    """Ids, for `training`, for `validation`, and `inherited`, which only a parent learnt from."""
    seeds: dict[str, list[int]] | None = _unless_known()
    """The simulated layouts that were `learnt`, by a parent too, and those of `validation`."""
    data_digest: str | None = _unless_known()
    """Of the steps in those episodes."""
    subtasks: Literal["always", "sometimes", "never"] | None = _unless_known()
    """Whether the episodes that it learnt from had subtasks."""
    positions: tuple[tuple[float, float], tuple[float, float]] | None = _unless_known()
    """The lowest and the highest x and y that its prompts showed, if they show them."""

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

    @property
    def learnt_ids(self) -> set[str]:
        return {*self.episodes.get("training", ()), *self.episodes.get("inherited", ())}

    @property
    def learnt_seeds(self) -> set[int]:
        return set((self.seeds or {}).get("learnt", ()))

    def as_learnt(self, seen: Observation) -> Observation:
        """Refuse an observation of a kind that the model never saw, or leave out what is new."""
        if self.subtasks == "always" and not seen.subtask:
            raise ShowHarnessError(
                "The adapter learnt only from steps with a subtask, and is given none. Add a "
                "--harness with [planner], or train it on episodes without subtasks too."
            )
        return replace(seen, subtask="") if self.subtasks == "never" else seen

    def identity(self, folder: Path | None = None) -> str:
        """It changes with the manifest and, from version 2, with the weights in `folder`."""
        weights = weights_digest(folder) if folder and self.version > 1 else ""
        return hashlib.sha256((self.model_dump_json() + weights).encode()).hexdigest()[:16]


def weights_digest(folder: Path) -> str:
    return file_digest(folder / (WEIGHTS if (folder / WEIGHTS).exists() else MERGED))


def locate_adapter(name: Path) -> tuple[Path, Manifest]:
    """The folder of an adapter or an export. A Hub id is downloaded."""
    if not (folder := local_folder(name, "model", ADAPTER_FILES)).exists():
        raise ShowHarnessError(f"There is no adapter at {name}. Check the path.")
    return folder, Manifest.read(folder)
