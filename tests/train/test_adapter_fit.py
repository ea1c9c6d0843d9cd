"""An adapter runs only on what it learnt, or says why not."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers as hf
from peft import PeftModel
from safetensors.torch import load_file, save_file
from tiny_models import FIXTURES, SMOLVLM

from showharness import Decision, ShowHarnessError, Unit
from showharness.data import editing
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import read_episodes
from showharness.deploy.evaluation import evaluate
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.train import pushing
from showharness.train.inputs.selection import select_episodes
from showharness.train.trainer import train
from showharness.vlm.loading import load_config
from showharness.vlm.manifest import MANIFEST_FILE, PEFT_CONFIG_FILE, Manifest

RUN = "run --rig sim-franka --task lift --max-steps 1 --policy"


@pytest.fixture
def untuned(quick, lift_data, tmp_path):
    """Settings for a copy of the data. No step is needed to see what an adapter notes of it."""
    return replace(quick, data=shutil.copytree(lift_data, tmp_path / "data"), max_steps=0)


@pytest.fixture
def own_base(untuned, tmp_path):
    settings = replace(untuned, model=shutil.copytree(untuned.model, tmp_path / "private" / "base"))
    train(settings)
    return settings, Path(settings.model, "model.safetensors")


def edit(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))


def test_a_base_model_without_its_vision_weights_is_refused(own_base, refusal):
    settings, file = own_base
    save_file({k: v.clone() for k, v in load_file(file).items() if "visual" not in k}, file)
    assert "of its weights, such as model.visual" in refusal(RUN, settings.out)
    with pytest.raises(ShowHarnessError, match="of its weights"):
        train(replace(settings, overwrite=True))


def test_a_base_model_with_other_weights_is_refused(own_base, refusal, tmp_path):
    settings, file = own_base
    save_file({name: 2 * weight for name, weight in load_file(file).items()}, file)
    assert "not the one that the adapter was trained on" in refusal(RUN, settings.out)
    with pytest.raises(ShowHarnessError, match="not the one"):
        train(replace(settings, from_adapter=settings.out, out=tmp_path / "next"))


@pytest.mark.slow
def test_what_is_shared_names_no_local_path_and_still_runs(
    own_base, cli, refusal, tmp_path, monkeypatch
):
    settings, pushed = own_base[0], tmp_path / "pushed"
    monkeypatch.setattr(
        pushing, "upload_folder", lambda folder, *_: str(shutil.copytree(folder, pushed))
    )
    cli("push", settings.out)
    assert (settings.out / "train.toml").exists()
    assert not (pushed / "train.toml").exists()
    cli("export", pushed, "--out", exported := tmp_path / "exported")
    for file in (*pushed.iterdir(), *exported.iterdir()):
        assert b"private" not in file.read_bytes(), file.name
    monkeypatch.setenv("SHOWHARNESS_CACHE", str(tmp_path / "another-machine"))
    assert "a local model, base" in refusal(RUN, pushed)
    monkeypatch.chdir(tmp_path / "private")
    assert "1 step" in cli(RUN, pushed)


@pytest.mark.slow
def test_an_adapter_that_needs_subtasks_never_runs_without(untuned, cli, refusal, tmp_path):
    cli("collect --rig sim-franka --task press --subtasks --episodes 1 --out", tmp_path / "told")
    told = replace(untuned, data=tmp_path / "told")
    assert train(told).subtasks == "always"
    for command in (RUN, RUN.replace("run", "eval --processes 1")):
        assert "only from steps with a subtask" in refusal(command, told.out)
    dagger = "dagger --rig sim-franka --task press --rounds 1 --episodes 1 --max-steps 1 --policy"
    cli(dagger, told.out, "--data", told.data, "--out", tmp_path / "after-dagger")
    (episode,) = read_episodes(tmp_path / "after-dagger" / "data-1")
    assert all(step.observation.subtask for step in episode.steps(pictures=False))
    both = replace(untuned, data=(told.data, untuned.data), overwrite=True)
    assert train(both).subtasks == "sometimes"


def test_an_adapter_that_never_saw_a_subtask_is_shown_none(adapter, franka):
    seen, policy = Session(franka).observe(), load_policy(adapter, franka).policy
    assert policy.decide([replace(seen, subtask="go left")]) == policy.decide([seen])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "metres"),
    [
        ("MV_LEFT:2 MV_LEFT:2 MV_UP:2 MV_DOWN:0.5 GRASP:2", 0.01),
        ("MV_LEFT:2 MV_UP:2 MV_UP:2 MV_DOWN:1 GRASP:2 MV_DOWN:0.5 STILL:2 RELEASE:2", 0.01),
        ("MV_LEFT:0.5 MV_LEFT:1 MV_DOWN:1 MV_DOWN:2 GRASP:1", 0.02),
    ],
)
def test_no_step_is_longer_than_those_before_a_grasp_or_a_release(
    script, metres, untuned, franka, tmp_path
):
    session = Session(franka, out=(data := tmp_path / "mixed"))
    for name, scale in (word.split(":") for word in script.split()):
        session.step(Decision((Unit(name),), "human", scale=float(scale)))
    session.finish("done", success=True)
    assert select_episodes(replace(untuned, data=data)).survey.step_size()[0] == metres


def test_every_loop_runs_an_adapter_at_its_own_step_size(adapter, franka, tmp_path):
    fine = shutil.copytree(adapter, tmp_path / "fine")
    edit(fine / MANIFEST_FILE, lambda manifest: manifest.update(step_m=0.01))
    loaded = load_policy(fine, franka)
    for wrap in (lambda session: loaded.driving([session]), lambda _: loaded.policy):
        rollout([session := Session(franka)], wrap(session), max_steps=1)
        assert session.past[0].step_m == 0.01
    session = Session(franka)
    assert session.step(loaded.policy.decide([session.observe()])[0]).step_m == 0.01
    rollout([session := Session(franka, step_size=StepSize(0.03))], loaded.policy, max_steps=1)
    assert session.past[0].step_m == 0.03

    class Wrapper:
        def decide(self, batch):
            self.past = batch[0].past
            return [replace(loaded.policy.decide(batch)[0], action=(Unit.MV_UP,))]

    evaluate("sim-franka", "lift", wrapper := Wrapper(), range(1), max_steps=2)
    assert wrapper.past[0].step_m == 0.01


def test_stock_peft_refuses_a_shortened_adapter_on_the_whole_model(adapter, smolvlm, untuned):
    train(replace(untuned, language_layers=2))
    for folder, model in ((adapter, smolvlm), (untuned.out, untuned.model)):
        whole = hf.AutoModelForImageTextToText.from_pretrained(model)
        with pytest.raises(ValueError, match="is not supported"):
            PeftModel.from_pretrained(whole, folder)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("template", lambda text: text.replace("{task}", ""), "lacks {task}"),
        ("template", lambda text: text.replace("{pictures}", ""), "{pictures} once"),
        ("history", lambda _: 5, "must have {history}"),
        ("spellings", lambda words: words | {"MV_UP": "down"}, "spelt alike"),
        ("spellings", lambda words: words | {"MV_UP": "down down"}, "beginning of another's"),
        ("picture_size", lambda size: 2 * size, "gives 4 tokens, but picture has places for 1"),
    ],
)
def test_a_manifest_that_cannot_be_right_is_refused(
    key, change, message, adapter, refusal, tmp_path
):
    file = shutil.copytree(adapter, tmp_path / "adapter") / MANIFEST_FILE
    edit(file, lambda manifest: manifest["prompt"].update({key: change(manifest["prompt"][key])}))
    assert message in refusal(RUN, file.parent)


@pytest.mark.parametrize("text", ["", "{}", "[]", '{"peft_type": "LORA", "r": 64}'])
def test_a_damaged_peft_configuration_is_named(text, adapter, lift_data, refusal, tmp_path):
    ((copy := shutil.copytree(adapter, tmp_path / "adapter")) / PEFT_CONFIG_FILE).write_text(text)
    assert PEFT_CONFIG_FILE in refusal(RUN, copy)
    assert PEFT_CONFIG_FILE in refusal(
        "train --data", lift_data, "--from-adapter", copy, "--out", tmp_path / "b"
    )


@pytest.mark.parametrize(
    "change", [lambda e: editing.relabel(e, "Other."), lambda e: editing.exclude_step(e, 1)]
)
def test_a_finished_run_is_not_passed_off_for_edited_data(change, untuned):
    settings = replace(untuned, resume=True)
    assert train(settings) == train(settings)
    change(read_episodes(untuned.data)[0])
    with pytest.raises(ShowHarnessError, match="The data has changed"):
        train(settings)


def test_heights_that_are_not_from_the_table_stay_out_of_the_prompt(untuned, adapter, refusal):
    episode = read_episodes(untuned.data)[0]
    episode = EpisodeTable.read(episode).with_header(seed=None, task_name="").write(episode.path)
    seen = episode.steps()[0].observation
    assert train(untuned).prompt.fields(seen)["state"] == "Gripper open"
    continued = replace(untuned, model=None, from_adapter=adapter, overwrite=True)
    assert train(continued).prompt.fields(seen)["state"] == "open"
    assert "--table-height" in refusal("eval --policy", adapter, "--data", untuned.data)


def test_an_adapter_that_reads_positions_refuses_another_frame(untuned, franka):
    train(replace(untuned, position=True))
    seen, policy = Session(franka).observe(), load_policy(untuned.out, franka).policy
    assert policy.decide([seen])
    from_the_base = replace(arm := seen.arm_states[0], pose=(0.5, *arm.pose[1:]))
    with pytest.raises(ShowHarnessError, match=r"This rig starts at x 0\.50"):
        policy.decide([replace(seen, arm_states=(from_the_base,))])


def test_a_base_model_can_be_named_with_a_revision():
    assert load_config(f"{SMOLVLM}@main")[1] == load_config(SMOLVLM)[1]


def test_a_version_2_manifest_opens_whole():
    text = (FIXTURES / "manifest-v2.json").read_text()
    manifest = Manifest.model_validate_json(text)
    assert manifest.model_dump_json(indent=2) + "\n" == text
    assert (manifest.trained_seeds, manifest.subtasks) == ({0, 2}, "never")
