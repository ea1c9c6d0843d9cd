"""Measure the recorder's delay from a key press to the start of motion, and its memory over time.

It opens the real window and sends it real key events, so it needs an X display and `xdotool`:

    xvfb-run -s "-screen 0 1280x720x24" python benchmarks/recorder.py
"""

import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import tyro

from showharness.gumi.display import open_display
from showharness.gumi.keys import load_key_map
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.gumi.window import RecorderWindow
from showharness.interpreters.arms import Setpoint
from showharness.sim.tabletop.arm import SimArm

EPISODE_STEPS = 50
"""The length of an episode while memory is measured."""
DELAY_CASES = [
    ("One arm", "sim-franka", "pick-place", [["a"], ["d"]]),
    ("Two arms, both keys", "sim-piper-dual", "handover", [["w", "i"], ["s", "k"]]),
    ("Two arms, one key", "sim-piper-dual", "handover", [["w"], ["s"]]),
]
"""Each case's title, rig and task, and the two groups of keys that move the arms back and forth."""


def press(*keys: str) -> None:
    """Send key events to the window that has the focus."""
    subprocess.run(["xdotool", "key", "--delay", "0", *keys], check=True)


def measure_delay(_: RigThread, key_groups: list[list[str]], presses: int) -> str:
    """Describe the time from a key press until an arm gets its target.

    The clock starts before `xdotool` is launched, so the true delay is a little shorter.
    """
    target_times: list[float] = []
    set_target = SimArm.set_target

    def record_time_and_set_target(arm: SimArm, target: Setpoint) -> None:
        target_times.append(time.perf_counter())
        set_target(arm, target)

    delays_ms = []
    with patch.object(SimArm, "set_target", record_time_and_set_target):
        for index in range(presses):
            # The pause is random, so that the presses do not keep time with the window's frames.
            time.sleep(random.uniform(0.2, 0.3))
            target_times.clear()
            pressed_at = time.perf_counter()
            press(*key_groups[index % 2])
            while not target_times:
                time.sleep(0.02)
            delays_ms.append(1000 * (target_times[0] - pressed_at))
    median, percentile_95 = np.percentile(delays_ms, (50, 95))
    return f"median {median:.0f} ms, 95% within {percentile_95:.0f}"


def measure_memory(rig_thread: RigThread, steps: int) -> str:
    """Record `steps` steps, and list the resident memory after each tenth of them."""
    sizes_mb = []
    for step in range(1, steps + 1):
        steps_before = rig_thread.status.steps
        if step % EPISODE_STEPS == 0:
            press("shift+Return")  # saves the episode as failed
        else:
            press("d" if step % 2 else "a")
        while rig_thread.status.steps == steps_before:
            time.sleep(0.005)
        if step % (steps // 10) == 0:
            sizes_mb.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    return f"{', '.join(sizes_mb)} MB"


def run_with_window(title: str, rig: str, task: str, measure: Callable[[RigThread], str]) -> None:
    """Open the recorder's window, run `measure` in another thread, and print its result."""

    def act_as_operator() -> None:
        focus = "xdotool search --sync --onlyvisible --class gumi windowfocus --sync sleep 1"
        subprocess.run(focus.split(), check=True)
        print(f"{title}: {measure(rig_thread)}", flush=True)
        press("Escape")  # closes the window

    with (
        tempfile.TemporaryDirectory() as folder,
        open_display(otherwise="use xvfb-run"),
        RigThread(RecordSettings(rig, task, Path(folder)).open) as rig_thread,
    ):
        threading.Thread(target=act_as_operator, daemon=True).start()
        arm_count = len(rig_thread.status.observation.arm_states)
        RecorderWindow(rig_thread, load_key_map(arm_count)).run()


def main(presses: int = 100, steps: int = 5000) -> None:
    """Print the delay in each case, and then the memory.

    Args:
        presses: The number of key presses to time in each case.
        steps: The number of steps to record while memory is measured: at least 10, or 0 to skip.
    """
    for title, rig, task, key_groups in DELAY_CASES:
        measure = partial(measure_delay, key_groups=key_groups, presses=presses)
        run_with_window(title, rig, task, measure)
    if steps:
        title = f"Memory at each tenth of {steps} steps"
        run_with_window(title, "sim-franka", "pick-place", partial(measure_memory, steps=steps))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
