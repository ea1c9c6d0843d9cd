"""The trainer's flags. The defaults are the paper's recipe."""

from dataclasses import dataclass
from pathlib import Path

from showharness.errors import require_range


@dataclass(frozen=True)
class TrainSettings:
    """Fit a LoRA adapter to a dataset."""

    data: Path
    """The dataset's folder or Hub id."""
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
