import os
import subprocess
import sys
import time

import datasets
import pytest
from programs import TIMEOUT_S, virtual_display
from stand_ins.in_memory_rig import open_in_memory_rig

from showharness.data.episodes import read_episodes
from showharness.data.schema import EpisodeOutcome
from showharness.train.inputs.selection import select_episodes
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train

KEYS = {
    "MV_FWD": "w",
    "MV_BACK": "s",
    "MV_LEFT": "a",
    "MV_RIGHT": "d",
    "MV_UP": "r",
    "MV_DOWN": "f",
    "GRASP": "space",
    "DONE": "Return",
}


def actions(episode):
    return [" ".join(step.action) for step in episode.steps(pictures=False)]


def position(window):
    return pytest.approx(window.status["arm_states"][0]["pose"][:3], abs=0.001)


def test_real_keys_make_a_dataset_that_loads_and_trains(gumi, data, lift_data, qwen, tmp_path):
    script = actions(read_episodes(lift_data)[0])
    window = gumi()
    window.press("Return", *[KEYS[unit] for unit in script])
    window.press("w", "w", "Delete")
    window.press("z", "x", "q", "e", "t", "g", "space", "space", "shift+Return")
    window.press("r")
    assert window.quit() == ""

    saved, failed, cut_short = read_episodes(data)
    assert (actions(saved), saved.header.outcome) == (script, EpisodeOutcome(True, "done"))
    assert saved.steps()[-1].observation.arm_states[0].holding
    turns = ["YAW_CCW", "YAW_CW", "ROLL_LEFT", "ROLL_RIGHT", "PITCH_FWD", "PITCH_BACK"]
    assert actions(failed) == [*(f"RT_{turn}" for turn in turns), "GRASP", "RELEASE"]
    assert failed.header.outcome == EpisodeOutcome(False, "abandoned")
    assert (actions(cut_short), cut_short.header.outcome.success) == (["MV_UP"], False)

    rows = datasets.load_dataset(str(data), split="train", cache_dir=str(tmp_path / "cache"))
    assert (len(rows), set(rows["source"])) == (len(script) + 9, {"human"})
    settings = TrainSettings(data, tmp_path / "adapter", qwen, max_steps=2, picture_size=64)
    assert len(train(settings).episodes["training"]) == 1


def test_undo_discard_step_sizes_and_driving_off_the_record(gumi, data):
    window = gumi()
    window.press("w")
    before = position(window)
    window.press("a", "BackSpace")
    assert (window.status["steps"], position(window).expected) == (1, before)
    window.press("1 d", "3 r", "Delete")
    assert window.status["steps"] == 0
    window.press("BackSpace", "2 Tab", "a", "a", "Home")
    window.until(lambda: window.status["message"] == "Home.")
    assert position(window).expected == pytest.approx([0, 0, 0.13], abs=0.011)
    window.press("Tab", "f", "Return", "Escape", "Return", "Return")
    window.quit()

    (episode,) = read_episodes(data)
    assert actions(episode) == ["MV_FWD", "MV_RIGHT", "MV_UP", "MV_DOWN", "DONE"]
    assert [step.move.step_m for step in episode.steps()] == [0.02, 0.01, 0.04, 0.02, 0.02]
    assert [len(step.observation.past) for step in episode.steps()] == [0, 1, 2, 0, 1]
    assert not list(data.glob(".bin/*"))


def test_the_mouse_works_the_keys_at_any_size(gumi, data):
    window = gumi()
    forward, undo, save = (270, 590), (235, 686), (60, 686)
    for place in (forward, forward, undo):
        window.do(*window.click(*place))
    window.xdotool(
        "windowmove", window.window, 0, 0, "windowsize", "--sync", window.window, 1920, 1080
    )
    time.sleep(1)
    for x, y in ((270, 635), save, save):
        window.do(*window.click(1.5 * x, 1.5 * y))
    window.quit()
    assert actions(read_episodes(data)[0]) == ["MV_FWD", "MV_BACK", "DONE"]


@pytest.mark.parametrize("ending", ["release", "focus"])
def test_a_held_key_repeats_until_it_is_released_or_focus_is_lost(ending, gumi):
    window = gumi("--step-size", "0.002")
    root = window.xdotool("search", "--maxdepth", "0", "--name", "").split()[0]
    window.xdotool("mousemove", "--window", window.window, 9, 9, "keydown", "a")
    try:
        window.until(lambda: window.status["steps"] >= 3)
        window.xdotool(*(("keyup", "a") if ending == "release" else ("windowfocus", root)))
        time.sleep(1.5)
        steps = window.status["steps"]
        time.sleep(1)
        assert (window.status["steps"], window.status["message"]) == (steps, "")
    finally:
        window.xdotool("keyup", "a")


def test_two_arms_share_a_step_when_their_keys_come_together(gumi, data):
    window = gumi(rig="sim-piper-dual", task="handover")
    window.press("w", "j", "62", "r u", "Return", "Return")  # 62 is the right Shift key's code
    window.quit()
    expected = ["MV_FWD STILL", "STILL MV_LEFT", "STILL GRASP", "MV_UP MV_UP", "DONE DONE"]
    assert actions(read_episodes(data)[0]) == expected


def test_right_shift_with_enter_or_a_question_mark_is_no_grasp(gumi, data):
    window = gumi(rig="sim-piper-dual", task="handover")
    window.press("w")
    window.xdotool("keydown", 62, "key", "slash", "keyup", 62, "sleep", 0.3, "key", "Escape")
    window.do("keydown", 62, "key", "Return", "keyup", 62)
    window.quit()
    (episode,) = read_episodes(data)
    assert (actions(episode), episode.header.outcome.success) == (["MV_FWD STILL"], False)


def test_a_key_takes_over_from_a_policy_and_its_done_waits(gumi, data, lift_data):
    window = gumi("--policy", f"replay:{lift_data}/0")
    window.until(lambda: window.status["steps"] >= 1)
    window.keys("z")
    window.until(lambda: ["RT_YAW_CCW"] in window.status["past"])
    steps = window.status["steps"]
    time.sleep(1)
    assert window.status["steps"] == steps
    window.press("p")
    window.until(lambda: "says DONE" in window.status["message"])
    assert window.status["episodes"] == 0
    window.keys("Return")
    window.until(lambda: window.status["episodes"] or "Press again" in window.status["message"])
    if not window.status["episodes"]:  # the turn may have spoilt the replayed grasp
        window.press("Return")
    time.sleep(1)
    assert (window.status["episodes"], window.status["steps"]) == (1, 0)
    window.quit()

    sources = [step.source for step in read_episodes(data)[0].steps()]
    assert (sources.pop(steps - 1), set(sources)) == ("intervention", {"policy"})
    assert select_episodes(TrainSettings(data, data)).step_count == 1
    assert (
        select_episodes(TrainSettings(data, data, policy_steps=True)).step_count == len(sources) + 1
    )


def test_tasks_are_typed_or_taken_from_a_file_and_stay_text(gumi, data, tmp_path):
    tasks, keys = tmp_path / "tasks.txt", tmp_path / "keys.toml"
    tasks.write_text("\ufeffFirst\r\n\r\n  拿起红色方块 \r\n", encoding="utf-8", newline="")
    keys.write_text('[left]\nmv_fwd = "up"')
    window = gumi("--tasks", tasks, "--keys", keys)
    window.press("Up")
    window.keys("Next")  # it applies to the next episode, so the status does not change yet
    window.press("Return", "Return", "Up", "Return", "Return")
    window.write("F2", "Lift {task} <image> 方块?")
    window.until(lambda: window.status["task"].startswith("Lift"))
    window.press("Up")
    window.write("F3", "reach")
    window.until(lambda: window.status["subtask"] == "reach")
    window.press("Return", "Return")
    window.keys("question", "Escape")  # which closes the help, and not the window
    window.press("Up")
    window.quit()

    first, second, third, _ = ([s.observation for s in e.steps()] for e in read_episodes(data))
    assert {seen.task for seen in first} == {"First"}
    assert {seen.task for seen in second} == {"拿起红色方块"}
    assert {seen.task for seen in third} == {"Lift {task} <image> 方块?"}
    assert [seen.subtask for seen in third] == ["", "reach"]


def test_the_next_run_offers_to_recover(gumi, headless, data):
    crashing = headless()
    crashing.request("/step", {"action": "MV_UP"})
    crashing.process.kill()
    crashing.process.wait()
    window = gumi()
    assert window.status["episodes"] == 0
    window.press("F5")
    assert "1 episode(s) unfinished" in window.quit()
    assert actions(read_episodes(data)[0]) == ["MV_UP"]


@pytest.mark.slow
def test_losing_the_display_closes_the_rig_and_keeps_the_episode(launch, install, data, tmp_path):
    with open_in_memory_rig(tmp_path, install) as rig:
        flags = "--rig", rig.spec.path, "--task", "Try", "--out", data, "--step-size", 0.002
    with virtual_display() as (server, environment):
        window = launch(environment, "record", *flags, "--listen", "--port", 0)
        window.focus()
        window.xdotool("keydown", "f")
        window.until(lambda: window.status["steps"] >= 2)
        server.kill()
    _, errors = window.process.communicate(timeout=TIMEOUT_S)
    assert (window.process.returncode, "display was lost" in errors) == (1, True), errors
    assert "XIO" not in errors
    assert "Traceback" not in errors
    (episode,) = read_episodes(data)
    assert actions(episode)[:2] == ["MV_DOWN"] * 2
    assert episode.header.outcome == EpisodeOutcome(False, "interrupted")


@pytest.mark.slow
def test_keys_are_labelled_as_on_a_french_keyboard():
    script = """
from showharness.gumi.display import open_display, open_window, read_key_caps
from showharness.gumi.keys import scancode
with open_display(""):
    open_window("")
    print(*(read_key_caps()[scancode(key)] for key in "WAZQ;S"))
"""
    with virtual_display() as (_, environment):
        subprocess.run(["setxkbmap", "fr"], env=environment, check=True)
        caps = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert caps.split() == list("ZQWAMS")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_it_says_so(tmp_path):
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and not k.startswith("SDL")}
    command = [sys.executable, "-m", "showharness.cli", "record", "--rig=sim-franka", "--task=lift"]
    result = subprocess.run(
        [*command, "--out", tmp_path], env=bare, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert "no display" in result.stderr
