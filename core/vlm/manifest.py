"""The manifest: the file in an adapter's folder that records its base model, prompt and data.

An *adapter* is a set of trained LoRA weights. An *export* is a whole model with an adapter merged
into it. A *parent* is the adapter whose weights training started from.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter

from showharness.errors import ShowHarnessError
from showharness.files import file_digest, read_json
from showharness.hub import resolve_folder
from showharness.types import Observation, Setup
from showharness.vlm.prompt import PromptSpec

MANIFEST_FILE = "showharness.json"
WEIGHTS_FILE = "adapter_model.safetensors"
MERGED_WEIGHTS_FILE = "model.safetensors"
"""The weights of an export, which is a whole model with the adapter merged into it."""
PEFT_CONFIG_FILE = "adapter_config.json"
PEFT_FILES = (PEFT_CONFIG_FILE, WEIGHTS_FILE)
ADAPTER_FILES = (MANIFEST_FILE, *PEFT_FILES)
"""The files that an adapter needs in order to run."""
REPORT_FILES = ("README.md", "training.png", "confusion.png", "history.csv")
"""The files in which training reports on an adapter."""


class ModelDepth(BaseModel):
    """How many of the base model's first layers are kept. 0 keeps all."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    vision: int = Field(default=0, ge=0)
    language: int = Field(default=0, ge=0)


FULL_DEPTH = ModelDepth()


class Provenance(BaseModel):
    """What made an adapter. After a resume, it describes the last start, but has the total time."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    versions: dict[str, str]
    """The versions of showharness, of Python and of the libraries that affect the weights."""
    device: str
    """The GPU's model, or the CPU's instruction set."""
    precision: str
    """The precision of the base model."""
    fast_path: bool
    processes: int
    threads: int
    """The number of CPU threads in each process."""
    resumes: int
    seconds: float
    """The time from the start of the run until these weights were saved, summed over resumes."""


def _omitted_if_none() -> Any:
    """Declare an optional field that is left out of the JSON while it is None.

    An adapter's identity is a hash of its manifest's JSON. If a field that older adapters lack
    were written as null, their identities would change. `eval --resume` would then refuse them,
    and the reviewer plugin would lose what it has stored about them. So every new field must be
    omitted while it has its default. We cannot hash the file instead, because a manifest that is
    built in memory has no file.
    """
    return Field(default=None, exclude_if=lambda value: value is None)


class Manifest(BaseModel):
    """All that is needed to run an adapter as it was trained, and a record of that training."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2
    base_model: str
    """A Hub id, an absolute path, or `./NAME` for a local model whose path is kept private."""
    base_revision: str | None = None
    """The base model's commit on the Hub. Exactly this commit is loaded."""
    base_fingerprint: Annotated[str, Field(pattern="^[0-9a-f]+$")] | None = _omitted_if_none()
    """A hash of the base model's files, by which a copy in another place is recognised."""
    depth: ModelDepth = Field(default=FULL_DEPTH, exclude_if=lambda depth: depth == FULL_DEPTH)
    parent: str | None = None
    """The SHA-256 of the weights of the adapter that this one was continued or imported from."""
    merged: bool = False
    """True if the folder is an export: a whole model, and not an adapter."""
    arms: int = Field(ge=1, le=2)
    """The number of arms."""
    step_m: float = Field(gt=0)
    """The default step size of a translation when the adapter runs, in metres."""
    step_rad: float = Field(gt=0)
    """The default step size of a rotation when the adapter runs, in radians."""
    prompt: PromptSpec
    training: dict[str, int | float] = {}
    """The optimiser steps that were taken and planned, and the last loss and accuracy."""
    settings: dict[str, JsonValue] = {}
    """The trainer's settings that affect the weights."""
    episodes: dict[str, list[str]] = {}
    """Episode ids under `training`, `validation` and `inherited` (used only by a parent)."""
    seeds: dict[str, list[int]] | None = _omitted_if_none()
    """Simulator seeds under `learnt` (trained on, here or by a parent) and `validation`."""
    data_digest: str | None = _omitted_if_none()
    """A hash of the steps in `episodes`, which shows whether they were edited later."""
    subtasks: Literal["always", "sometimes", "never"] | None = _omitted_if_none()
    """How often the training episodes had subtasks."""
    positions: tuple[tuple[float, float], tuple[float, float]] | None = _omitted_if_none()
    """The tool point's lowest and highest (x, y) in training, in metres, if the prompt has them."""
    provenance: Provenance | None = _omitted_if_none()
    """What made the adapter. It is not a part of the adapter's identity."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the manifest of an adapter or an export, and check that no file is missing."""
        files = [MANIFEST_FILE] if (folder / MERGED_WEIGHTS_FILE).is_file() else ADAPTER_FILES
        missing = [name for name in files if not (folder / name).is_file()]
        if missing:
            raise ShowHarnessError(
                f"{folder} is not an adapter: it lacks {', '.join(missing)}. "
                "Give the folder that `showharness train --out` wrote."
            )
        return read_json(TypeAdapter(cls), folder / MANIFEST_FILE)

    def write(self, folder: Path) -> None:
        """Write the manifest into an adapter's folder."""
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def require_compatible(self, rig: Setup) -> None:
        """Refuse a rig that has a different number of arms, or lacks a camera of the adapter."""
        if rig.arms != self.arms or not set(self.prompt.cameras) <= set(rig.cameras):
            raise ShowHarnessError(
                f"The adapter is for {Setup(self.arms, self.prompt.cameras)}, but the rig has "
                f"{rig}. Choose a rig that fits, or train on data from this one."
            )

    @property
    def trained_episode_ids(self) -> set[str]:
        """The ids of the episodes that this adapter or a parent was trained on."""
        return {*self.episodes.get("training", ()), *self.episodes.get("inherited", ())}

    @property
    def trained_seeds(self) -> set[int]:
        """The simulator seeds that this adapter or a parent was trained on."""
        return set((self.seeds or {}).get("learnt", ()))

    def match_training(self, observation: Observation) -> Observation:
        """Return the observation without its subtask, if the adapter never saw one in training.

        Raises:
            ShowHarnessError: If training always had a subtask, but the observation has no subtask.
        """
        if self.subtasks == "always" and not observation.subtask:
            raise ShowHarnessError(
                "The adapter learnt only from steps with a subtask, and is given none. Add a "
                "--harness with [planner], or train it on episodes without subtasks too."
            )
        return replace(observation, subtask="") if self.subtasks == "never" else observation

    def identity(self, folder: Path | None = None) -> str:
        """Return a hash of the manifest and, from version 2, of the weights in `folder`."""
        weights = weights_digest(folder) if folder and self.version > 1 else ""
        content = self.model_dump_json(exclude={"provenance"})
        return hashlib.sha256((content + weights).encode()).hexdigest()[:16]


def weights_digest(folder: Path) -> str:
    """Return the SHA-256 of the weights of an adapter or an export."""
    return file_digest(
        folder / (WEIGHTS_FILE if (folder / WEIGHTS_FILE).exists() else MERGED_WEIGHTS_FILE)
    )


def locate_adapter(name: Path) -> tuple[Path, Manifest]:
    """Return the folder and the manifest of an adapter or an export. A Hub id is downloaded."""
    folder = resolve_folder(name, "model", ADAPTER_FILES)
    if not folder.exists():
        raise ShowHarnessError(f"There is no adapter at {name}. Check the path.")
    return folder, Manifest.read(folder)
