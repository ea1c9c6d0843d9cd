"""The file beside a PEFT adapter that says how to feed it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from showharness.errors import ShowHarnessError, reason
from showharness.types import Setup
from showharness.vlm.prompt import PromptSpec

MANIFEST = "showharness.json"
ADAPTER_FILES = (MANIFEST, "adapter_config.json", "adapter_model.safetensors")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    base_model: str
    arms: int
    step_m: float
    step_rad: float
    """The steps most often taken in the data: the defaults when the adapter runs."""
    prompt: PromptSpec
    training: dict[str, int | float] = {}
    """For the record: nothing reads it."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        if missing := [name for name in ADAPTER_FILES if not (folder / name).is_file()]:
            raise ShowHarnessError(
                f"{folder} is not an adapter: it lacks {', '.join(missing)}. "
                "Give the folder that `showharness train --out` wrote."
            )
        try:
            return cls.model_validate_json((folder / MANIFEST).read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ShowHarnessError(
                f"{folder / MANIFEST} is not valid: {reason(error)}. "
                "Restore it or, if a later showharness wrote it, upgrade."
            ) from error

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def require_fit(self, rig: Setup) -> None:
        if rig.arms != self.arms or not set(self.prompt.cameras) <= set(rig.cameras):
            raise ShowHarnessError(
                f"The adapter is for {Setup(self.arms, self.prompt.cameras)}, but the rig has "
                f"{rig}. Choose a rig that fits, or train on data from this one."
            )
