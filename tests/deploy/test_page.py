"""The report, in a real browser."""

import json
import shlex
import shutil
from unittest.mock import patch

import av
import numpy as np
import pytest
from playwright.sync_api import expect
from stand_ins.hosted import API_KEY, completion_reply, reply_in_turn, serve_chat_api

from showharness.data.episodes import read_episodes
from showharness.deploy.collect import collect
from showharness.deploy.evaluation import evaluate
from showharness.deploy.evaluation.compare import compare_evaluations
from showharness.deploy.session import Session
from showharness.sim.tabletop.tasks.lift import LiftTask
from showharness.vlm.manifest import Manifest

SCRIPT = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)> {{ 7 * 7 }}"
SHIFTS = ("none", "lighting")
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 664}


@pytest.fixture
def browse(chromium):
    """Opens a page. The test fails if that raises an error or asks for any other file."""
    troubles = []
    with chromium.new_page() as page:
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(("data:", "file:")) or troubles.append(r.url))

        def open_page(path, size=LAPTOP):
            page.set_viewport_size(size)
            page.goto(path.as_uri())
            return page

        yield open_page
        assert page.title() == "showharness evaluation"
    assert not troubles


@pytest.fixture(scope="module")
def runs(adapter, tmp_path_factory):
    """A folder with the evaluations `tuned` (guarded), `expert` and `cut`, and their comparison."""
    folder = tmp_path_factory.mktemp("my runs")
    (harness := folder / "guard.toml").write_text("[guard]\npatience = 2")
    policies = {
        "tuned": {"policy": adapter, "max_steps": 10, "harness": harness, "greedy": True},
        "expert": {"policy": "expert"},
        "cut": {"policy": "expert", "max_steps": 2},
    }
    with patch.object(LiftTask, "instruction", SCRIPT):
        for name, flags in policies.items():
            evaluate(
                "sim-franka", "lift", seeds=range(2), out=folder / name, shifts=SHIFTS, **flags
            )
    compare_evaluations([folder / name for name in policies], folder / "all.html")
    return folder


def stored_steps(evaluation, name):
    return json.loads((evaluation / "trials" / f"{name}.json").read_text())["beats"]


def frame(page):
    video = "document.querySelector('video')"
    page.wait_for_function(f"() => {video}.readyState > 1 && !{video}.seeking")
    return page.locator("video").first.screenshot()


def test_a_failure_is_stepped_through_in_a_page_that_is_alone(browse, runs, tmp_path):
    page = browse(shutil.copy(runs / "tuned" / "report.html", tmp_path / "alone.html"))
    expect(page.locator("#totals")).to_contain_text("0% (0% to 49%)")
    page.locator("#causes").get_by_title("shift none, seed 1").click()
    expect(page.locator(".instruction")).to_contain_text(SCRIPT)
    first = frame(page)
    page.get_by_label("Next step").click()
    page.keyboard.press("ArrowRight")
    step = stored_steps(runs / "tuned", "run-1-seed-1")[2]
    (unit,), (chances,) = step["action"], step["probabilities"]
    expect(page.locator(".caption")).to_contain_text(f"Step 3 of 10: {unit}")
    expect(page.locator(".units li")).to_have_count(16)
    expect(page.locator(".units .chosen")).to_have_text(f"{unit}{chances[unit]:.1%}")
    expect(page.locator(".decision pre")).to_contain_text(SCRIPT)
    as_the_model_got_them = frame(page)
    page.get_by_label("Pictures as the model got them").uncheck()
    assert len({first, as_the_model_got_them, frame(page)}) == 3


def test_the_models_video_has_the_pictures_that_it_was_given(runs, adapter, franka):
    given = Manifest.read(adapter).prompt.pictures(Session(franka, 1).observe())
    with av.open(str(runs / "tuned" / "trials" / "run-1-seed-1.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == 10
    assert np.abs(frames[0].astype(int) - np.hstack(given)).mean() < 5


def test_an_overridden_step_shows_the_expert_and_its_command_replays_it(
    browse, cli, runs, tmp_path
):
    page = browse(runs / "tuned" / "report.html")
    page.locator("#causes").get_by_title("shift lighting, seed 1").click()
    page.locator(".timeline .changed").first.click()
    steps = stored_steps(runs / "tuned", "run-2-seed-1")
    step = next(step for step in steps if step["decision"]["changes"])
    (chances,), (unit,), (label,) = step["probabilities"], step["action"], step["label"]
    model_unit = max(chances, key=chances.get)
    expect(page.locator(".caption")).to_contain_text(f": {unit}; expert: {label}")
    expect(page.locator(".caption")).to_contain_text(f"[guard] changed {model_unit} to {unit}")
    expect(page.locator(".timeline .departure")).to_have_count(1)

    with patch.object(LiftTask, "instruction", SCRIPT):
        for command in page.locator(".commands pre").all_inner_texts():
            cli("", *shlex.split(command)[1:], "--out", tmp_path)
    replayed, decided_again = read_episodes(tmp_path)
    for episode in (replayed, decided_again):
        assert (episode.header.seed, episode.header.shift) == (1, "lighting")
        moves = [(list(step.action), step.move.result) for step in episode.steps()]
        assert moves == [(step["action"], step["result"]) for step in steps]
    assert replayed.steps()[-1].observation.arm_states == (
        decided_again.steps()[-1].observation.arm_states
    )


def test_the_page_opens_on_the_totals_and_the_test_that_were_printed(browse, cli, runs, tmp_path):
    flags = "--shift none lighting --seed 0 --episodes 1 --max-steps 1 --processes 1 --out"
    cli(f"eval --rig sim-franka --task lift --policy random --against expert {flags}", tmp_path)
    printed = cli("compare", tmp_path, runs / "expert", "--out", tmp_path / "both.html")
    page = browse(tmp_path / "both.html")
    assert page.locator("#second").input_value() == "3: expert"
    assert page.locator("#paired").inner_text() in printed

    page = browse(runs / "all.html")
    expect(page.locator("#totals .figure")).to_contain_text(["0 of 4", "4 of 4", "0 of 4"])
    expect(page.locator("#paired")).to_contain_text("only the second in 4 (p = 0.12)")
    expect(page.locator("#differences")).to_contain_text("evaluation: max-steps10the task's own")
    page.get_by_label("Only the seeds on which they differ").check()
    expect(page.locator("#seeds").get_by_text(SCRIPT)).to_have_count(4)
    page.get_by_label("second run").select_option(index=2)
    expect(page.locator("#seeds button")).to_have_count(0)


def test_two_policies_are_seen_together_from_their_first_difference(browse, runs):
    page = browse(runs / "all.html")
    page.locator("#seeds tr", has_text="1, lighting").get_by_role("button").first.click()
    titles = page.locator(".view .title")
    expect(titles).to_contain_text(["tuned (", "expert: lift, shift lighting, seed 1"])
    tuned, expert = (stored_steps(runs / name, "run-2-seed-1") for name in ("tuned", "expert"))
    number, (first, second) = next(
        (number, pair)
        for number, pair in enumerate(zip(tuned, expert, strict=False), 1)
        if pair[0]["action"] != pair[1]["action"]
    )
    page.keyboard.press("ArrowRight")
    page.get_by_role("button", name=f"They first differ at step {number}").click()
    expect(page.locator(".timeline .split.current")).to_have_count(2)
    expect(page.locator(".caption")).to_contain_text([first["action"][0], second["action"][0]])
    expect(page.locator(".view").last.locator(".grasp")).to_have_count(1)


def test_after_back_the_menus_name_the_pair_that_is_shown(browse, runs):
    page = browse(runs / "all.html")
    page.get_by_label("first run").select_option(index=2)
    page.goto((runs / "expert" / "report.html").as_uri())
    page.go_back()
    assert page.get_by_label("first run").input_value() == "3: cut"
    expect(page.locator("#seeds th")).to_have_text(["Seed", "cut", "expert"])


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_the_scores_and_the_player_fit_the_screen(browse, runs, size):
    page = browse(runs / "all.html", size)
    for figure in page.locator("#totals .figure").all():
        expect(figure).to_be_in_viewport(ratio=1)
    page.locator("#seeds button").first.click()
    expect(page.locator("video").first).to_be_in_viewport(ratio=0.99)
    if size == LAPTOP:
        expect(page.locator(".units li", has_text="DONE")).to_be_in_viewport(ratio=0.99)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".caption").first).to_contain_text("Step 2")
    overflows = "all => all.map((part) => part.scrollWidth - part.clientWidth)"
    assert page.locator("html, main, aside").evaluate_all(overflows) == [0, 0, 0]


def test_a_halt_shows_each_reply_with_its_reasoning(browse, simulators, tmp_path):
    (harness := tmp_path / "harness.toml").write_text("[hosted]\nattempts = 2")
    with serve_chat_api() as server:
        thought = completion_reply("MV_UP", reasoning_content=f"The block is low. {API_KEY}")
        server.answer = reply_in_turn(thought, "Go <b>left</b>!")
        evaluate("blocks", "lift", "openai:big", range(1), tmp_path / "out", harness=harness)
    page = browse(tmp_path / "out" / "report.html")
    expect(page.locator("#causes h3")).to_have_text("halted: 1")
    texts = ["MV_UP", "The block is low. [key]", "Choose the next step"]
    expect(page.locator(".decision pre")).to_contain_text(texts)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".caption")).to_contain_text("It said: Go <b>left</b>!")
    expect(page.locator(".decision .failed")).to_contain_text(["not exactly one legal unit"] * 2)


def test_an_offline_mistake_leads_to_its_steps(browse, cli, adapter, franka, tmp_path, monkeypatch):
    monkeypatch.setattr(LiftTask, "instruction", "<script>")
    collect(franka, range(1), tmp_path / "data")
    found = cli(
        "eval --json --policy", adapter, "--data", tmp_path / "data", "--out", tmp_path / "o"
    )
    page = browse(tmp_path / "o" / "report.html")
    expect(page.get_by_role("cell", name="<script>")).to_be_visible()
    mistake, count = next(iter(found["confusions"].items()))
    page.locator("summary", has_text=mistake).click()
    buttons = page.locator("details[open] button")
    expect(buttons).to_have_count(count)
    buttons.last.click()
    expect(page.locator(".caption")).to_contain_text(mistake.replace(" for ", "; recorded: "))
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".caption")).to_contain_text("recorded: DONE", timeout=30_000)
