"""Measure how often the window and the page show a new picture while a real arm moves.

The rig has the real safeguards. Its arm and its three cameras of 640 x 480 pixels and 30 frames per
second are stand-ins. The script needs `xdotool`, Chromium and an X display:

    xvfb-run -s "-screen 0 1280x720x24" python benchmarks/live_pictures.py
"""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
from playwright.sync_api import sync_playwright

from showharness.gumi import window
from showharness.gumi.api import serve_api
from showharness.gumi.display import open_display
from showharness.gumi.keys import load_key_map
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import write_picture

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from stand_ins import in_memory_rig  # noqa: E402

MOVE_S = 0.8
MOVES = 20
TOKEN = "benchmark-token-1"
BACKGROUND = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
BACKGROUND = BACKGROUND.repeat(8, axis=0).repeat(8, axis=1)
RECORD_PAGE_FRAMES = """
window.frames_shown = [];
const draw = CanvasRenderingContext2D.prototype.drawImage;
CanvasRenderingContext2D.prototype.drawImage = function (...given) {
  draw.apply(this, given);
  if (this.canvas.previousSibling) return;  // only the first camera
  const shade = this.getImageData(this.canvas.width - 9, 9, 1, 1).data[0];
  frames_shown.push([Date.now() / 1000, Math.round(shade / 16)]);
};
"""
Frames = list[tuple[float, int]]
"""When each picture was drawn, and the frame number that was read from its pixels."""
move_starts: list[float] = []


def grab(_: object) -> np.ndarray:
    """Wait for the next frame. Its top right corner has its number, modulo 16, as a grey shade."""
    time.sleep(1 / 30 - time.time() % (1 / 30))
    picture = BACKGROUND.copy()
    picture[:64, -64:] = 16 * (round(30 * time.time()) % 16)
    return picture


@contextmanager
def slow_rig() -> Iterator[RigThread]:
    """Open a rig whose every move takes `MOVE_S`."""

    def move(arm: in_memory_rig.InMemoryArm, joints: np.ndarray, _: float) -> None:
        move_starts.append(time.time())
        arm.put(joints)

    def is_moving(_: object) -> bool:
        return bool(move_starts) and time.time() < move_starts[-1] + MOVE_S

    with tempfile.TemporaryDirectory() as name:
        file = write_rig(Path(name))
        with (
            patch.multiple(in_memory_rig.InMemoryArm, move=move, moving=is_moving),
            patch.object(in_memory_rig.InMemoryCamera, "grab", grab),
            RigThread(RecordSettings(str(file), "Move.", Path(name) / "data").open) as rig_thread,
        ):
            yield rig_thread


def write_rig(folder: Path) -> Path:
    """Register the stand-ins' drivers, and write a calibrated rig file."""

    def install(_: Path, groups: dict[str, dict[str, str]]) -> None:
        (metadata := folder / "stand_ins-1.dist-info").mkdir()
        lines = [f"[{group}]\nmemory = {names['memory']}" for group, names in groups.items()]
        (metadata / "entry_points.txt").write_text("\n".join(lines))
        (metadata / "METADATA").write_text("Name: stand_ins\nVersion: 1\n")
        sys.path.append(str(folder))

    with in_memory_rig.open_in_memory_rig(folder, install) as rig:
        file = rig.spec.path
    arm = file.read_text().partition("[cameras.scene]")[0]
    names = "scene", "wrist", "side"
    camera = '[cameras.{0}]\ndriver = "memory"\ndevice = "{0}"\nwidth = 640\nheight = 480\n'
    file.write_text(arm + "".join(map(camera.format, names)))
    for name in names:
        write_picture(read_rig(file).picture_path(name), BACKGROUND)
    return file


def make_moves(press: Callable[[str], object]) -> None:
    move_starts.clear()
    for index in range(MOVES):
        press("ad"[index % 2])
        time.sleep(MOVE_S + 0.5)


def describe(frames: Frames) -> str:
    """Count the pictures that differ from the one before, during each move."""
    times = np.array([now for (_, last), (now, number) in pairwise(frames) if number != last])
    rates = [((times > start) & (times <= start + MOVE_S)).sum() / MOVE_S for start in move_starts]
    return (
        f"{np.mean(rates):.0f} per second, and {min(rates):.0f} in the worst of {len(rates)} moves"
    )


def measure_window(rig_thread: RigThread) -> Frames:
    frames: Frames = []
    draw = window.draw_recorder

    def draw_and_record(view, pictures, *others):
        height = draw(view, pictures, *others)
        frames.append((time.time(), pictures["scene"][9, -9, 0] // 16))
        return height

    def act_as_operator() -> None:
        focus = "xdotool search --sync --onlyvisible --class gumi windowfocus --sync sleep 1"
        subprocess.run(focus.split(), check=True)
        make_moves(lambda key: subprocess.run(["xdotool", "key", key], check=True))
        rig_thread.request_end()

    with (
        open_display(otherwise="use xvfb-run"),
        patch.object(window, "draw_recorder", draw_and_record),
    ):
        threading.Thread(target=act_as_operator, daemon=True).start()
        window.RecorderWindow(rig_thread, load_key_map(1)).run()
    return frames


def measure_page(rig_thread: RigThread) -> Frames:
    quiet = "--disable-quic", "--disable-background-networking", "--disable-component-update"
    with serve_api(rig_thread, load_key_map(1), 0, TOKEN) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.add_init_script(RECORD_PAGE_FRAMES)
        page.goto(f"{url}/#{TOKEN}")
        page.wait_for_selector("#notice", state="hidden")
        time.sleep(1)
        make_moves(page.keyboard.press)
        return page.evaluate("frames_shown")


if __name__ == "__main__":
    for title, measure in (("Window", measure_window), ("Page", measure_page)):
        with slow_rig() as thread:
            print(f"{title}: {describe(measure(thread))}", flush=True)
