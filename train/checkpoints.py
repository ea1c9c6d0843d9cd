"""What a run leaves in its folder. A kill at any moment leaves whole files that resume."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, Self

import torch
from peft import PeftModel
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from showharness.errors import ShowHarnessError, reason
from showharness.files import move
from showharness.train.budget import Budget
from showharness.train.stepper import Score, Stepper
from showharness.vlm.manifest import ADAPTER_FILES, MANIFEST, REPORT_FILES, Manifest

CHECKPOINT, BEST, STAGING = "checkpoint.safetensors", "best", ".partial"
OWN = (*ADAPTER_FILES, CHECKPOINT, BEST, *REPORT_FILES)


class Progress(BaseModel):
    """All of a checkpoint but its tensors."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    manifest: Manifest
    samples: str
    """A digest of every prompt and answer."""
    budget: Budget
    history: list[Score] = []
    """One for each step taken."""
    validations: dict[int, Score] = {}

    @property
    def step(self) -> int:
        return len(self.history)

    @property
    def best_step(self) -> int | None:
        """By validation accuracy, and between equals by loss."""
        rank = {step: (score.accuracy, -score.loss) for step, score in self.validations.items()}
        return max(rank, key=rank.__getitem__, default=None)

    def lately(self) -> Score:
        recent = self.history[-20:]
        return Score(*torch.tensor([(s.loss, s.accuracy) for s in recent]).mean(dim=0).tolist())

    def described(self) -> Manifest:
        """The manifest, with the figures so far."""
        figures: dict[str, float] = {"steps": self.step}
        if self.history:
            figures |= {"loss": self.lately().loss, "accuracy": self.lately().accuracy}
        if held := self.validations.get(self.step):
            figures |= {"validation_loss": held.loss, "validation_accuracy": held.accuracy}
        return self.manifest.model_copy(update={"training": self.manifest.training | figures})

    @classmethod
    def read(cls, out: Path) -> Self:
        try:
            with safe_open(out / CHECKPOINT, "pt") as file:
                return cls.model_validate_json((file.metadata() or {}).get("showharness", ""))
        except (SafetensorError, ValueError) as error:
            raise ShowHarnessError(
                f"Cannot read {out / CHECKPOINT}: {reason(error)}. If a later showharness wrote "
                "it, upgrade. Or start from the weights, with --from-adapter and another --out."
            ) from error


class RunFolder:
    """With `replacing`, an earlier run's files go only once the first new ones are written."""

    def __init__(self, out: Path, replacing: bool) -> None:
        self.out, self.replacing = out, replacing

    def save_adapter(self, peft: PeftModel, manifest: Manifest, place: str = "") -> None:
        def write(staging: Path) -> None:
            peft.save_pretrained(str(staging), save_embedding_layers=False)
            (staging / "README.md").unlink(missing_ok=True)  # PEFT's empty card
            manifest.write(staging)

        self.publish(write, place)

    def save_checkpoint(self, stepper: Stepper, progress: Progress) -> None:
        """And then the adapter, so that the folder both resumes and runs."""
        about = {"showharness": progress.model_dump_json()}
        self.publish(lambda staging: save_file(stepper.state(), staging / CHECKPOINT, about))
        self.save_adapter(stepper.learner.peft, progress.described())

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, saved in load_file(self.out / CHECKPOINT).items():
            state[name].copy_(saved)

    def publish(self, write: Callable[[Path], None], place: str = "") -> None:
        """Write files aside, put them on the disk, and then rename each: the manifest last."""
        _remove(staging := self.out / STAGING)
        staging.mkdir()
        try:
            write(staging)
            for file in (files := sorted(staging.iterdir(), key=lambda f: f.name == MANIFEST)):
                file.chmod(staging.stat().st_mode & 0o666)  # safetensors' is its owner's alone
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
            for name in OWN if self.replacing else ():
                _remove(self.out / name)
            self.replacing = False
            for file in files:
                move(file, self.out / place / file.name)
        except SafetensorError as error:
            raise ShowHarnessError(
                f"Cannot write to {self.out}: {reason(error)}. Make room, and add --resume."
            ) from error
        finally:
            _remove(staging)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
