import shutil

import pytest

from showharness import ShowHarnessError
from showharness.data.episodes import read_episodes
from showharness.gumi.dataset_editor import DatasetEditor


def test_real_keys_edit_a_dataset(launch, display, lift_data, data):
    first, second, third = read_episodes(shutil.copytree(lift_data, data))
    original = [step.action for step in second.steps()]
    viewer = launch(display, "data", "view", data, "--episode", "1")
    viewer.focus()
    viewer.keys(
        "Right", "Right", "bracketleft", "Right", "x", "Right", "Right", "bracketright", "o"
    )
    viewer.until(lambda: not read_episodes(data)[1].header.outcome.success)
    viewer.write("F2", "Raise it")
    viewer.write("F3", "go up")
    viewer.keys("Down", "Delete", "BackSpace", "Up", "Up")
    viewer.xdotool(*viewer.click(1045, 686))  # on "drop episode"
    viewer.until(lambda: not first.path.exists())
    viewer.quit()

    edited, untouched = read_episodes(data)
    steps = edited.steps()
    assert [step.action for step in steps] == original[2:6]
    assert [step.excluded for step in steps] == [False, True, False, False]
    assert {step.observation.task for step in steps} == {"Raise it"}
    assert [step.observation.subtask for step in steps] == ["", "", "", "go up"]
    assert untouched.path.read_bytes() == (lift_data / "data" / third.path.name).read_bytes()


def test_each_edit_can_be_undone(lift_data, data):
    episode = read_episodes(shutil.copytree(lift_data, data))[0]
    whole, editor = episode.path.read_bytes(), DatasetEditor(episode, editable=True)
    editor.seek(3)
    editor.relabel("Other")
    edits = [
        lambda: editor.set_subtask("go down"),
        editor.toggle_outcome,
        editor.toggle_excluded,
        editor.trim_after,
        *[editor.delete_episode] * 3,
    ]
    for edit in edits:
        edit()
    with pytest.raises(ShowHarnessError, match="in the bin"):
        editor.delete_episode()
    for _ in range(len(edits) + 1):
        editor.undo()
    restored = read_episodes(data)
    assert (len(restored), restored[0]) == (3, episode)
    assert episode.path.read_bytes() == whole


def test_a_subtask_is_set_up_to_where_the_next_one_begins(lift_data, data):
    editor = DatasetEditor(read_episodes(shutil.copytree(lift_data, data))[0], editable=True)
    for step, subtask in [(4, "raise"), (5, ""), (1, " go  down "), (2, "grasp")]:
        editor.seek(step)
        editor.set_subtask(subtask)
    subtasks = [step.observation.subtask for step in editor.steps[:7]]
    assert subtasks == ["", "go down", "grasp", "grasp", "raise", "", ""]


def test_an_undo_is_refused_if_another_program_changed_the_episode(cli, lift_data, data):
    episode = read_episodes(shutil.copytree(lift_data, data))[0]
    whole, editor = episode.path.read_bytes(), DatasetEditor(episode, editable=True)
    editor.seek(3)
    editor.trim_before()
    editor.relabel("Other")
    cli("data restore", data, f"{episode.id}-untrimmed")
    for _ in range(2):
        with pytest.raises(ShowHarnessError, match="changed or removed"):
            editor.undo()
    assert episode.path.read_bytes() == whole


def test_a_download_is_not_edited(lift_data):
    with pytest.raises(ShowHarnessError, match="on the Hub"):
        DatasetEditor(read_episodes(lift_data)[0], editable=False).toggle_outcome()
