import signal
from dataclasses import replace

import pytest
import torch
import transformers as hf
from peft import PeftModel
from tiny_models import FIXTURES

from showharness import ArmState, Observation, ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.evaluation import evaluate
from showharness.deploy.policies import load_model
from showharness.train.exporting import export_merged
from showharness.train.optimisers import MUON_MOMENTUM, Muon
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.units import legal_next_units
from showharness.vlm.fast.backbone import SmolVLMBackbone
from showharness.vlm.manifest import FULL_DEPTH, Manifest, ModelDepth, weights_digest
from showharness.vlm.prompt import fill_template


@pytest.mark.slow
def test_smolvlm_takes_it_for_the_flags_that_are_left_out(cli, lift_data, smolvlm, tmp_path):
    def trained(name, *flags):
        cli("train --data", lift_data, "--out", tmp_path / name, *flags)
        return Manifest.read(tmp_path / name)

    small = trained("small", "--model", smolvlm, "--max-steps", 1, "--history", 5)
    assert (small.depth, small.prompt.picture_size) == (ModelDepth(vision=1, language=2), 128)
    assert (small.prompt.history, small.settings["optimiser"]) == (5, "muon")
    child = trained("child", "--from-adapter", tmp_path / "small", "--max-steps", 1)
    assert (child.depth, child.prompt, child.settings) == (
        small.depth,
        small.prompt,
        small.settings | {"cameras": ["scene", "wrist"]},
    )
    for name, flags in {
        "paper": "--max-steps 1 --recipe paper",
        "untuned": "--max-steps 0",
    }.items():
        paper = trained(name, "--model", smolvlm, *flags.split())
        assert (paper.depth, paper.settings["learning_rate"]) == (FULL_DEPTH, 1e-4)
        assert Unit.GRASP.effect in paper.prompt.template


@pytest.mark.slow
def test_a_run_from_before_there_were_recipes_resumes(quick, smolvlm):
    manifest = train(replace(quick, model=smolvlm, recipe="paper"))
    new = {"recipe", "prompt", "optimiser", "vision_layers", "language_layers", "connector"}
    older = {name: value for name, value in manifest.settings.items() if name not in new}
    manifest.model_copy(update={"settings": older}).write(quick.out)
    assert train(replace(quick, model=smolvlm, resume=True)).depth == FULL_DEPTH


@pytest.mark.slow
def test_a_small_run_of_the_first_release_keeps_its_settings(lift_data, smolvlm, tmp_path):
    later = {"hindsight": "off", "mirror": "off", "connector": "off"}  # 0.1.0 did not store these
    values = {"batch_size": 64, "learning_rate": 2e-3, "language_layers": 4, "augment": 0} | later
    settings = TrainSettings(lift_data, tmp_path / "old", smolvlm, max_steps=1, resume=True)
    manifest = train(replace(settings, **values))
    stored = {name: value for name, value in manifest.settings.items() if name not in later}
    manifest.model_copy(update={"settings": stored}).write(settings.out)

    assert train(settings).settings == stored
    child = train(replace(settings, out=tmp_path / "child", from_adapter=settings.out))
    assert child.settings == manifest.settings | {"cameras": ["scene", "wrist"]}


def test_more_layers_than_the_model_has_are_refused(quick):
    with pytest.raises(ShowHarnessError, match="--language-layers must be between 0 and 3"):
        train(replace(quick, language_layers=4))


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize("data", ["lift_data", "handover_data"])
def test_stock_peft_on_the_first_layers_gives_the_same_scores(data, smolvlm, tmp_path, request):
    data, out = request.getfixturevalue(data), tmp_path / "adapter"
    with torch.enable_grad():
        spec = train(TrainSettings(data, out, smolvlm, max_steps=3, batch_size=4)).prompt
    export_merged(out, tmp_path / "export")
    config, processor = (k.from_pretrained(smolvlm) for k in (hf.AutoConfig, hf.AutoProcessor))
    config.vision_config.num_hidden_layers, config.text_config.num_hidden_layers = 1, 2
    base = hf.AutoModelForImageTextToText.from_pretrained(smolvlm, config=config)
    pixels, stock = (
        SmolVLMBackbone(base, processor, spec.picture_size).pixel_inputs,
        PeftModel.from_pretrained(base, out),
    )

    episode = read_episodes(data)[0]
    batch = [step.observation for step in episode.steps()[:2]]
    for folder in (out, tmp_path / "export"):
        decisions = load_model(str(folder), episode.header.setup, 1).decide(batch)
        for seen, decision in zip(batch, decisions, strict=True):
            text = fill_template(
                spec.template, pictures=spec.picture * len(spec.cameras), **spec.fields(seen)
            )
            for arm, scores in enumerate(decision.probabilities):
                ids = processor.tokenizer(text, return_tensors="pt").input_ids
                logits = stock(input_ids=ids, **pixels(spec.pictures(seen))).logits[0, -1]
                words = [
                    f" {spec.spellings[unit]}" for unit in legal_next_units(decision.action[:arm])
                ]
                legal = [token for (token,) in processor.tokenizer(words).input_ids]
                assert [*scores.values()] == pytest.approx(logits[legal].softmax(0), abs=1e-4)
                text += f" {spec.spellings[decision.action[arm]]}"


@pytest.mark.slow
def test_qwen_takes_each_part_and_resumes_with_muon(quick, tmp_path, monkeypatch):
    parts = {"prompt": "compact", "optimiser": "muon", "language_layers": 2, "resume": True}
    quick, step, calls = replace(quick, **parts), Muon.step, []
    whole = train(replace(quick, out=tmp_path / "whole"))

    def stopping(*arguments):
        calls.append(1)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        step(*arguments)

    monkeypatch.setattr(Muon, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(quick)
    assert train(quick).identity() == whole.identity()
    assert weights_digest(quick.out) == weights_digest(tmp_path / "whole")
    assert evaluate("sim-franka", "lift", quick.out, range(2), max_steps=2).episodes == 2


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_is_torchs(shape):
    torch.manual_seed(0)
    ours, theirs = torch.zeros(shape), torch.zeros(shape)
    options = {"momentum": MUON_MOMENTUM, "weight_decay": 0, "adjust_lr_fn": "match_rms_adamw"}
    muon, stock = Muon([ours], torch.float32), torch.optim.Muon([theirs], 1, **options)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        muon.step(1)
        stock.step()
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # torch's is in bfloat16


def test_a_version_1_manifest_of_a_shortened_model_opens_whole():
    text = (FIXTURES / "manifest-v1-short.json").read_text()
    manifest = Manifest.model_validate_json(text)
    assert (manifest.depth.vision, manifest.model_dump_json(indent=2) + "\n") == (3, text)


@pytest.mark.parametrize(
    ("prompt", "state"),
    [("compact", "-12 ? 7 open"), ("chat", "At x -12 cm, y ? cm. Height 7 cm, open")],
)
def test_the_position_reaches_the_prompt_and_stays_with_the_adapter(prompt, state, quick):
    spec = train(replace(quick, max_steps=0, position=True, prompt=prompt)).prompt
    arm = ArmState((-0.121, float("nan"), 0.07, 1, 0, 0, 0), (), 0.08, False)
    assert spec.fields(Observation("Lift.", "", {}, (arm,)))["state"] == state
    child = replace(quick, max_steps=0, out=quick.out.with_name("child"), from_adapter=quick.out)
    assert train(child).prompt == spec
    with pytest.raises(ShowHarnessError, match="has --position"):
        train(replace(quick, max_steps=0, prompt=prompt, resume=True))
