"""Small inputs that would cost much memory or time. Each command runs under a cap on both."""

import json
import resource
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from tiny_models import FIXTURES
from transformers import AutoTokenizer

from showharness import ShowHarnessError
from showharness.data.episodes import read_episodes
from showharness.vlm.manifest import MANIFEST_FILE, PEFT_CONFIG_FILE, Manifest
from showharness.vlm.tokens import PromptTokenizer

EXPERT = "run --rig sim-franka --task lift --policy expert"
TOML_FILES = {
    "nested": ("a = " + "[" * 10_000, "nested too deeply"),
    "deep": ("[left" + ".a" * 499 + "]\n" + "a." * 499 + "a = 1", "nested too deeply"),
    "dotted": ("a." * 30_000 + "a = 1", "line 1 has more than 500 dots"),
    "long": (f'[[rules]]\ndo = "{"x " * 400_000}"', "more than 100,000 characters"),
    "many": (f'[[rules]]\ndo = "{"x " * 40_000}"', "of the wrong kind"),
}


def capped_refusal(command, *more):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1_200_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    arguments = [sys.executable, "-m", "showharness.cli", *command.split(), *map(str, more)]
    result = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=cap)
    assert (result.returncode, len(result.stderr) < 1000) == (1, True), result.stderr[-1000:]
    return result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("rig check --rig", "nested"),
        ("record --rig sim-franka --task lift --out {out} --keys", "deep"),
        (f"{EXPERT} --harness", "dotted"),
        (f"{EXPERT} --harness", "long"),
        (f"{EXPERT} --harness", "many"),
    ],
)
def test_a_costly_toml_file_is_refused(command, kind, tmp_path):
    text, message = TOML_FILES[kind]
    (file := tmp_path / "file.toml").write_text(text)
    assert message in capped_refusal(command.format(out=tmp_path / "data"), file)


@pytest.mark.slow
def test_a_huge_picture_in_a_small_file_is_not_imported(tmp_path):
    source = shutil.copytree(FIXTURES / "alpaca-v1", tmp_path / "source")
    Image.new("1", (13_000, 13_000)).save(next(source.rglob("*.png")))
    assert "40 million pixels" in capped_refusal("data import", source, "--out", tmp_path / "data")
    assert read_episodes(tmp_path / "data") == []


def test_an_adapter_with_a_huge_rank_is_refused(adapter, refusal, tmp_path):
    command = f"run --rig sim-franka --task lift --max-steps 1 --policy {tmp_path}"
    shutil.copytree(adapter, tmp_path, dirs_exist_ok=True)
    config = json.loads((adapter / PEFT_CONFIG_FILE).read_text())
    (tmp_path / PEFT_CONFIG_FILE).write_text(json.dumps(config | {"r": 10**12}))
    assert "r: Input should be less than or equal to 1024" in refusal(command)


def test_an_adapter_with_a_huge_template_is_refused(adapter, tmp_path):
    command = f"run --rig sim-franka --task lift --max-steps 1 --policy {tmp_path}"
    shutil.copytree(adapter, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((adapter / MANIFEST_FILE).read_text())
    manifest["prompt"]["template"] += " x" * 50_000
    (tmp_path / MANIFEST_FILE).write_text(json.dumps(manifest))
    assert "prompt.template: String should have at most 20000" in capped_refusal(command)


def test_a_short_template_cannot_make_a_huge_prompt(adapter, smolvlm, lift_data):
    spec = Manifest.read(adapter).prompt
    spec = spec.model_copy(update={"template": spec.template + " {task}" * 2500})
    tokens = PromptTokenizer(AutoTokenizer.from_pretrained(smolvlm), spec)
    with pytest.raises(ShowHarnessError, match="more than 8,192 tokens"):
        tokens.encode_prompt(read_episodes(lift_data)[0].steps()[0].observation)
