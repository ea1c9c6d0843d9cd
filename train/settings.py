"""The trainer's flags. The defaults are the paper's recipe."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import arg

from showharness.errors import ShowHarnessError, require_range

INCIDENTAL = {"data", "out", "model", "from_adapter", "overwrite", "resume", "trackers"}
INCIDENTAL |= {"checkpoint_seconds", "micro_batch", "gradient_checkpointing"}
"""Paths, which a manifest does not give away, and flags that a resumed run may change."""


@dataclass(frozen=True)
class TrainSettings:
    """Fit a LoRA adapter to a dataset."""

    data: Annotated[Path | tuple[Path, ...], arg(constructor=tuple[Path, ...])]
    """Datasets, by folder or Hub id."""
    out: Path
    """The folder to write the adapter to."""
    model: str = "Qwen/Qwen3.5-2B"
    """A Qwen3.5 or SmolVLM model: its Hub id or its folder."""
    epochs: int = 40
    """Passes over the data."""
    max_steps: int | None = None
    """Take this many optimiser steps, whatever --epochs says. 0 saves the untuned model."""
    batch_size: int = 32
    """Samples to an optimiser step. A batch too large for the memory is taken in parts."""
    learning_rate: float = 1e-4
    """The peak, after a 10% warm-up and before a cosine decay."""
    rank: int = 64
    """LoRA's rank. Its alpha is twice this."""
    dropout: float = 0.05
    """LoRA's dropout."""
    cameras: tuple[str, ...] = ()
    """The cameras that the model sees, in order. By default, all."""
    picture_size: int = 256
    """Pictures are letterboxed to a square of this many pixels."""
    history: int = 5
    """How many past moves the prompt shows."""
    conventions: bool = True
    """Leave out the sentences that say what each unit does: some 200 tokens a batch."""
    validation: float = 0.1
    """The share of episodes held out, rounded down."""
    seed: int = 0
    """Decides the split, the order of samples and LoRA's initial weights."""
    overwrite: bool = False
    """Replace an adapter that is already in --out."""
    intervention_share: float | None = None
    """The share of each batch that is an operator's corrections. By default, as in the data."""
    policy_steps: bool = False
    """Also learn from a policy's own steps, in episodes that succeeded."""
    resume: bool = False
    """Go on from the checkpoint in --out, if it has one, to the weights of an unbroken run."""
    from_adapter: Path | None = None
    """Start from this adapter's weights, with its model, rank and prompt."""
    camera_dropout: float = 0
    """The share of samples in which one camera is black. The paper's option is 0.15."""
    augment: int = 0
    """Also encode this many variants of each picture, in other light and slightly cropped."""
    micro_batch: int | None = None
    """Samples that go through the model at once. By default, as many as fit."""
    gradient_checkpointing: bool = False
    """Recompute activations even where they would fit in memory."""
    checkpoint_seconds: float = 300
    """How often to save."""
    trackers: tuple[Literal["tensorboard", "wandb"], ...] = ()
    """Where to log each step."""

    def __post_init__(self) -> None:
        require_range("--epochs", self.epochs, 1, 100_000)
        require_range("--max-steps", self.max_steps or 0, 0, 10_000_000)
        require_range("--batch-size", self.batch_size, 1, 4096)
        require_range("--learning-rate", self.learning_rate, 1e-8, 1)
        require_range("--rank", self.rank, 1, 1024)
        require_range("--dropout", self.dropout, 0, 0.9)
        require_range("--picture-size", self.picture_size, 32, 1024)
        require_range("--history", self.history, 0, 100)
        require_range("--validation", self.validation, 0, 0.9)
        require_range("--intervention-share", self.intervention_share or 0, 0, 1)
        require_range("--seed", self.seed, 0, 2**32 - 1)
        require_range("--camera-dropout", self.camera_dropout, 0, 0.9)
        require_range("--augment", self.augment, 0, 32)
        require_range("--micro-batch", 1 if self.micro_batch is None else self.micro_batch, 1, 4096)
        require_range("--checkpoint-seconds", self.checkpoint_seconds, 0, 1_000_000)
        if not self.datasets:
            raise ShowHarnessError("--data names no dataset. Give a folder or a Hub id.")
        if self.resume and self.overwrite:
            raise ShowHarnessError("--resume keeps a run and --overwrite replaces it. Give one.")

    @property
    def datasets(self) -> tuple[Path, ...]:
        return (self.data,) if isinstance(self.data, Path) else tuple(self.data)

    def plan(self, samples: int) -> tuple[int, int]:
        """The samples in a batch, and in the whole run."""
        size = min(self.batch_size, samples)
        return size, self.max_steps * size if self.max_steps else self.epochs * samples

    def record(self) -> dict[str, Any]:
        flags = asdict(self) | {"cameras": list(self.cameras)}
        return {name: value for name, value in flags.items() if name not in INCIDENTAL}


def as_flag(name: str, value: object) -> str:
    """A setting as it is typed. It is empty if leaving the flag out gives that value."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return "" if value == getattr(TrainSettings, name) else f"--{'' if value else 'no-'}{flag}"
    words = value if isinstance(value, list | tuple) else () if value is None else (value,)
    return " ".join([f"--{flag}", *map(str, words)]) if words else ""
