"""The recorder's delay from a key to the start of motion, and its memory over a long day.

It opens the real window and sends it real key events, so it needs an X display and `xdotool`:
`xvfb-run -s "-screen 0 1280x720x24" python benchmarks/recorder.py`.
"""

import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import tyro

from showharness.gumi.display import open_display
from showharness.gumi.keys import load_key_map
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.gumi.window import RecorderWindow
from showharness.sim.tabletop.arm import SimArm

EPISODE_STEPS = 50


def press(*keys: str) -> None:
    subprocess.run(["xdotool", "key", "--delay", "0", *keys], check=True)


def delays(worker: RigThread, keys: list[list[str]], presses: int) -> str:
    """From before `xdotool` is even launched, until the arm is told to start."""
    starts: list[float] = []
    start, times = SimArm.set_target, []
    SimArm.set_target = lambda *arguments: (starts.append(time.perf_counter()), start(*arguments))[
        1
    ]
    for i in range(presses):
        time.sleep(random.uniform(0.2, 0.3))
        starts.clear()
        pressed = time.perf_counter()
        press(*keys[i % 2])
        while not starts:
            time.sleep(0.02)
        times.append(1000 * (starts[0] - pressed))
    SimArm.set_target = start
    return "median {:.0f} ms, 95% within {:.0f}".format(*np.percentile(times, (50, 95)))


def memory(worker: RigThread, steps: int) -> str:
    sizes = []
    for step in range(1, steps + 1):
        before = worker.status.steps
        press("Return" if step % EPISODE_STEPS == 0 else "ad"[step % 2])
        while worker.status.steps == before:
            time.sleep(0.005)
        if step % (steps // 10) == 0:
            sizes.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    return f"{', '.join(sizes)} MB"


def measure(title: str, rig: str, task: str, drive: Callable[[RigThread], str]) -> None:
    def operate() -> None:
        focus = "xdotool search --sync --onlyvisible --class gumi windowfocus --sync sleep 1"
        subprocess.run(focus.split(), check=True)
        print(f"{title}: {drive(worker)}", flush=True)
        press("Escape")

    with (
        tempfile.TemporaryDirectory() as folder,
        open_display(otherwise="use xvfb-run"),
        RigThread(RecordSettings(rig, task, Path(folder)).open) as worker,
    ):
        threading.Thread(target=operate, daemon=True).start()
        RecorderWindow(worker, load_key_map(len(worker.status.observation.arm_states))).run()


def main(presses: int = 100, steps: int = 5000) -> None:
    one, two = ("sim-franka", "pick-place"), ("sim-piper-dual", "handover")
    measure("One arm", *one, lambda w: delays(w, [["a"], ["d"]], presses))
    measure("Two arms, both keys", *two, lambda w: delays(w, [["w", "i"], ["s", "k"]], presses))
    measure("Two arms, one key", *two, lambda w: delays(w, [["w"], ["s"]], presses))
    if steps:
        measure(f"Memory at each tenth of {steps} steps", *one, lambda w: memory(w, steps))


if __name__ == "__main__":
    tyro.cli(main)
