"""Mistakes that the operator takes back: a save, an instruction, a subtask, a layout."""

import os

import pytest
from stand_ins.in_memory_rig import open_in_memory_rig

from showharness import Decision, ShowHarnessError, Unit
from showharness.data.bin import files_in_bin
from showharness.data.editing import relabel
from showharness.data.episodes import read_episodes
from showharness.data.journal import recover_episodes
from showharness.deploy.policies import LoadedPolicy
from showharness.gumi.settings import RecordSettings
from showharness.gumi.status import RecorderStatus
from showharness.interpreters.interpreter import StepSize
from showharness.types import FIRST_EVAL_SEED


def press(arbiter, *units):
    for unit in units:
        assert arbiter.press((Unit(unit),)).result == "ok"


def column(data, name):
    return [episode.table([name])[name].to_pylist() for episode in read_episodes(data)]


def status(arbiter):
    return RecorderStatus.capture(arbiter)


@pytest.fixture
def real(tmp_path, install, data):
    with open_in_memory_rig(tmp_path, install) as rig:
        file = rig.spec.path
    with RecordSettings(str(file), "Try", data).open() as arbiter:
        yield arbiter


def test_a_reopened_episode_equals_one_that_was_never_saved(data):
    for reopen in (False, True):
        with RecordSettings("sim-franka", "lift", data, seed=3).open() as arbiter:
            press(arbiter, "MV_LEFT", "MV_DOWN")
            if reopen:
                arbiter.save(success=True)
                arbiter.undo()
                assert (status(arbiter).episodes, status(arbiter).steps) == (1, 2)
            arbiter.undo()
            press(arbiter, "MV_FWD")
            arbiter.save(success=False)
    plain, reopened = read_episodes(data)
    assert plain.header == reopened.header
    for name in ("step", "action", "history", "state_pose", "image_wrist"):
        assert plain.table([name]) == reopened.table([name])


def test_an_episode_that_was_edited_since_its_save_is_not_reopened(real, data):
    press(real, "MV_DOWN")
    real.save(success=True)
    relabel(read_episodes(data)[0], "Another instruction")
    with pytest.raises(ShowHarnessError, match="moved or edited"):
        real.undo()
    assert column(data, "task") == [["Another instruction"] * 2]


def test_a_save_goes_to_the_bin_and_back_once_a_real_arm_has_moved_on(real, data):
    press(real, "MV_DOWN")
    real.save(success=True)
    real.undo()
    assert (status(real).steps, read_episodes(data)) == (1, [])
    real.save(success=True)
    real.recording.toggle_free_drive()
    press(real, "MV_LEFT")
    with pytest.raises(ShowHarnessError, match="not recorded"):
        real.undo()
    real.recording.toggle_free_drive()
    moves = real.recording.session.rig.arms["arm"].driver.moves
    move_count = len(moves)
    real.undo()
    assert (len(files_in_bin(data)), read_episodes(data)) == (1, [])
    real.undo()
    assert (column(data, "action"), len(moves)) == ([[["MV_DOWN"], ["DONE"]]], move_count)


def test_retry_repeats_the_layout_under_way_or_the_one_just_saved(data):
    with RecordSettings("sim-franka", "lift", data).open() as arbiter:
        press(arbiter, "MV_LEFT")
        arbiter.retry()
        for retry in (True, False, False):
            press(arbiter, "MV_UP")
            arbiter.save(success=False)
            if retry:
                arbiter.retry()
    assert [episode.header.seed for episode in read_episodes(data)] == [0, 0, 1]
    assert (column(data, "action"), len(files_in_bin(data))) == ([[["MV_UP"]]] * 3, 1)


def test_a_typed_task_corrects_this_episode_and_ends_with_the_rigs_instruction(data):
    with RecordSettings("sim-franka", "pick-place", data).open() as arbiter:
        first = status(arbiter).observation.task
        press(arbiter, "MV_LEFT", "MV_LEFT")
        arbiter.recording.correct_task("Put it there")
        assert status(arbiter).replaced_task == first
        arbiter.undo()
        press(arbiter, "MV_UP")
        arbiter.save(success=False)
        while (session := arbiter.recording.session).instruction == first:
            assert (session.task, status(arbiter).replaced_task) == ("Put it there", first)
            arbiter.discard()
        assert (session.task, status(arbiter).replaced_task) == (session.instruction, "")
    assert column(data, "task") == [["Put it there"] * 2]
    assert column(data, "action") == [[["MV_LEFT"], ["MV_UP"]]]


def test_a_correction_leaves_the_list_of_tasks_in_force(data):
    with RecordSettings("sim-franka", "lift", data, tasks=("A", "B")).open() as arbiter:
        for select_next, text in ((False, ""), (True, "A, corrected"), (False, "")):
            arbiter.stay_still()
            if select_next:
                arbiter.recording.cycle_task(1)
            arbiter.recording.correct_task(text)
            arbiter.save(success=False)
        arbiter.discard()  # the operator has moved on, so the last save stays
        with pytest.raises(ShowHarnessError, match="no step to undo"):
            arbiter.undo()
    assert column(data, "task") == [["A"], ["A, corrected"], ["B"]]


def test_a_corrected_task_survives_a_crash(real, data, tmp_path):
    press(real, "MV_DOWN")
    real.recording.correct_task("Try again")
    (journal,) = data.glob(".journal/*.arrows")
    (crashed := tmp_path / "crashed/.journal").mkdir(parents=True)
    (crashed.parent / "data").mkdir()
    os.link(journal, crashed / journal.name)
    assert recover_episodes(crashed.parent) == 1
    assert column(crashed.parent, "task") == [["Try again"]]


def test_a_save_that_the_simulator_denies_asks_once_more_and_stores_both_verdicts(data):
    with RecordSettings("sim-franka", "lift", data).open() as arbiter:
        for _ in range(2):  # a step in between makes it ask again
            press(arbiter, "MV_LEFT")
            arbiter.save_or_ask(success=True)
            assert (status(arbiter).episodes, "not done" in status(arbiter).question) == (0, True)
        arbiter.save_or_ask(success=True)

        session = arbiter.recording.session
        while not status(arbiter).simulator_success:
            press(arbiter, *session.rig.expert(session.step_size))
        arbiter.save_or_ask(success=False)
        assert (status(arbiter).episodes, "is done" in status(arbiter).question) == (1, True)
        arbiter.save_or_ask(success=True)
        arbiter.undo()  # and quit, which saves it as a failure
    headers = [episode.header for episode in read_episodes(data)]
    assert [(h.outcome.success, h.simulator_success) for h in headers] == [
        (True, False),
        (False, True),
    ]


def test_subtasks_follow_their_list_and_an_undo_goes_back_in_it(data):
    subtasks = ("reach", "press", "reach", "rest")
    with RecordSettings("sim-franka", "lift", data, subtasks=subtasks).open() as arbiter:
        for _ in range(3):
            arbiter.stay_still()
            arbiter.recording.change_subtask(1)
        arbiter.undo()
        assert status(arbiter).subtask_number == 3
        arbiter.undo()
        press(arbiter, "MV_UP")
        arbiter.save(success=False)
        assert status(arbiter).observation.subtask == "reach"
    assert column(data, "subtask") == [["reach", "press"]]
    assert column(data, "action") == [[["STILL"], ["MV_UP"]]]


def test_a_policy_is_watched_step_by_step_on_unseen_layouts_and_nothing_is_saved(
    tmp_path, monkeypatch
):
    class Unsure:
        def decide(self, batch):
            return [Decision((Unit.MV_UP,), probabilities=({Unit.MV_UP: 0.7, Unit.DONE: 0.3},))]

    monkeypatch.chdir(tmp_path)
    with RecordSettings("sim-franka", "lift", None, policy="expert").open() as arbiter:
        arbiter.policy = LoadedPolicy(Unsure(), StepSize())
        press(arbiter, "MV_LEFT")
        arbiter.toggle_policy(one_step=True)
        for _ in range(3):
            arbiter.advance(overruled=lambda: False)
        assert status(arbiter).sources == ("intervention", "policy")
        assert status(arbiter).probabilities[0][Unit.DONE] == 0.3
        arbiter.save_or_ask(success=True)
        assert (arbiter.recording.session.seed, status(arbiter).probabilities) == (
            FIRST_EVAL_SEED + 1,
            (),
        )
    assert not list(tmp_path.iterdir())
