import numpy as np
import pytest

from showharness.data.episodes import read_episodes
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.shifts import SHIFT_KINDS


def scene(rig, seed):
    instruction = rig.reset(seed)
    layout = [rig.simulator.world.position(prop).tolist() for prop in rig.simulator.task.props]
    return (instruction, layout), rig.cameras["scene"].read().astype(int)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SHIFT_KINDS)
def test_a_shift_changes_the_picture_by_the_seed_and_leaves_the_layout(kind):
    with open_rig("sim-franka", "pick-place") as rig:
        layout, usual = scene(rig, 1)
    with open_rig("sim-franka", "pick-place", shift=kind) as rig:
        same_layout, shifted = scene(rig, 1)
        restore = rig.snapshot()
        scene(rig, 2)
        restore()
        assert np.array_equal(rig.cameras["scene"].read(), shifted)
        assert np.array_equal(scene(rig, 1)[1], shifted)
    assert same_layout == layout
    assert (np.abs(shifted - usual).max(axis=2) > 10).sum() > 300


@pytest.mark.slow
def test_shifts_take_turns_in_a_collection(cli, tmp_path):
    flags = "--shift none distractors+background --episodes 3 --processes 2"
    found = cli(f"collect --rig sim-franka --task lift {flags} --json --out", tmp_path)
    shifts = {episode.header.seed: episode.header.shift for episode in read_episodes(tmp_path)}
    assert shifts == {0: "none", 1: "background+distractors", 2: "none"}
    assert found["successes"] == 3


def test_run_and_record_take_a_shift(cli, headless, data):
    cli(
        "run --rig sim-franka --task lift --policy expert --max-steps 1 --shift Lighting --out",
        data,
    )
    program = headless("sim-franka", "lift", "--shift", "viewpoint")
    program.request("/step", {"action": ["MV_UP"]})
    program.request("/save", {"success": False})
    assert [episode.header.shift for episode in read_episodes(data)] == ["lighting", "viewpoint"]
