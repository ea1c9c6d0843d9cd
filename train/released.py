"""Gives one of the original Show-Harness's adapters a manifest, so that it runs like ours."""

import shutil
from pathlib import Path

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

from showharness.data.exchange.directions import ROBOTS
from showharness.data.store import require_vacant
from showharness.errors import ShowHarnessError, reason
from showharness.hub import local_folder
from showharness.text import read_text
from showharness.train.checkpoints import RunFolder
from showharness.units import SHIFTS, STEP_M, STEP_RAD, Unit
from showharness.vlm.backbone import Qwen
from showharness.vlm.loading import canonical_name
from showharness.vlm.manifest import PEFT_FILES, Manifest, weights_digest
from showharness.vlm.prompt import PromptSpec

CHAT = "chat_template.jinja"
CAMERAS, PICTURE_SIZE, HISTORY = ("scene", "wrist"), 256, 5
NAMES = [unit.value for unit in (*SHIFTS, Unit.GRASP, Unit.RELEASE, Unit.DONE)]


def import_adapter(source: Path, subfolder: str, prompt: Path, model: str, out: Path) -> None:
    text = _request(prompt)
    require_vacant(out)
    files = [Path(subfolder, name).as_posix() for name in (*PEFT_FILES, CHAT)]
    root = local_folder(source, "model", files)
    if missing := [file for file in files if not (root / file).is_file()]:
        raise ShowHarnessError(
            f"{source} lacks {', '.join(missing)}. Give the folder of one released adapter, or "
            "name it with --subfolder, such as qwen3_5_2b."
        )
    spec = PromptSpec(
        template=_template(root / subfolder / CHAT, text),
        picture=Qwen.picture_markup((PICTURE_SIZE // Qwen.picture_step) ** 2),
        answer_lead=Qwen.answer_lead,
        answer_end=Qwen.answer_end,
        cameras=CAMERAS,
        picture_size=PICTURE_SIZE,
        history=HISTORY,
        spellings=dict(zip(ROBOTS["sim"].convert(NAMES, ()), NAMES, strict=True)),
        only_shifts=True,
    )
    manifest = Manifest(
        base_model=canonical_name(model),
        parent=weights_digest(root / subfolder),
        arms=1,
        step_m=STEP_M,
        step_rad=STEP_RAD,
        prompt=spec,
    )

    def write(staging: Path) -> None:
        for name in PEFT_FILES:
            shutil.copyfile(root / subfolder / name, staging / name)
        manifest.write(staging)

    out.mkdir(parents=True, exist_ok=True)
    RunFolder(out, replacing=False).publish(write)


def _request(prompt: Path) -> str:
    text = "\n".join(read_text(prompt).splitlines()).strip()
    if "{task}" not in text or "{recent_moves}" not in text:
        raise ShowHarnessError(
            f"{prompt} lacks {{task}} or {{recent_moves}}. Give the original's "
            "prompts/v3/mvtoken_generator_lite.txt."
        )
    return text.replace("{recent_moves}", "{history}")


def _template(chat: Path, request: str) -> str:
    """The adapter's own chat template, which unlike Qwen's adds no think block."""
    content = [*[{"type": "image"}] * len(CAMERAS), {"type": "text", "text": request}]
    try:
        text = render_jinja_template(
            [[{"role": "user", "content": content}]],
            chat_template=read_text(chat),
            add_generation_prompt=True,
        )[0][0]
    except (TemplateError, TypeError) as error:
        raise ShowHarnessError(f"Cannot use {chat}: {reason(error)}. Copy it again.") from error
    if (pictures := Qwen.picture_markup(1) * len(CAMERAS)) not in text:
        raise ShowHarnessError(f"{chat} is not a Qwen3.5 template. Choose a Qwen3.5 adapter.")
    return str(text.replace(pictures, "{pictures}", 1))
