"""A setting that was given is used or refused. It is never dropped, even if it is the default."""

import json
from dataclasses import asdict, fields, replace

import pytest
from pydantic import TypeAdapter

from showharness import ShowHarnessError
from showharness.train.config import resolve_settings
from showharness.train.exporting import export_merged
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import weights_digest

DEFAULT_AND_OTHER = {
    "model": ("Qwen/Qwen3.5-2B", None),  # the other is the tiny Qwen
    "epochs": (40, 3),
    "max_steps": (1, 0),  # its default is None, which cannot be given
    "batch_size": (32, 6),
    "learning_rate": (1e-4, 1e-3),
    "rank": (64, 4),
    "dropout": (0.05, 0.2),
    "cameras": (("scene", "wrist"), ("wrist", "scene")),
    "picture_size": (256, 64),
    "history": (5, 2),
    "conventions": (True, False),
    "validation": (0.1, 0.34),
    "seed": (0, 7),
    "intervention_share": (0.0, None),
    "policy_steps": (False, True),
    "camera_dropout": (0, 0.2),
    "augment": (0, 1),
    "recipe": ("paper", "small"),
    "prompt": ("chat", "compact"),
    "optimiser": ("adamw", "muon"),
    "vision_layers": (0, 1),
    "language_layers": (0, 2),
    "position": (False, True),
    "hindsight": ("off", "on"),
    "mirror": ("off", "on"),
    "connector": ("off", "on"),
}
"""For each setting that decides the weights: its default, and what the `unusual` run has."""
FIXED_BY_AN_ADAPTER = {
    *("model", "rank", "recipe", "vision_layers", "language_layers", "connector"),
    *("prompt", "cameras", "picture_size", "history", "conventions", "position"),
}
FREE_TO_CHANGE = {
    *("data", "out", "from_adapter", "base_model", "overwrite", "resume"),
    *("micro_batch", "gradient_checkpointing", "checkpoint_seconds", "trackers"),
    *("threads", "data_digest"),
}


@pytest.fixture(scope="module")
def unusual(lift_data, qwen, tmp_path_factory):
    """The settings of a finished run that has no default value."""
    values = {name: other for name, (_, other) in DEFAULT_AND_OTHER.items()} | {"model": qwen}
    settings = TrainSettings(lift_data, tmp_path_factory.mktemp("unusual"), **values)
    train(settings)
    return settings


@pytest.fixture
def child(unusual, tmp_path):
    return TrainSettings(unusual.data, tmp_path / "child", from_adapter=unusual.out, max_steps=0)


def flag_pattern(name):
    return f"--(no-)?{name.replace('_', '-')}"


def test_these_tests_cover_every_setting():
    assert {*DEFAULT_AND_OTHER, *FREE_TO_CHANGE} == {field.name for field in fields(TrainSettings)}


def test_none_means_not_given_and_only_unused_options_stay_none():
    nothing = dict.fromkeys({*DEFAULT_AND_OTHER, *FREE_TO_CHANGE} - {"data", "out"})
    assert TrainSettings("data", "out", **nothing) == TrainSettings("data", "out")
    config = asdict(resolve_settings(TrainSettings("data", "out")))
    still_none = {name for name, value in config.items() if value is None}
    unused = {"max_steps", "intervention_share", "from_adapter", "base_model", "micro_batch"}
    assert still_none == unused | {"threads", "data_digest"}


@pytest.mark.slow
def test_settings_train_alike_after_a_json_round_trip(lift_data, smolvlm, tmp_path):
    settings = TrainSettings(
        lift_data, tmp_path / "a", smolvlm, recipe="small", max_steps=1, cameras=("wrist",)
    )
    copy = TrainSettings(**json.loads(json.dumps(asdict(settings), default=str)))
    schema = TypeAdapter(TrainSettings)
    manifest = train(settings)
    assert (manifest.settings["batch_size"], manifest.settings["learning_rate"]) == (32, 3e-3)
    assert train(replace(copy, out=tmp_path / "b")).identity() == manifest.identity()
    assert weights_digest(tmp_path / "b") == weights_digest(settings.out)
    assert copy == settings == schema.validate_json(schema.dump_json(settings))


@pytest.mark.slow
@pytest.mark.parametrize("name", DEFAULT_AND_OTHER)
def test_with_from_adapter_a_given_default_is_used_or_refused(name, child):
    default = DEFAULT_AND_OTHER[name][0]
    settings = replace(child, **{name: default})
    if name in FIXED_BY_AN_ADAPTER:
        with pytest.raises(ShowHarnessError, match=f"The adapter .* has .*{flag_pattern(name)}"):
            train(settings)
    else:
        assert train(settings).settings[name] == default


def test_an_adapter_gives_what_is_left_out_and_accepts_its_own_values(unusual, child):
    inherited = train(child).settings
    repeated = replace(unusual, out=child.out, from_adapter=unusual.out, overwrite=True)
    given = train(repeated).settings
    for name in FIXED_BY_AN_ADAPTER - {"model"}:
        assert inherited[name] == given[name] == json.loads(json.dumps(getattr(unusual, name)))


@pytest.mark.parametrize("flag", ["--history 5", "--rank 64"])
def test_the_command_refuses_a_typed_default_that_the_adapter_lacks(flag, child, refusal):
    paths = "--data", child.data, "--out", child.out, "--from-adapter", child.from_adapter
    assert f"not {flag}" in refusal(f"train --max-steps 0 {flag}", *paths)


def test_an_export_or_the_output_folder_is_refused_as_a_parent(child, tmp_path):
    with pytest.raises(ShowHarnessError, match="are the same folder"):
        train(replace(child, out=child.from_adapter, overwrite=True))
    export_merged(child.from_adapter, tmp_path / "merged")
    with pytest.raises(ShowHarnessError, match="is a merged export"):
        train(replace(child, from_adapter=tmp_path / "merged"))


@pytest.mark.parametrize("name", DEFAULT_AND_OTHER)
def test_resuming_refuses_a_given_default_that_the_run_lacks(name, unusual):
    settings = replace(unusual, resume=True, **{name: DEFAULT_AND_OTHER[name][0]})
    with pytest.raises(ShowHarnessError, match=f"The run in .* has .*{flag_pattern(name)}"):
        train(settings)


@pytest.mark.parametrize(
    "change", [{"optimiser": "muon"}, {"prompt": "compact"}, {"language_layers": 2}]
)
def test_resuming_a_run_from_before_recipes_refuses_settings_that_it_lacked(change, quick):
    manifest = train(settings := replace(quick, max_steps=0, resume=True))
    later = {"recipe", "prompt", "optimiser", "vision_layers", "language_layers", "position"}
    older = {name: value for name, value in manifest.settings.items() if name not in later}
    manifest.model_copy(update={"settings": older}).write(quick.out)
    with pytest.raises(ShowHarnessError, match=flag_pattern(*change)):
        train(replace(settings, **change))


@pytest.mark.parametrize(
    "name", ["recipe", "prompt", "optimiser", "hindsight", "mirror", "connector"]
)
def test_an_unknown_choice_is_refused(name):
    with pytest.raises(ShowHarnessError, match=f"Unknown {name} 'other'"):
        TrainSettings("data", "out", **{name: "other"})
