"""Makes `train.toml`, the run file that repeats a training, and notices changed data."""

from dataclasses import asdict

from showharness.hub import split_revision
from showharness.progress import print_status
from showharness.run_file import format_run_file
from showharness.train.config import TrainConfig
from showharness.train.step_memory import MemoryPlan
from showharness.vlm.manifest import Manifest


def train_file_text(config: TrainConfig, manifest: Manifest, plan: MemoryPlan | None = None) -> str:
    """Return the text of `train.toml`, with all that the recipe and this machine have decided.

    The micro-batch and the number of threads are in it because they change the rounding.
    """
    values = asdict(config) | {"data": config.datasets, "data_digest": manifest.data_digest}
    if config.from_adapter:  # the parent decides the model and its commit
        values |= {"model": None, "base_model": config.base_model and config.model}
    else:
        model = config.model if config.base_model else pinned_model(manifest)
        values |= {"model": model, "base_model": None}
    if plan:
        values |= {"micro_batch": plan.part_size, "gradient_checkpointing": plan.recompute}
    if manifest.provenance and manifest.provenance.device.startswith("CPU"):
        values["threads"] = manifest.provenance.threads
    return format_run_file("train", values)


def pinned_model(manifest: Manifest) -> str:
    """Return the base model's folder, or its Hub id as OWNER/NAME@COMMIT."""
    if not manifest.base_revision:
        return manifest.base_model
    return f"{split_revision(manifest.base_model)[0]}@{manifest.base_revision}"


def warn_of_changed_data(config: TrainConfig, digest: str) -> None:
    """Say so if the run repeats another, and the data's hash is not that run's."""
    if config.data_digest not in (None, digest):
        print_status(
            "The data changed since the run that this one repeats, so the weights will differ. "
            f"Its fingerprint was {config.data_digest:.12}, and is now {digest:.12}."
        )
