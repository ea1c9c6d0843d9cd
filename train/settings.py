"""The trainer's flags, as the user gives them. `config.py` fills in those that are left out."""

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Literal, get_args

from tyro.conf import arg
from tyro.constructors import PrimitiveConstructorSpec

from showharness.errors import ShowHarnessError, require_range, unknown_name_error

DEFAULT_MODEL = "Qwen/Qwen3.5-2B"
MAX_HISTORY = 100
"""The most past moves that a prompt can show."""
NOT_IN_MANIFEST = {"in_manifest": False}
"""Marks a setting that is left out of the settings in the adapter's manifest (showharness.json).

Such a setting is a path, which is private, or a flag that a resumed run may change.
"""
CHANGES_DIGEST = {"replaces": ("data_digest",)}
"""Marks a flag that changes the data's fingerprint, so that a run file's cannot be compared."""

RecipeName = Literal["paper", "small"]
PromptStyle = Literal["chat", "compact"]
OptimiserName = Literal["adamw", "muon"]
OnOrOff = Literal["on", "off"]


def _switch(value: bool) -> PrimitiveConstructorSpec[bool | None]:
    """Tell tyro that a flag takes no argument and gives `value`. Left out, it gives None."""
    return PrimitiveConstructorSpec(
        nargs=0,
        metavar="",
        instance_from_str=lambda _: value,
        is_instance=lambda instance: isinstance(instance, bool | None),
        str_from_instance=lambda _: [],
    )


@dataclass(frozen=True)
class TrainSettings:
    """Train a LoRA adapter on one or more datasets."""

    # None means "not given". A setting that --recipe or --from-adapter can decide must default to
    # None, so that a value which the user gave is never mistaken for a default.

    data: Annotated[Path | tuple[Path, ...], arg(constructor=tuple[Path, ...])] = field(
        metadata=NOT_IN_MANIFEST
    )
    """The datasets to learn from, each a folder or a Hub id."""
    out: Path = field(metadata=NOT_IN_MANIFEST)
    """The folder to write the adapter to."""
    model: str | None = field(default=None, metadata=NOT_IN_MANIFEST)
    """The Hub id or folder of an image-text base model. By default, Qwen/Qwen3.5-2B."""
    epochs: int = field(default=40, metadata={"range": (1, 100_000), "replaces": ("max_steps",)})
    """The number of passes over the training data."""
    max_steps: int | None = field(default=None, metadata={"range": (0, 10_000_000)})
    """The number of optimiser steps. 0 saves the untuned model. By default, --epochs decides."""
    batch_size: int | None = field(default=None, metadata={"range": (1, 4096)})
    """The number of samples in an optimiser step. By default, 32."""
    learning_rate: float | None = field(default=None, metadata={"range": (1e-8, 1)})
    """The peak learning rate, after a 10% warm-up and before a cosine decay.
    By default 0.0001, or 0.003 in the small recipe."""
    rank: int | None = field(default=None, metadata={"range": (1, 1024)})
    """LoRA's rank. LoRA's alpha is twice the rank. By default, 64."""
    dropout: float = field(default=0.05, metadata={"range": (0, 0.9)})
    """LoRA's dropout probability."""
    cameras: tuple[str, ...] | None = field(default=None, metadata=CHANGES_DIGEST)
    """The cameras that the model sees, in order. By default, all cameras in the data."""
    picture_size: int | None = field(default=None, metadata={"range": (32, 1024)})
    """The side, in pixels, of the square that each picture is fitted into.
    By default 256, or 128 in the small recipe."""
    history: int | None = field(default=None, metadata={"range": (0, MAX_HISTORY)})
    """The number of past moves that the prompt shows. By default 5, or 0 in the small recipe."""
    conventions: Annotated[
        bool | None, _switch(False), arg(name="no-conventions", help_behavior_hint="")
    ] = None
    """Leave out the sentences that explain each unit, which saves about 200 tokens a batch.
    By default, a chat prompt has them. In Python, this flag is conventions=False."""
    validation: float = field(default=0.1, metadata={"range": (0, 0.9)})
    """The share of episodes that is held out for validation, rounded down."""
    seed: int = field(default=0, metadata={"range": (0, 2**32 - 1)})
    """The random seed for the validation split, the order of samples and LoRA's first weights."""
    overwrite: bool = field(default=False, metadata=NOT_IN_MANIFEST | {"replaces": ("resume",)})
    """Replace an adapter that is already in --out."""
    intervention_share: float | None = field(default=None, metadata={"range": (0, 1)})
    """The share of each batch that is an operator's corrections. By default, as in the data."""
    policy_steps: bool = field(default=False, metadata=CHANGES_DIGEST)
    """Also learn from the steps that a policy chose, in episodes that succeeded."""
    resume: bool = field(default=False, metadata=NOT_IN_MANIFEST | {"replaces": ("overwrite",)})
    """Continue from the checkpoint in --out, if there is one. Give the same flags as before."""
    from_adapter: Path | None = field(default=None, metadata=NOT_IN_MANIFEST)
    """Start from this adapter's weights, and keep its model, layers, rank, prompt and recipe.
    Give a folder or a Hub id. By default, a new adapter is trained."""
    camera_dropout: float = field(default=0, metadata={"range": (0, 0.9)})
    """The share of samples in which one camera's picture is black. The paper's option is 0.15."""
    augment: int | None = field(default=None, metadata={"range": (0, 32)})
    """The number of extra variants of each picture, with another view, background and light.
    By default 0, or 1 in the small recipe."""
    micro_batch: int | None = field(default=None, metadata=NOT_IN_MANIFEST | {"range": (1, 4096)})
    """The number of samples that go through the model at once. By default, as many as fit."""
    gradient_checkpointing: bool = field(default=False, metadata=NOT_IN_MANIFEST)
    """Recompute activations in the backward pass, even if they would fit in memory."""
    checkpoint_seconds: float = field(
        default=300, metadata=NOT_IN_MANIFEST | {"range": (0, 1_000_000)}
    )
    """The time between checkpoints (the saved states that --resume continues from), in seconds."""
    trackers: tuple[Literal["tensorboard", "wandb"], ...] = field(
        default=(), metadata=NOT_IN_MANIFEST
    )
    """The experiment trackers that log each step. By default, no tracker is used."""
    recipe: RecipeName | None = field(default=None, metadata={"choices": get_args(RecipeName)})
    """The set of defaults for the flags that are left out.
    The paper recipe follows the Show-Harness paper. The small recipe trains a shortened model.
    By default, small for SmolVLM, and paper for other models and for --max-steps 0."""
    prompt: PromptStyle | None = field(default=None, metadata={"choices": get_args(PromptStyle)})
    """The style of the prompt. A compact one has no chat markup and does not explain the units.
    By default chat, or compact in the small recipe."""
    optimiser: OptimiserName | None = field(
        default=None, metadata={"choices": get_args(OptimiserName)}
    )
    """The optimiser. By default adamw, or muon in the small recipe."""
    vision_layers: int | None = field(default=None, metadata={"range": (0, 1000)})
    """Keep only this many of the vision tower's first layers. 0 keeps all.
    By default 0, or 1 in the small recipe."""
    language_layers: int | None = field(default=None, metadata={"range": (0, 1000)})
    """Keep only this many of the language model's first layers. 0 keeps all.
    By default 0, or 2 in the small recipe."""
    position: Annotated[bool | None, _switch(True), arg(help_behavior_hint="")] = None
    """Put the tool point's x and y in the prompt. By default, the prompt has only its height."""
    base_model: str | None = field(default=None, metadata=NOT_IN_MANIFEST)
    """With --resume or --from-adapter, the folder or Hub id of the base model, if it has moved.
    It must be the same model, and it overrides --model. By default, the model has not moved."""
    hindsight: OnOrOff | None = field(default=None, metadata={"choices": get_args(OnOrOff)})
    """Also learn from where each arm went next, and draw the deciding steps more often.
    By default off, or on in the small recipe."""
    mirror: OnOrOff | None = field(default=None, metadata={"choices": get_args(OnOrOff)})
    """Also learn from each step's mirror image. By default off, or on in the small recipe."""
    connector: OnOrOff | None = field(default=None, metadata={"choices": get_args(OnOrOff)})
    """Also put LoRA on the layer that turns a picture's patches into tokens.
    By default off, or on in the small recipe."""
    threads: int | None = field(default=None, metadata=NOT_IN_MANIFEST | {"range": (1, 1024)})
    """The number of CPU threads that compute. By default, one for each core."""
    data_digest: str | None = field(default=None, metadata=NOT_IN_MANIFEST)
    """The data's fingerprint in an earlier run, as its train.toml has it. The trainer says if the
    data changed since then. By default, nothing is compared."""

    def __post_init__(self) -> None:
        self._normalise()
        for setting in fields(TrainSettings):
            value = getattr(self, setting.name)
            if value is None:
                continue
            if "range" in setting.metadata:
                require_range(flag_name(setting.name), value, *setting.metadata["range"])
            if "choices" in setting.metadata and value not in setting.metadata["choices"]:
                raise unknown_name_error(setting.name, value, setting.metadata["choices"])
        if not self.datasets:
            raise ShowHarnessError("--data names no dataset. Give a folder or a Hub id.")
        if self.resume and self.overwrite:
            raise ShowHarnessError("--resume keeps a run and --overwrite replaces it. Give one.")

    def _normalise(self) -> None:
        """Convert what a Python caller or JSON may give, such as a `str` for a `Path`."""
        values = vars(self)  # the class is frozen, so its attributes cannot be assigned
        values["cameras"] = tuple(self.cameras) if self.cameras else None
        for setting in fields(self):
            if values[setting.name] is None and setting.default is not MISSING:
                values[setting.name] = setting.default
        if isinstance(self.data, str | Path):
            values["data"] = Path(self.data)
        else:
            values["data"] = tuple(map(Path, self.data))
        values["out"] = Path(self.out)
        values["trackers"] = tuple(self.trackers)
        if self.model is not None:
            values["model"] = str(self.model)
        if self.base_model is not None:
            values["base_model"] = str(self.base_model)
        if self.from_adapter is not None:
            values["from_adapter"] = Path(self.from_adapter)

    @property
    def datasets(self) -> tuple[Path, ...]:
        """The folders or Hub ids in `data`, always as a tuple."""
        return (self.data,) if isinstance(self.data, Path) else self.data


def unused_base_model_error() -> ShowHarnessError:
    """Return the error for --base-model in a run that trains a new adapter."""
    return ShowHarnessError(
        "--base-model finds the model of an existing adapter or run, but this run starts a new "
        "adapter. Choose its model with --model."
    )


def flag_name(setting: str) -> str:
    """Return the command-line flag for the name of a setting."""
    return "--" + setting.replace("_", "-")
