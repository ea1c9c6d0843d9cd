import math
import shutil

from made_up_episodes import LIFT, add_episode, add_twin

from showharness import Decision, Unit
from showharness.data.listing import list_episodes
from showharness.deploy.session import Session

PUSH = "MV_FWD " * 11 + "DONE"


def doubts(folder):
    found = {e.number: [text.split(":")[0] for text in e.doubts] for e in list_episodes(folder)}
    return {number: kinds for number, kinds in found.items() if kinds}


def test_a_lift_without_a_grasp_is_flagged_alone_and_among_clean_episodes(
    cli, franka, lift_data, tmp_path
):
    session = Session(franka, out=tmp_path)
    for unit in (Unit.MV_LEFT, Unit.MV_LEFT, Unit.GRASP, Unit.DONE):
        session.step(Decision((unit,), "human"))
    session.finish("done", success=True)
    (listed,) = cli("data list --json", tmp_path)["episodes"]
    assert (listed["number"], listed["steps"], listed["outcome"]) == (0, 4, "success")
    assert "no grasp: the gripper closed on nothing" in listed["doubts"]

    shutil.copytree(lift_data, tmp_path, dirs_exist_ok=True)
    _, line, totals = cli("data list --doubtful", tmp_path).splitlines()
    assert (line[0], listed["id"] in line, "short: " in line) == ("?", True, True)
    assert totals == "4 episode(s), 1 doubtful."


def test_the_simulator_can_disagree_in_both_ways(tmp_path):
    for units, verdict in [(LIFT, True), (LIFT, False), ("MV_UP", True), ("MV_UP", False)]:
        add_episode(tmp_path, units, simulator_success=verdict)
    assert doubts(tmp_path) == {1: ["simulator disagrees"], 2: ["simulator disagrees"]}


def test_a_real_rigs_peers_have_the_same_verb(tmp_path):
    for item in "abcde":
        add_episode(tmp_path, task=f"Move {item}", task_name="")
    add_episode(tmp_path, "MV_UP GRASP DONE", "Move f", task_name="")
    add_episode(tmp_path, PUSH, "Move g", task_name="")
    add_episode(tmp_path, "MV_DOWN GRASP MV_UP DONE", "Move h", task_name="", step_m=0.06)
    add_episode(tmp_path, "MV_DOWN DONE", "Press it", task_name="")
    assert doubts(tmp_path) == {5: ["short"], 6: ["no grasp"]}


def test_no_grasp_is_no_doubt_where_none_is_needed_or_can_be_measured(tmp_path):
    add_episode(tmp_path, PUSH, "Reach it", task_name="reach")
    add_episode(tmp_path, PUSH, "Put it in the goal", task_name="soccer", source="expert")
    add_episode(tmp_path, task_name="", width=math.nan)
    for _ in range(5):
        add_episode(tmp_path, task="Pick up the cloth", task_name="", width=0.001)
    assert doubts(tmp_path) == {}


def test_copies_are_flagged_but_not_twins_or_other_scenes(tmp_path):
    first = add_episode(tmp_path)
    add_episode(tmp_path, seed=0, shift="lighting")
    add_episode(tmp_path, seed=0)
    add_twin(add_episode(tmp_path))
    shutil.copy(first.path, first.path.with_stem("a-copy"))
    found = {episode.id: episode.doubts for episode in list_episodes(tmp_path) if episode.doubts}
    assert found == {name: ["copy: it repeats episode 1"] for name in ("a-copy", "episode-02")}
