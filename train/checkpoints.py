"""Saves and restores a training run, so that it can be resumed after being killed at any moment.

A *checkpoint* is one file with the LoRA weights, the optimiser's state and a `TrainState`. The
*manifest* is the file that records an adapter's base model, prompt and data.
"""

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

from showharness.errors import ShowHarnessError, one_line
from showharness.files import explain_invalid, move_durably
from showharness.folders import STAGING_FOLDER, flush_files
from showharness.train.step import OptimiserStepper, TrainScore
from showharness.train.step_memory import MemoryPlan
from showharness.vlm.manifest import ADAPTER_FILES, MANIFEST_FILE, REPORT_FILES, Manifest

CHECKPOINT = "checkpoint.safetensors"
BEST_FOLDER = "best"
"""Holds the adapter with the best validation score."""
LOGS_FOLDER = "logs"
"""Holds what the experiment trackers write."""
RUN_FILE = "train.toml"
"""Repeats the run. It holds local paths, so it is never uploaded."""
RUN_OUTPUTS = (*ADAPTER_FILES, CHECKPOINT, BEST_FOLDER, RUN_FILE, *REPORT_FILES)
"""What --overwrite deletes."""
RECENT_STEPS = 20
"""The training loss and accuracy that are reported are the mean of this many steps."""


class TrainState(BaseModel):
    """How far a run has come. A checkpoint stores this beside its tensors."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    manifest: Manifest
    """The manifest as it was when the run began, but with the latest provenance."""
    samples: str
    """A SHA-256 hash of every prompt and answer in the training samples."""
    budget: MemoryPlan
    """How each batch is divided to fit in memory."""
    history: list[TrainScore] = []
    """The training score of each step taken."""
    validations: dict[int, TrainScore] = {}
    """The validation scores, by the number of steps taken."""

    @property
    def step(self) -> int:
        """The number of steps taken."""
        return len(self.history)

    @property
    def best_step(self) -> int | None:
        """The step with the highest validation accuracy. The lower loss breaks a tie."""
        order = {step: (score.accuracy, -score.loss) for step, score in self.validations.items()}
        return max(order, key=lambda step: order[step], default=None)

    def recent_score(self) -> TrainScore:
        """Return the mean training score of the last few steps."""
        recent = [(score.loss, score.accuracy) for score in self.history[-RECENT_STEPS:]]
        loss, accuracy = torch.tensor(recent).mean(dim=0).tolist()
        return TrainScore(loss, accuracy)

    def current_manifest(self) -> Manifest:
        """Return the manifest with the latest step count and scores."""
        figures: dict[str, float] = {"steps": self.step}
        if self.history:
            recent = self.recent_score()
            figures |= {"loss": recent.loss, "accuracy": recent.accuracy}
        if self.step in self.validations:
            score = self.validations[self.step]
            figures |= {"validation_loss": score.loss, "validation_accuracy": score.accuracy}
        return self.manifest.model_copy(update={"training": self.manifest.training | figures})

    @classmethod
    def read(cls, out: Path) -> Self:
        """Read the state from the checkpoint in the folder `out`."""
        path = out / CHECKPOINT
        fix = "Start from the weights, with --from-adapter and another --out,"
        with explain_invalid(path, fix, SafetensorError), safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            return cls.model_validate_json(metadata.get("showharness", ""))


class RunFolder:
    """The output folder of a run, whose files are only ever replaced whole.

    Args:
        out: The folder, which must exist.
        replacing: Whether to delete an earlier run's files. They are deleted only after the first
            new files are written, and then this attribute becomes False.
    """

    def __init__(self, out: Path, replacing: bool) -> None:
        self.out = out
        self.replacing = replacing

    def save_adapter(
        self, peft: PeftModel, manifest: Manifest, subfolder: str = "", run_file: str = ""
    ) -> None:
        """Save a PEFT adapter, its manifest and, if `run_file` has its text, `train.toml`."""

        def write(staging: Path) -> None:
            peft.save_pretrained(str(staging), save_embedding_layers=False)
            (staging / "README.md").unlink(missing_ok=True)  # PEFT's empty model card
            manifest.write(staging)
            if run_file:
                (staging / RUN_FILE).write_text(run_file, encoding="utf-8")

        self.publish(write, subfolder)

    def save_checkpoint(self, stepper: OptimiserStepper, state: TrainState, run_file: str) -> None:
        """Save a checkpoint and then the adapter, so the folder can be resumed and also run."""
        metadata = {"showharness": state.model_dump_json()}
        self.publish(lambda staging: save_file(stepper.state(), staging / CHECKPOINT, metadata))
        self.save_adapter(stepper.model.peft, state.current_manifest(), run_file=run_file)

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy the checkpoint's tensors into `tensors`, in place."""
        for name, saved in load_file(self.out / CHECKPOINT).items():
            tensors[name].copy_(saved)

    def publish(self, write: Callable[[Path], None], subfolder: str = "") -> None:
        """Let `write` fill a staging folder, and then move each of its files into place."""
        staging = self.out / STAGING_FOLDER
        _remove(staging)
        staging.mkdir()
        try:
            write(staging)
            # The manifest goes last, because it is what marks a folder as an adapter.
            files = sorted(staging.iterdir(), key=lambda file: file.name == MANIFEST_FILE)
            flush_files(staging)
            if self.replacing:
                for name in RUN_OUTPUTS:
                    _remove(self.out / name)
                self.replacing = False
            for file in files:
                move_durably(file, self.out / subfolder / file.name)
        except SafetensorError as error:
            raise ShowHarnessError(f"Cannot write to {self.out}: {one_line(error)}.") from error
        finally:
            _remove(staging)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
