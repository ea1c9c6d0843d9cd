import shutil
from pathlib import Path

import pytest
from made_up_episodes import add_episode, add_twin

from showharness.data import editing
from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import read_episodes
from showharness.data.info import describe_dataset
from showharness.data.relabel import relabel_episodes, undo_relabel
from showharness.data.relabel_request import RelabelRequest
from showharness.data.schema import EpisodeOutcome
from showharness.errors import ShowHarnessError

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def data(tmp_path):
    for task in ("A", "A", "B"):
        add_episode(tmp_path, task=task)
    add_episode(tmp_path, "MV_DOWN GRASP MV_UP MV_UP", "A")
    return tmp_path


def contents(folder):
    return [episode.path.read_bytes() for episode in read_episodes(folder)]


def tasks(folder):
    return "".join(episode.table()["task"][-1].as_py() for episode in read_episodes(folder))


def learnt(episode):
    return [step.action[0] for step in episode.steps() if not episode.skip_reason(step)]


def test_relabels_are_undone_one_by_one_to_the_same_bytes(cli, refusal, data):
    original = contents(data)
    changed = cli("data relabel --json", data, "1-2", "episode-03", 2, "--task", "C")["changed"]
    assert (changed, tasks(data)) == (["episode-01", "episode-02", "episode-03"], "ACCC")
    relabel_episodes(data, RelabelRequest(where_task="C", task="D", outcome="success"))
    assert (tasks(data), describe_dataset(data).successes) == ("ADDD", 4)
    assert "--where-task C" in cli("data relabel --undo", data)
    assert tasks(data) == "ACCC"
    undo_relabel(data)
    assert contents(data) == original
    assert "no relabel to undo" in refusal("data relabel --undo", data)


def test_a_wrong_request_changes_nothing(data):
    original = contents(data)
    for request, cause in [
        (RelabelRequest(("0", "2-4"), task="C"), "no episode '2-4'"),
        (RelabelRequest(("2-1",), task="C"), "no episode '2-1'"),
        (RelabelRequest(task="C"), "No episode is named"),
        (RelabelRequest(("all",), task=" "), "The task is empty"),
        (RelabelRequest(where_task="B.", task="C"), "Did you mean 'B'"),
        (RelabelRequest(("all",), task="C", rename_subtask=("x", "y")), "has the subtask 'x'"),
    ]:
        with pytest.raises(ShowHarnessError, match=cause):
            relabel_episodes(data, request)
    assert (contents(data), (data / ".relabels").exists()) == (original, False)


@pytest.mark.parametrize("complete_first", [False, True])
def test_an_interrupted_relabel_is_completed_or_undone(complete_first, data, monkeypatch):
    def write_then_stop(table, path):
        monkeypatch.undo()
        table.write(path)
        raise KeyboardInterrupt

    original, request = contents(data), RelabelRequest(where_task="A", task="C")
    monkeypatch.setattr(EpisodeTable, "write", write_then_stop)
    with pytest.raises(KeyboardInterrupt):
        relabel_episodes(data, request)
    assert (tasks(data), "has not finished" in describe_dataset(data).warnings[0]) == ("CABA", True)
    with pytest.raises(ShowHarnessError, match="--where-task A --task C"):
        relabel_episodes(data, RelabelRequest(("0",), task="D"))
    if complete_first:
        relabel_episodes(data, request)
        assert tasks(data) == "CCBC"
    undo_relabel(data)
    assert (contents(data), list(data.glob(".relabels/*"))) == (original, [])


def test_later_edits_and_twins_are_left_alone(data):
    twin = add_twin(read_episodes(data)[3])
    assert list(relabel_episodes(data, RelabelRequest(("all",), task="C")).skipped) == [twin.id]
    first, second, third, *_ = read_episodes(data)
    editing.trim(first, slice(2, None))
    editing.relabel(second, "D")
    third.path.unlink()
    assert list(undo_relabel(data).skipped) == [second.id, third.id]
    assert (tasks(data), len(first.table())) == ("ADOtherA", 10)


def test_a_new_success_teaches_done_and_a_new_failure_does_not(tmp_path):
    table = EpisodeTable.read(episode := add_episode(tmp_path, "GRASP MV_UP STILL"))
    refused_last = table.with_columns(result=["ok", "ok", "refused"]).write(episode.path)
    assert learnt(editing.mark_outcome(refused_last, True)) == ["GRASP", "MV_UP", "DONE"]

    corrected = add_episode(tmp_path, "MV_UP DONE", source="intervention")
    assert learnt(failed := editing.mark_outcome(corrected, False)) == ["MV_UP"]
    assert learnt(editing.mark_outcome(failed, True)) == ["MV_UP", "DONE"]

    ended_by_simulator = add_episode(tmp_path, "MV_UP", outcome=EpisodeOutcome(False, "done"))
    assert learnt(editing.mark_outcome(ended_by_simulator, True)) == ["MV_UP"]


def test_a_misspelt_subtask_is_counted_named_and_renamed(cli, data):
    names = ["pass it across", "pass it accross", "pass it across", "pass it back"]
    for episode, name in zip(read_episodes(data), names, strict=True):
        editing.set_subtask(episode, 2, name)
    original, info = contents(data), cli("data info --json", data)
    assert info["subtasks"]["pass it across"] == {"episodes": 2, "steps": 20}
    (warning,) = [text for text in info["warnings"] if "subtask" in text]
    assert warning.startswith("The subtask 'pass it accross'")
    cli("data relabel", data, "--rename-subtask", "pass it accross", "pass it across")
    assert "3      30  pass it across" in describe_dataset(data).summary()
    undo_relabel(data)
    assert contents(data) == original


def test_a_version_1_record_is_undone(tmp_path):
    data = shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "data")
    (original,) = read_episodes(FIXTURES / "dataset-v1")
    relabel_episodes(data, RelabelRequest(("0",), None, "Raise it", "success", ("", "go up")))
    shutil.copy(FIXTURES / "relabel-v1.json", data / ".relabels/1.json")
    assert undo_relabel(data).changed == [original.id]
    (undone,) = read_episodes(data)
    assert (undone.header, undone.table()) == (original.header, original.table())
