"""Writes an adapter's model card: the README.md that the Hub shows."""

import math
from datetime import timedelta
from pathlib import Path

from showharness.hub import split_revision
from showharness.train.config import format_flags
from showharness.vlm.backbone import Backbone
from showharness.vlm.manifest import FULL_DEPTH, Manifest, Provenance


def model_card(backbone: Backbone, manifest: Manifest) -> str:
    """Return the card in Markdown, with the metadata that the Hub reads at its top."""
    if Path(manifest.base_model).is_absolute():  # the card must not reveal a local path
        base_name = f"./{Path(manifest.base_model).name}"
        base_metadata = ""
    else:
        base_name = manifest.base_model
        repository, _ = split_revision(manifest.base_model)
        base_metadata = f"base_model: {repository}\n"
    rows = {
        "Base model": base_name,
        "Revision": manifest.base_revision or "not known",
        "Started from": f"an adapter, SHA-256 {manifest.parent}" if manifest.parent else "scratch",
        "Arms and cameras": f"{manifest.arms}; {', '.join(manifest.prompt.cameras)}",
        "Step": f"{100 * manifest.step_m:g} cm, {math.degrees(manifest.step_rad):.3g}°",
        **{f"{split.title()} episodes": len(ids) for split, ids in manifest.episodes.items()},
        **{name: f"{value:.5g}" for name, value in manifest.training.items()},
        "Flags": f"`{format_flags(manifest.settings)}`",
        "Fingerprint of the data": manifest.data_digest or "not known",
        **(_provenance_rows(manifest.provenance) if manifest.provenance else {}),
    }
    table = "".join(f"| {name} | {value} |\n" for name, value in rows.items())
    return (
        f"---\n{base_metadata}"
        "library_name: peft\npipeline_tag: robotics\ntags: [showharness, lora]\n---\n"
        "# A robot policy in semantic units\n\n"
        "A LoRA adapter, trained with showharness. From pictures and an instruction it chooses one "
        "unit for each arm, such as `MV_LEFT` or `GRASP`. `showharness.json` holds its prompt.\n\n"
        "```sh\nshowharness run --rig RIG --task TASK --policy THIS_ADAPTER\n```\n\n"
        "These lines load it with stock transformers and PEFT:\n\n"
        f"```python\n{_stock_loading_code(backbone, manifest, base_name)}```\n\n"
        "`showharness export` writes a merged model whose processor and `generate` are set up as "
        "in training.\n\n"
        "Accuracy is the share of recorded steps whose whole answer the model writes correctly. "
        "The confusion matrix counts its choices among the legal units. Neither is a success rate: "
        "measure that with `showharness eval`.\n\n"
        f"| | |\n|---|---|\n{table}\n"
        "![Loss and accuracy](training.png)\n\n![Labels against choices](confusion.png)\n"
    )


def _provenance_rows(made: Provenance) -> dict[str, str]:
    resumes = f", with {made.resumes} resume(s)" if made.resumes else ""
    return {
        "Device": f"{made.device}; {made.processes} process(es) of {made.threads} thread(s)",
        "Precision": f"{made.precision}, on the {'fast' if made.fast_path else 'stock'} path",
        "Time taken": f"{timedelta(seconds=round(made.seconds))}{resumes}",
        "Versions": ", ".join(f"{name} {version}" for name, version in made.versions.items()),
    }


def _stock_loading_code(backbone: Backbone, manifest: Manifest, base_name: str) -> str:
    """Return the lines of Python that load the adapter without showharness."""
    name, _ = split_revision(base_name)
    lines = [
        "from peft import PeftModel",
        "from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor",
        "",
        f"base, revision = {name!r}, {manifest.base_revision!r}",
        "processor = AutoProcessor.from_pretrained(base, revision=revision)",
        "config = AutoConfig.from_pretrained(base, revision=revision)",
    ]
    if backbone.family and manifest.depth != FULL_DEPTH:
        config = backbone.model.config
        vision_key = backbone.family.vision_depth_key
        lines += [
            "# The adapter fits only the model's first layers.",
            "# transformers will list the weights of the other layers as unexpected.",
            f"config.vision_config.{vision_key} = {getattr(config.vision_config, vision_key)}",
            f"config.text_config.num_hidden_layers = {config.text_config.num_hidden_layers}",
        ]
        if hasattr(config.text_config, "layer_types"):
            lines.append(f"config.text_config.layer_types = {config.text_config.layer_types!r}")
    lines += [
        "model = AutoModelForImageTextToText.from_pretrained(base, revision=revision, "
        "config=config)",
        "model = PeftModel.from_pretrained(model, 'THIS_ADAPTER')",
    ]
    return "".join(f"{line}\n" for line in lines)
