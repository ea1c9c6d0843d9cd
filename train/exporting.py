"""Exports a tuned model as an ordinary model folder, which transformers and vLLM can load."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from showharness.errors import ShowHarnessError, one_line
from showharness.folders import staged_output
from showharness.hub import resolve_folder
from showharness.vlm.adapter import load_merged_model
from showharness.vlm.backbone import Backbone
from showharness.vlm.base_folder import locate_base_model, without_local_path
from showharness.vlm.chat_format import stop_thinking_by_default
from showharness.vlm.manifest import MANIFEST_FILE, MERGED_WEIGHTS_FILE, locate_adapter
from showharness.vlm.prompt import PromptSpec


def export_merged(adapter: Path, out: Path, base_model: str | None = None) -> None:
    """Merge an adapter into its base model, and write the result to the new folder `out`.

    The weights are merged because vLLM can load a Qwen3.5 adapter and then silently ignore it.
    `base_model` is the folder or Hub id of the base model, if it has moved.
    """
    folder, manifest = locate_adapter(adapter)
    if manifest.merged:
        raise ShowHarnessError(f"{adapter} is an export already. Copy the folder.")
    with staged_output(out, "export", last=MANIFEST_FILE) as staging:
        backbone = load_merged_model(folder, manifest, torch.device("cpu"), base_model)
        _match_generation_to_training(backbone, manifest.prompt)
        base_name = Path(locate_base_model(manifest, base_model))
        base = resolve_folder(base_name, "model", ["*.safetensors"], backbone.revision)
        try:
            # The shard size is larger than any model, so that all the weights go into one file.
            backbone.model.save_pretrained(staging, max_shard_size="1000GB")
            _restore_mtp_tensors(base, staging / MERGED_WEIGHTS_FILE)
        except SafetensorError as error:
            raise ShowHarnessError(f"Cannot write to {out}: {one_line(error)}.") from error
        backbone.processor.save_pretrained(staging)
        backbone.processor.image_processor.save_pretrained(staging)  # older loaders need this file
        without_local_path(manifest).model_copy(update={"merged": True}).write(staging)


def _match_generation_to_training(backbone: Backbone, spec: PromptSpec) -> None:
    """Make transformers' `generate` begin and end an answer as the model learnt to."""
    stop_thinking_by_default(backbone.processor, spec.template)
    if spec.answer_end:
        generation = backbone.model.generation_config
        ends = generation.eos_token_id
        others = [ends] if isinstance(ends, int) else ends or []
        answer_end = backbone.processor.tokenizer.convert_tokens_to_ids(spec.answer_end)
        generation.eos_token_id = list(dict.fromkeys([answer_end, *others]))


def _restore_mtp_tensors(base: Path, merged: Path) -> None:
    """Copy Qwen's multi-token prediction tensors from the base model's folder into the export.

    transformers drops them, but the model's configuration tells vLLM to expect them.
    """
    mtp_tensors: dict[str, torch.Tensor] = {}
    for shard in base.glob("*.safetensors"):
        with safe_open(shard, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                if name.startswith("mtp."):
                    mtp_tensors[name] = file.get_tensor(name)
    if mtp_tensors:
        complete = merged.with_suffix(".whole")  # `merged` is read while this is written
        with safe_open(merged, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            save_file(tensors | mtp_tensors, complete, {"format": "pt"})
        complete.replace(merged)
