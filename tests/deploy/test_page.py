"""The report, in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from showharness.deploy.collect import collect
from showharness.deploy.evaluation import evaluate
from showharness.sim.tabletop.tasks.lift import LiftTask

SCRIPT = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)> {{ 7 * 7 }}"


@pytest.fixture
def browse(chromium):
    """Opens a page. The test fails if that raises an error or asks for any other file."""
    troubles = []
    with chromium.new_page() as page:
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(("data:", "file:")) or troubles.append(r.url))
        yield lambda path: page.goto(path.as_uri()) and page
        assert page.title() == "showharness evaluation"
    assert not troubles


def frame(page):
    page.wait_for_function("() => $('video').readyState > 1 && !$('video').seeking")
    return page.locator("#video").screenshot()


def test_a_failure_is_stepped_through_and_compared(browse, cli, adapter, tmp_path, monkeypatch):
    monkeypatch.setattr(LiftTask, "instruction", SCRIPT)
    runs = tmp_path / "tuned", tmp_path / "expert"
    report = evaluate("sim-franka", "lift", adapter, range(2), runs[0], max_steps=4)
    evaluate("sim-franka", "lift", "expert", range(2), runs[1])
    alone = shutil.copy(runs[0] / "report.html", tmp_path / "alone.html")

    page = browse(alone)
    expect(page.locator("#success")).to_contain_text("0% (0% to 66%)")
    expect(page.locator("#causes")).to_contain_text(report.trials[1].cause)
    page.locator("#causes").get_by_role("button", name="1", exact=True).click()
    expect(page.locator("#playing")).to_contain_text(f"1: {SCRIPT}")
    first = frame(page)
    page.get_by_label("Next step").click()
    page.keyboard.press("ArrowRight")
    beat = json.loads((runs[0] / "trials" / "seed-1.json").read_text())["beats"][2]
    (unit,), (chances,) = beat["action"], beat["probabilities"]
    expect(page.locator("#caption")).to_have_text(f"Step 3 of 4: {unit}")
    expect(page.locator("#units tr")).to_have_count(16)
    expect(page.locator("#units .chosen")).to_have_text(f"{unit}{chances[unit]:.1%}")
    assert frame(page) != first

    found = cli("compare --json", *runs, "--out", both := tmp_path / "both.html")
    assert found["paired"] == {"pairs": 2, "only_first": 0, "only_second": 2, "p_value": 0.5}
    page = browse(both)
    expect(page.locator("#paired")).to_contain_text("only the second in 2 (p = 0.5)")
    page.get_by_label("Only the seeds on which they differ").check()
    expect(page.locator("#seeds").get_by_text(SCRIPT)).to_have_count(2)
    page.get_by_label("second run").select_option(index=0)
    expect(page.locator("#seeds button")).to_have_count(0)


def test_the_offline_page_shows_the_recorded_unit(
    browse, cli, adapter, franka, tmp_path, monkeypatch
):
    monkeypatch.setattr(LiftTask, "instruction", "<script>")
    collect(franka, range(1), tmp_path / "data")
    cli("eval --policy", adapter, "--data", tmp_path / "data", "--out", tmp_path / "out")
    page = browse(tmp_path / "out" / "report.html")
    expect(page.get_by_role("cell", name="<script>")).to_be_visible()
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#caption")).to_contain_text("recorded: DONE", timeout=30_000)
