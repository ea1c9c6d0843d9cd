"""No layout is on both sides of a split, and no two recorders get the same one."""

import shutil
from dataclasses import replace

import pytest

from showharness import ShowHarnessError, Unit
from showharness.data import editing
from showharness.data.copying import merge_datasets, split_dataset
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import TWIN_SUFFIX, read_episodes
from showharness.data.seeds import SeedClaim
from showharness.gumi.settings import RecordSettings
from showharness.train.inputs.selection import select_episodes
from showharness.train.settings import TrainSettings
from showharness.vlm.manifest import Manifest

pytestmark = pytest.mark.usefixtures("simulators")
COLLECT = "collect --rig blocks --task lift --episodes"


def seeds(episodes):
    return [episode.header.seed for episode in episodes]


@pytest.mark.slow
def test_two_days_of_the_same_seeds_stay_together_in_both_splits(cli, tmp_path):
    for day in ("monday", "tuesday"):
        cli(COLLECT, 4, "--out", tmp_path / day)
    cli("data merge", tmp_path / "monday", tmp_path / "tuesday", "--out", week := tmp_path / "week")
    for seed in range(4):
        parts = tmp_path / str(seed)
        assert split_dataset(week, parts, 0.25, seed) == {"train": 6, "test": 2}
        train, test = (seeds(read_episodes(parts / name)) for name in ("train", "test"))
        assert not {*train} & {*test}
        chosen = select_episodes(TrainSettings(week, week, validation=0.25, seed=seed))
        assert len(chosen.validation) == 2
        assert not {*seeds(chosen.training)} & {*seeds(chosen.validation)}


def test_a_merge_says_how_many_episodes_repeat_a_layout(cli, tmp_path, capsys):
    for day, episodes in (("monday", 3), ("tuesday", 2)):
        cli(COLLECT, episodes, "--out", tmp_path / day)
    merge_datasets([tmp_path / "monday"], tmp_path / "week")
    assert "repeat" not in capsys.readouterr().err
    merge_datasets([tmp_path / "tuesday"], tmp_path / "week")
    assert "2 episode(s) repeat another's layout" in capsys.readouterr().err


def test_a_real_rigs_copies_and_twins_stay_together_but_its_seeds_mean_nothing(lift_data, tmp_path):
    for episode in read_episodes(data := shutil.copytree(lift_data, tmp_path / "data")):
        EpisodeTable.read(episode).with_header(task_name="", seed=0).write(episode.path)
    first, second, third = read_episodes(data)
    renamed, twin, imported = (
        replace(episode, path=shutil.copy(episode.path, episode.path.with_stem(name)))
        for episode, name in (
            (first, "copy"),
            (second, second.id + TWIN_SUFFIX),
            (third, "other-id"),
        )
    )
    editing.trim(renamed, slice(2, None))
    for copy in (twin, imported):
        table = EpisodeTable.read(copy)
        table.with_columns(episode_id=[copy.id] * len(table)).write(copy.path)
    pairs = [{first.id, renamed.id}, {second.id, twin.id}, {third.id, imported.id}]
    for seed in range(5):
        chosen = select_episodes(TrainSettings(data, data, validation=0.34, seed=seed))
        assert {episode.id for episode in chosen.validation} in pairs


def test_one_layout_cannot_be_split(cli, tmp_path):
    for _ in range(2):
        cli(COLLECT, 1, "--seed", 0, "--out", tmp_path / "data")
    with pytest.raises(ShowHarnessError, match="one layout"):
        split_dataset(tmp_path / "data", tmp_path / "parts", 0.5, 0)


def test_a_layout_that_the_parent_learnt_is_never_held_out(adapter, cli, tmp_path):
    cli(COLLECT, 5, "--out", tmp_path)
    for seed in range(5):
        settings = TrainSettings(tmp_path, tmp_path, validation=0.9, seed=seed)
        assert seeds(select_episodes(settings, Manifest.read(adapter)).validation) in ([3], [4])


def test_a_resumed_run_keeps_the_split_that_it_began_with(adapter, lift_data):
    ids = [episode.id for episode in read_episodes(lift_data)]
    split = {"training": ids[1:], "validation": ids[:1]}
    begun = Manifest.read(adapter).model_copy(update={"episodes": split})
    assert (
        select_episodes(TrainSettings(lift_data, lift_data), resumed=begun).episode_ids() == split
    )


def test_recorders_in_one_folder_get_different_layouts(cli, tmp_path):
    settings = RecordSettings("blocks", "lift", tmp_path)
    with settings.open() as one, settings.open() as other:
        cli(COLLECT, 2, "--out", tmp_path)
        for arbiter in (one, other, other, one):
            arbiter.press((Unit.MV_UP,))
            arbiter.save(success=True)
    assert sorted(seeds(read_episodes(tmp_path))) == [0, 1, 2, 3, 4, 5]
    with settings.open() as alone:
        assert alone.recording.session.seed == 6


def test_a_collection_under_way_keeps_its_seeds_and_a_dead_one_does_not(tmp_path):
    busy, other = SeedClaim(tmp_path), SeedClaim(tmp_path)
    assert (busy.take(100), other.take(5)) == (range(100), range(100, 105))
    busy.close()
    (tmp_path / ".journal" / "900.dead.claim").touch()
    assert other.take(5) == range(5)
    other.close()


@pytest.mark.slow
def test_run_saves_new_layouts_and_none_of_evals(cli, tmp_path):
    for flags in ("", "--seed 100000", "", "--seed 99999", ""):
        cli(f"run --rig blocks --task lift --policy expert {flags} --out", tmp_path)
    assert seeds(read_episodes(tmp_path)) == [0, 100_000, 1, 99_999, 100_001]


def test_two_edits_of_one_episode_are_not_trained_on_at_random(lift_data, tmp_path):
    copy = shutil.copytree(lift_data, tmp_path / "copy")
    assert len(select_episodes(TrainSettings((lift_data, copy), copy)).training) == 3
    editing.mark_outcome(read_episodes(copy)[0], success=False)
    with pytest.raises(ShowHarnessError, match="two edits"):
        select_episodes(TrainSettings((copy, lift_data), copy))
