"""What a run starts from: an empty folder, its own checkpoint, or another adapter."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from showharness.errors import ShowHarnessError
from showharness.train.checkpoints import BEST, CHECKPOINT, Progress
from showharness.train.recipes import BY_FAMILY, Recipe
from showharness.train.selection import Selection
from showharness.train.settings import TrainSettings, as_flag
from showharness.vlm.adapter import read_config
from showharness.vlm.base_folder import locate_base
from showharness.vlm.loading import canonical_name, load_config
from showharness.vlm.manifest import MANIFEST, MERGED, Manifest, weights_digest

INHERITED = (
    "model",
    "rank",
    "cameras",
    "picture_size",
    "history",
    "conventions",
    "recipe",
    "position",
)


def earlier_run(settings: TrainSettings) -> Progress | Manifest | None:
    """To resume: a checkpoint, or the manifest of a run that finished. Else `out` must be free."""
    out = settings.out
    names = {file.name for file in out.glob("[!.]*")}
    ours = names & {MANIFEST, CHECKPOINT} or names <= {BEST, "logs"}
    if out.is_file() or not ours or MERGED in names:
        raise ShowHarnessError(f"{out} is in use. Choose a new or empty folder for --out.")
    if settings.resume and CHECKPOINT in names:
        return Progress.read(out)
    if settings.resume:
        return Manifest.read(out) if MANIFEST in names else None
    if names - {"logs"} and not settings.overwrite:
        state = "a run that was stopped. Add --resume" if CHECKPOINT in names else ""
        raise ShowHarnessError(
            f"{out} already holds {state or 'an adapter. Choose another --out'}, "
            "or add --overwrite to start anew."
        )
    return None


def require_same(
    earlier: Manifest, settings: TrainSettings, selection: Selection, parent: Path | None
) -> None:
    if earlier.parent != (parent and weights_digest(parent)):
        raise ShowHarnessError(
            f"The run in {settings.out} started from other weights. Resume with the "
            "--from-adapter that it started with, if any, or choose another --out."
        )
    now = settings.record() | {"model": canonical_name(settings.model)}
    stated = {"model": earlier.base_model, "position": earlier.prompt.has_position}
    for name, then in (earlier.settings | stated).items():
        if now.get(name) != then:
            raise ShowHarnessError(
                f"The run in {settings.out} has {_contrast(name, then, now.get(name))}. Resume "
                "with the flags that it started with, or choose another --out."
            )
    digest = selection.survey.digest.hexdigest()
    if earlier.episodes != selection.ids() or earlier.data_digest not in (None, digest):
        raise other_data(settings)


def other_data(settings: TrainSettings) -> ShowHarnessError:
    return ShowHarnessError(
        f"The data has changed since the run in {settings.out} began. To learn from the new data, "
        f"use --from-adapter {settings.out} and another --out."
    )


def inherit(settings: TrainSettings, folder: Path, start: Manifest) -> TrainSettings:
    """An adapter that is continued brings its model, its rank and its prompt."""
    if start.merged or folder.resolve() == settings.out.resolve():
        raise ShowHarnessError("--from-adapter takes an adapter, not an export, and not --out.")
    own: dict[str, Any] = {
        "model": locate_base(start),
        "rank": read_config(folder).r,
        "cameras": start.prompt.cameras,
        "picture_size": start.prompt.picture_size,
        "history": start.prompt.history,
        "conventions": start.settings.get("conventions", True),
        "prompt": start.settings.get("prompt", "chat"),
        "position": start.prompt.has_position,
        "vision_layers": start.depth.vision,
        "language_layers": start.depth.language,
    }
    for name, value in own.items():
        asked = canonical_name(settings.model) if name == "model" else getattr(settings, name)
        if asked not in (value, getattr(TrainSettings, name)):
            raise ShowHarnessError(
                f"The adapter {folder} has {_contrast(name, value, asked)}. Leave the flag out."
            )
    return replace(settings, **own)


def usual_recipe(settings: TrainSettings, known: Manifest | None) -> Recipe:
    """That of the run or the adapter which goes on. An untuned baseline needs the whole model."""
    if known:
        return "small" if known.settings.get("recipe") == "small" else "paper"
    if settings.recipe or settings.max_steps == 0:
        return "paper"
    return BY_FAMILY.get(load_config(canonical_name(settings.model))[0].model_type, "paper")


def inherited(settings: TrainSettings) -> str:
    """Said aloud, as a flag that was given its default value looks like one left out."""
    kept = (as_flag(name, getattr(settings, name)) for name in INHERITED)
    return f"Going on from {settings.from_adapter}, with its {' '.join(filter(None, kept))}."


def _contrast(name: str, has: object, asked: object) -> str:
    own, other = as_flag(name, has), as_flag(name, asked)
    return f"{own}, not {other}" if own and other else own or f"no {other}"
