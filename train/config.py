"""Resolves the user's settings, once, into the configuration that the trainer runs with.

Each value comes from the first of these that has one:

1. The settings that the user gave. A setting that contradicts the parent adapter is refused.
2. The parent adapter, which is the one that --from-adapter names.
3. The small recipe, if it applies. A run that continues another takes that run's values for it.
4. The defaults of `TrainConfig`, which are the paper's recipe.

A *recipe* is a named set of default settings. "The paper" is the original Show-Harness paper.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from showharness.errors import ShowHarnessError
from showharness.train.settings import (
    DEFAULT_MODEL,
    OnOrOff,
    OptimiserName,
    PromptStyle,
    RecipeName,
    TrainSettings,
    flag_name,
    unused_base_model_error,
)
from showharness.vlm.adapter import read_lora_config
from showharness.vlm.base_folder import locate_base_model
from showharness.vlm.families import KNOWN_FAMILIES, ModelFamily, QwenFamily, SmolVLMFamily
from showharness.vlm.loading import canonical_model_name, load_config
from showharness.vlm.manifest import Manifest, ModelDepth, locate_adapter

SMALL_RECIPE: dict[str, Any] = {
    "batch_size": 32,
    "learning_rate": 3e-3,
    "optimiser": "muon",
    "picture_size": 128,
    "history": 0,
    "prompt": "compact",
    "vision_layers": 1,
    "language_layers": 2,
    "augment": 1,
    "hindsight": "on",
    "mirror": "on",
    "connector": "on",
}
"""The defaults of the small recipe."""


@dataclass(frozen=True)
class TrainConfig(TrainSettings):
    """The settings, with a value for each one that a recipe or a parent adapter can decide.

    The defaults are the paper's recipe. `TrainSettings` describes and checks every field. In its
    other fields, such as `max_steps`, None means that the option is not in use.
    """

    model: str = DEFAULT_MODEL
    recipe: RecipeName = "paper"
    batch_size: int = 32
    learning_rate: float = 1e-4
    optimiser: OptimiserName = "adamw"
    rank: int = 64
    vision_layers: int = 0
    language_layers: int = 0
    prompt: PromptStyle = "chat"
    conventions: bool = True
    position: bool = False
    augment: int = 0
    hindsight: OnOrOff = "off"
    mirror: OnOrOff = "off"
    connector: OnOrOff = "off"
    history: int = 5
    picture_size: int = 256
    cameras: tuple[str, ...] = ()
    """Empty means all cameras in the data."""

    @property
    def depth(self) -> ModelDepth:
        """How many of the base model's layers are kept."""
        return ModelDepth(vision=self.vision_layers, language=self.language_layers)

    def for_manifest(self) -> dict[str, Any]:
        """Return the settings that a manifest stores, as JSON values."""
        values = asdict(self) | {"cameras": list(self.cameras)}
        return {
            setting.name: values[setting.name]
            for setting in fields(TrainSettings)
            if setting.metadata.get("in_manifest", True)
        }


@dataclass(frozen=True)
class ParentAdapter:
    """The adapter whose weights a run starts from."""

    folder: Path
    manifest: Manifest
    settings: dict[str, Any]
    """The settings that a run must keep if it starts from this adapter."""


def resolve_settings(
    settings: TrainSettings, parent: ParentAdapter | None = None, resumed: Manifest | None = None
) -> TrainConfig:
    """Fill in the settings that were left out.

    Args:
        settings: What the user gave.
        parent: The adapter that `settings.from_adapter` names.
        resumed: The manifest of the run that is being resumed.

    Raises:
        ShowHarnessError: If a given setting contradicts the parent adapter, or if --base-model is
            given for a run that continues nothing.
    """
    values = {name: value for name, value in asdict(settings).items() if value is not None}
    continued = parent.manifest if parent else resumed
    if settings.base_model:
        if continued is None:
            raise unused_base_model_error()
        values["model"] = locate_base_model(continued, settings.base_model)
    elif "model" in values:
        values["model"] = canonical_model_name(values["model"])
    if resumed:
        values.setdefault("recipe", stored_settings(resumed)["recipe"])
    if parent:
        for name, inherited in parent.settings.items():
            if name == "recipe" and resumed:
                continue  # a run that has begun keeps its own recipe
            if values.setdefault(name, inherited) != inherited:
                difference = describe_difference(name, inherited, values[name])
                raise ShowHarnessError(
                    f"The adapter {parent.folder} has {difference}. A run that starts from it "
                    "cannot change that. Leave the flag out, or train without --from-adapter."
                )
    values.setdefault("model", canonical_model_name(DEFAULT_MODEL))
    if "recipe" not in values:
        values["recipe"] = _default_recipe(values["model"], settings.max_steps)
    if values["recipe"] == "small":
        if not (continued or _family(values["model"])):
            values.setdefault("connector", "off")  # we do not know this model's connector
        values = _small_recipe_of(resumed or continued) | values
    return TrainConfig(**values)


def _small_recipe_of(continued: Manifest | None) -> dict[str, Any]:
    """Return the small recipe's defaults. An adapter that has this recipe keeps its own values."""
    stored = stored_settings(continued) if continued else {}
    if stored.get("recipe") != "small":
        return SMALL_RECIPE
    return {name: stored[name] for name in SMALL_RECIPE}


def _default_recipe(model: str, max_steps: int | None) -> RecipeName:
    if max_steps == 0:
        return "paper"  # an untuned baseline needs the whole model
    return "small" if isinstance(_family(model), SmolVLMFamily) else "paper"


def _family(model: str) -> ModelFamily | None:
    if model == DEFAULT_MODEL:
        return QwenFamily()  # so there is no need to ask the Hub
    model_config, _ = load_config(model)
    return KNOWN_FAMILIES.get(model_config.model_type)


def read_parent(settings: TrainSettings) -> ParentAdapter | None:
    """Return the adapter that --from-adapter names, if that was given."""
    if settings.from_adapter is None:
        return None
    folder, manifest = locate_adapter(settings.from_adapter)
    if manifest.merged:
        raise ShowHarnessError(
            f"{settings.from_adapter} is a merged export. Give the adapter that it was made from."
        )
    if folder.resolve() == settings.out.resolve():
        raise ShowHarnessError(
            "--from-adapter and --out are the same folder. Choose another --out."
        )
    stored = stored_settings(manifest)
    inherited = {
        "model": locate_base_model(manifest, settings.base_model),
        "rank": read_lora_config(folder).r,
        "cameras": manifest.prompt.cameras,
        "picture_size": manifest.prompt.picture_size,
        "history": manifest.prompt.history,
        "conventions": stored["conventions"],
        "prompt": stored["prompt"],
        "position": manifest.prompt.has_position,
        "vision_layers": manifest.depth.vision,
        "language_layers": manifest.depth.language,
        "connector": stored["connector"],
        "recipe": stored["recipe"],
    }
    return ParentAdapter(folder, manifest, inherited)


def stored_settings(manifest: Manifest) -> dict[str, Any]:
    """Return the settings that an adapter was trained with.

    An imported adapter stores no settings, and an old adapter lacks the newer settings. Both were
    trained with the paper's recipe, so the missing values are taken from that recipe.
    """
    paper_recipe = TrainConfig(data=Path(), out=Path()).for_manifest()
    known = {"model": manifest.base_model, "position": manifest.prompt.has_position}
    return paper_recipe | manifest.settings | known


def format_flags(settings: Mapping[str, object]) -> str:
    """Return settings as they are typed on the command line."""
    flags = [_format_flag(name, value) for name, value in settings.items()]
    return " ".join(flag for flag in flags if flag)


def describe_difference(name: str, existing: object, given: object) -> str:
    """Return the end of a sentence such as "The adapter has --rank 8, not --rank 4"."""
    existing_flag = _format_flag(name, existing)
    given_flag = _format_flag(name, given)
    if existing_flag and given_flag:
        return f"{existing_flag}, not {given_flag}"
    return existing_flag or f"no {given_flag}"


def _format_flag(name: str, value: object) -> str:
    """Return one setting as it is typed, or "" if the value is given by leaving the flag out."""
    if isinstance(value, bool):
        if value == getattr(TrainConfig, name, None):
            return ""
        return flag_name(name if value else f"no_{name}")
    if value in (None, [], ()):
        return ""
    words = value if isinstance(value, list | tuple) else [value]
    return " ".join([flag_name(name), *map(str, words)])
