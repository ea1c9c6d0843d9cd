"""The trainer's flags."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from tyro.conf import arg

from showharness.errors import ShowHarnessError, require_range
from showharness.train.recipes import RECIPES, Recipe, UnsaidFloat, UnsaidInt, is_unsaid

MAX_HISTORY = 100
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
    batch_size: int = UnsaidInt(32)
    """Samples to an optimiser step, taken in parts if need be. The small recipe has 64."""
    learning_rate: float = UnsaidFloat(1e-4)
    """The peak, after a 10% warm-up and before a cosine decay. The small recipe has 0.002."""
    rank: int = 64
    """LoRA's rank. Its alpha is twice this."""
    dropout: float = 0.05
    """LoRA's dropout."""
    cameras: tuple[str, ...] = ()
    """The cameras that the model sees, in order. By default, all."""
    picture_size: int = UnsaidInt(256)
    """Pictures are letterboxed to a square of this many pixels. The small recipe has 128."""
    history: int = UnsaidInt(5)
    """How many past moves the prompt shows. The small recipe has 0."""
    conventions: bool = True
    """--no-conventions leaves out what each unit does: some 200 tokens a batch."""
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
    recipe: Recipe | None = None
    """Decides the flags that are left out. By default small for SmolVLM, and paper for Qwen."""
    prompt: Literal["chat", "compact"] | None = None
    """A compact prompt, which the small recipe has, drops the conventions and the chat markup."""
    optimiser: Literal["adamw", "muon"] | None = None
    """The paper's recipe has adamw, and the small one muon."""
    vision_layers: int | None = None
    """Keep the vision tower's first layers alone, or with 0 all. The small recipe has 1."""
    language_layers: int | None = None
    """The same for the language model. The small recipe has 4."""
    position: bool = False
    """Put the tool point's x and y in the prompt, beside its height."""

    def __post_init__(self) -> None:
        self._take_text_as_paths()
        require_range("--epochs", self.epochs, 1, 100_000)
        require_range("--max-steps", self.max_steps or 0, 0, 10_000_000)
        require_range("--batch-size", self.batch_size, 1, 4096)
        require_range("--learning-rate", self.learning_rate, 1e-8, 1)
        require_range("--rank", self.rank, 1, 1024)
        require_range("--dropout", self.dropout, 0, 0.9)
        require_range("--picture-size", self.picture_size, 32, 1024)
        require_range("--history", self.history, 0, MAX_HISTORY)
        require_range("--validation", self.validation, 0, 0.9)
        require_range("--intervention-share", self.intervention_share or 0, 0, 1)
        require_range("--seed", self.seed, 0, 2**32 - 1)
        require_range("--camera-dropout", self.camera_dropout, 0, 0.9)
        require_range("--augment", self.augment, 0, 32)
        require_range("--micro-batch", 1 if self.micro_batch is None else self.micro_batch, 1, 4096)
        require_range("--checkpoint-seconds", self.checkpoint_seconds, 0, 1_000_000)
        require_range("--vision-layers", self.vision_layers or 0, 0, 1000)
        require_range("--language-layers", self.language_layers or 0, 0, 1000)
        if not self.datasets:
            raise ShowHarnessError("--data names no dataset. Give a folder or a Hub id.")
        if self.resume and self.overwrite:
            raise ShowHarnessError("--resume keeps a run and --overwrite replaces it. Give one.")

    def _take_text_as_paths(self) -> None:
        """A Python caller may give a `str` for a `Path`, or a `Path` for the model's folder."""
        data = Path(self.data) if isinstance(self.data, str | Path) else tuple(map(Path, self.data))
        parent = None if self.from_adapter is None else Path(self.from_adapter)
        vars(self).update(data=data, out=Path(self.out), from_adapter=parent, model=str(self.model))

    @property
    def datasets(self) -> tuple[Path, ...]:
        return (self.data,) if isinstance(self.data, Path) else tuple(self.data)

    def following(self, usual: Recipe) -> Self:
        """With a value for each flag that was left out."""
        recipe = self.recipe or usual
        unsaid = {n: value for n, value in RECIPES[recipe].items() if is_unsaid(getattr(self, n))}
        return replace(self, recipe=recipe, **unsaid)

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
