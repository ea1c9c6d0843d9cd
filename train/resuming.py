"""Finds an earlier run in the output folder, and checks that it can be resumed.

A *checkpoint* is the saved state of an unfinished run. A *parent* is the adapter that
--from-adapter names. A *manifest* records an adapter's base model, settings and data.
"""

from dataclasses import dataclass
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.folders import has_unfinished_output
from showharness.run_file import require_replaceable_run_file
from showharness.train.checkpoints import (
    BEST_FOLDER,
    CHECKPOINT,
    LOGS_FOLDER,
    RUN_FILE,
    RUN_OUTPUTS,
    TrainState,
)
from showharness.train.config import (
    ParentAdapter,
    TrainConfig,
    describe_difference,
    stored_settings,
)
from showharness.train.inputs.selection import EpisodeSelection
from showharness.train.repeating import pinned_model
from showharness.train.settings import TrainSettings
from showharness.vlm.manifest import MANIFEST_FILE, MERGED_WEIGHTS_FILE, Manifest, weights_digest


@dataclass(frozen=True)
class EarlierRun:
    """The run that --resume found in the output folder."""

    manifest: Manifest
    checkpoint: TrainState | None
    """None if the run has finished."""


def find_earlier_run(settings: TrainSettings) -> EarlierRun | None:
    """Return the run to resume, or None if a new run can start in the output folder.

    Raises:
        ShowHarnessError: If the folder holds files that must not be replaced.
    """
    out = settings.out
    require_replaceable_run_file(out / RUN_FILE)
    names = {file.name for file in out.glob("[!.]*")} - {RUN_FILE}
    holds_a_run = MANIFEST_FILE in names or CHECKPOINT in names
    holds_only_leftovers = names <= {BEST_FOLDER, LOGS_FOLDER}
    if not holds_a_run and has_unfinished_output(out) and names <= {*RUN_OUTPUTS, LOGS_FOLDER}:
        return None  # a run was killed while it moved its first files into place
    if out.is_file() or not (holds_a_run or holds_only_leftovers) or MERGED_WEIGHTS_FILE in names:
        raise ShowHarnessError(f"{out} is in use. Choose a new or empty folder for --out.")
    if settings.resume:
        if CHECKPOINT in names:
            checkpoint = TrainState.read(out)
            return EarlierRun(checkpoint.manifest, checkpoint)
        return EarlierRun(Manifest.read(out), None) if MANIFEST_FILE in names else None
    if settings.overwrite or names <= {LOGS_FOLDER}:
        return None
    if CHECKPOINT in names:
        raise ShowHarnessError(
            f"{out} already holds a run that was stopped. Add --resume to continue it, "
            "or --overwrite to start again."
        )
    raise ShowHarnessError(
        f"{out} already holds an adapter. Choose another --out, or add --overwrite to replace it."
    )


def require_same_run(
    resumed: Manifest,
    config: TrainConfig,
    selection: EpisodeSelection,
    parent: ParentAdapter | None,
) -> None:
    """Refuse to resume a run that began with another parent, other settings or other data."""
    parent_digest = weights_digest(parent.folder) if parent else None
    if resumed.parent != parent_digest:
        raise ShowHarnessError(
            f"The run in {config.out} started from other weights. Resume with the "
            "--from-adapter that it started with, if any, or choose another --out."
        )
    current = config.for_manifest() | {"model": config.model}
    for name, stored in stored_settings(resumed).items():
        if name == "model" and config.base_model:
            continue  # the model has moved, and its fingerprint is checked when it is loaded
        if name == "model" and config.model == pinned_model(resumed):
            continue  # train.toml names the model with its commit
        if current.get(name) != stored:
            difference = describe_difference(name, stored, current.get(name))
            hint = " If the model has moved, add --base-model." if name == "model" else ""
            raise ShowHarnessError(
                f"The run in {config.out} has {difference}. Resume with the flags that it "
                f"started with, or choose another --out.{hint}"
            )
    digest = selection.survey.digest.hexdigest()
    if resumed.episodes != selection.episode_ids() or resumed.data_digest not in (None, digest):
        raise changed_data_error(config.out)


def changed_data_error(out: Path) -> ShowHarnessError:
    """Return the error for a run in `out` that is resumed on other data."""
    return ShowHarnessError(
        f"The data has changed since the run in {out} began. To learn from the new data, "
        f"use --from-adapter {out} and another --out."
    )
