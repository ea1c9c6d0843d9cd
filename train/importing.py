"""Imports an adapter that the original Show-Harness released, by giving it a manifest.

The *manifest* is our file that records an adapter's base model and prompt. "The original" is the
code that was published with the Show-Harness paper.
"""

import shutil
from pathlib import Path

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

from showharness.data.exchange.directions import ROBOT_DIRECTIONS
from showharness.errors import ShowHarnessError, one_line
from showharness.folders import staged_output
from showharness.hub import resolve_folder
from showharness.text import read_text
from showharness.units import DEFAULT_STEP_M, DEFAULT_STEP_RAD, TRANSLATIONS, Unit
from showharness.vlm.base_folder import model_fingerprint
from showharness.vlm.loading import canonical_model_name
from showharness.vlm.manifest import MANIFEST_FILE, PEFT_FILES, Manifest, weights_digest
from showharness.vlm.prompt import MAX_TEMPLATE_LENGTH, PromptSpec

CHAT_TEMPLATE_FILE = "chat_template.jinja"

# What the released adapters were trained with.
CAMERAS = ("scene", "wrist")
PICTURE_SIZE = 256
PICTURE_TOKENS = 64
HISTORY = 5
UNIT_NAMES = [unit.value for unit in (*TRANSLATIONS, Unit.GRASP, Unit.RELEASE, Unit.DONE)]


def import_adapter(source: Path, subfolder: str, prompt: Path, model: str, out: Path) -> None:
    """Copy a released adapter to `out`, with a manifest that lets it run like our adapters.

    Args:
        source: A folder or a Hub id.
        subfolder: The adapter's folder inside `source`, or "".
        prompt: The original's prompt file.
        model: The Qwen3.5 model that the adapter was trained on.
        out: A new folder.
    """
    request = _read_request(prompt)
    files = [Path(subfolder, name).as_posix() for name in (*PEFT_FILES, CHAT_TEMPLATE_FILE)]
    root = resolve_folder(source, "model", files)
    missing = [file for file in files if not (root / file).is_file()]
    if missing:
        raise ShowHarnessError(
            f"{source} lacks {', '.join(missing)}. Give the folder of one released adapter, or "
            "name it with --subfolder, such as qwen3_5_2b."
        )
    spec = PromptSpec(
        template=_render_chat(root / subfolder / CHAT_TEMPLATE_FILE, request),
        picture=_picture_markup(PICTURE_TOKENS),
        answer_lead="",
        answer_end="<|im_end|>",
        cameras=CAMERAS,
        picture_size=PICTURE_SIZE,
        history=HISTORY,
        # Our units are spelt with the original's names, some of whose directions are reversed.
        spellings=dict(
            zip(ROBOT_DIRECTIONS["sim"].convert(UNIT_NAMES, ()), UNIT_NAMES, strict=True)
        ),
        only_shifts=True,
    )
    manifest = Manifest(
        base_model=canonical_model_name(model),
        base_fingerprint=model_fingerprint(canonical_model_name(model)),
        parent=weights_digest(root / subfolder),
        arms=1,
        step_m=DEFAULT_STEP_M,
        step_rad=DEFAULT_STEP_RAD,
        prompt=spec,
    )
    with staged_output(out, "import", last=MANIFEST_FILE) as staging:
        for name in PEFT_FILES:
            shutil.copyfile(root / subfolder / name, staging / name)
        manifest.write(staging)


def _picture_markup(tokens: int) -> str:
    return f"<|vision_start|>{'<|image_pad|>' * tokens}<|vision_end|>"


def _read_request(prompt: Path) -> str:
    """Return the text of the original's prompt file, with our name for its history field."""
    text = "\n".join(read_text(prompt).splitlines()).strip()
    if "{task}" not in text or "{recent_moves}" not in text:
        raise ShowHarnessError(
            f"{prompt} lacks {{task}} or {{recent_moves}}. Give the original's "
            "prompts/v3/mvtoken_generator_lite.txt."
        )
    return text.replace("{recent_moves}", "{history}")


def _render_chat(chat: Path, request: str) -> str:
    """Wrap the request in the adapter's chat template, which lacks Qwen's `<think>` block."""
    content = [*[{"type": "image"}] * len(CAMERAS), {"type": "text", "text": request}]
    try:
        text = render_jinja_template(
            [[{"role": "user", "content": content}]],
            chat_template=read_text(chat),
            add_generation_prompt=True,
        )[0][0]
    except (TemplateError, TypeError) as error:
        raise ShowHarnessError(f"Cannot use {chat}: {one_line(error)}. Copy it again.") from error
    pictures = _picture_markup(1) * len(CAMERAS)
    if pictures not in text:
        raise ShowHarnessError(f"{chat} is not a Qwen3.5 template. Choose a Qwen3.5 adapter.")
    if len(text) > MAX_TEMPLATE_LENGTH:
        raise ShowHarnessError(
            f"With {chat}, the prompt has more than {MAX_TEMPLATE_LENGTH:,} characters. Check that "
            "file and --prompt-file."
        )
    return str(text.replace(pictures, "{pictures}", 1))
