"""The recorder's page, in real Chromium."""

import shutil
import time

import pytest
from playwright.sync_api import expect

from showharness.data.episodes import read_episodes

pytestmark = pytest.mark.slow
PATIENCE_MS = 60_000
MARKUP = "<img src=x onerror=alert(1)> 方块"
KEEP_SOCKET = """
WebSocket = class extends WebSocket { constructor(url) { super(url); window.lastSocket = this; } }
"""


@pytest.fixture
def visit(chromium):
    """Opens a recorder's page. The test fails if that raises an error or asks another server."""
    troubles = []

    def open_page(recorder):
        page = chromium.new_page(viewport={"width": 1280, "height": 720}, has_touch=True)
        page.add_init_script(KEEP_SOCKET)
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        allowed = "data:", recorder.address
        page.on("request", lambda r: r.url.startswith(allowed) or troubles.append(r.url))
        page.goto(f"{recorder.address}/#{recorder.token}")
        expect(page.locator("#notice")).to_be_hidden(timeout=PATIENCE_MS)
        return page

    yield open_page
    assert not troubles


def press(page, recorder, key, has_worked):
    """Press a key. On a busy machine it may be dropped as late, and then it is pressed again."""
    alert = page.locator("#alert")
    for _ in range(10):
        recorder.until(lambda: "dropped" not in alert.text_content())
        page.keyboard.press(key)
        recorder.until(lambda: has_worked() or "dropped" in alert.text_content())
        if has_worked():
            return
    pytest.fail(f"{key} was dropped ten times.")


def hold(recorder, down, up):
    """Hold until the arm has made four more steps. A page that was too slow has to press again."""
    goal = recorder.status["steps"] + 4

    def press_again():
        up(), down(), time.sleep(1.5)
        return recorder.status["steps"] >= goal

    recorder.until(press_again)


def steps_at_rest(recorder):
    time.sleep(1.5)
    steps = recorder.status["steps"]
    time.sleep(0.7)
    assert recorder.status["steps"] == steps
    return steps


def test_the_same_keys_give_the_same_rows_as_in_the_window(gumi, headless, visit, data, tmp_path):
    window = gumi()
    window.press("w", "a", "BackSpace", "1 f", "space", "v", "Return", "Return")
    window.quit()
    (in_window,) = read_episodes(shutil.move(data, tmp_path / "window"))

    recorder = headless()
    page = visit(recorder)
    assert recorder.token not in page.url

    def step(key, steps):
        press(page, recorder, key, lambda: recorder.status["steps"] == steps)

    step("w", 1), step("a", 2), step("Backspace", 1)
    press(page, recorder, "1", lambda: "step 1 cm" in page.inner_text("#counts"))
    step("f", 2), step("Space", 3), step("v", 4)
    press(page, recorder, "Enter", lambda: "Press again" in page.text_content("#alert"))
    step("Enter", 0)
    (in_page,) = read_episodes(data)

    assert in_page.header == in_window.header
    columns = [*in_page.table().column_names, "image_scene", "image_wrist"]
    columns = [name for name in columns if name not in ("episode_id", "timestamp")]
    assert in_page.table(columns).to_pylist() == in_window.table(columns).to_pylist()
    rows = in_page.table().to_pydict()
    assert rows["action"] == [["MV_FWD"], ["MV_DOWN"], ["GRASP"], ["STILL"], ["DONE"]]
    assert set(rows["source"]) == {"human"}


def test_closing_the_page_with_a_key_held_stops_the_arm_and_loses_no_step(headless, visit, data):
    recorder = headless("sim-franka", "lift", "--step-size", "0.002")
    page = visit(recorder)
    hold(recorder, lambda: page.keyboard.down("a"), lambda: page.keyboard.up("a"))
    page.close()
    steps = steps_at_rest(recorder)

    page = visit(recorder)
    press(page, recorder, "F2", page.locator("#prompt-text").is_visible)
    page.keyboard.type("wasd ")
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#task")).to_have_text(f"wasd {MARKUP}", timeout=PATIENCE_MS)
    press(page, recorder, "Shift+Enter", lambda: recorder.status["episodes"])
    rows = read_episodes(data)[0].table().to_pydict()
    assert (rows["action"], set(rows["task"])) == ([["MV_LEFT"]] * steps, {f"wasd {MARKUP}"})


def test_two_lifted_fingers_and_a_text_across_a_new_link_move_nothing(headless, visit):
    recorder = headless("sim-franka", "lift", "--step-size", "0.002")
    page = visit(recorder)
    browser = page.context.new_cdp_session(page)
    centre = "key => { const r = document.querySelector(`[data-key=${key}]`).getBoundingClientRect(); return {x: r.x + 9, y: r.y + 9} }"  # noqa: E501
    fingers = [page.evaluate(centre, key) | {"id": n} for n, key in enumerate("AW")]

    def touch(kind, points):
        browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch("touchStart", fingers)
    hold(recorder, lambda: touch("touchStart", fingers), lambda: touch("touchEnd", []))
    touch("touchEnd", [])
    steps = steps_at_rest(recorder)

    press(page, recorder, "F2", page.locator("#prompt-text").is_visible)
    page.evaluate("window.oldSocket = lastSocket; lastSocket.close()")
    recorder.until(lambda: page.evaluate("lastSocket !== oldSocket && lastSocket.readyState == 1"))
    expect(page.locator("#notice")).to_be_hidden(timeout=PATIENCE_MS)
    page.keyboard.type("the red \n")
    assert (steps_at_rest(recorder), recorder.status["episodes"]) == (steps, 0)
