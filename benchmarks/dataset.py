"""Measure how long `data info` and saving an episode take, in a small and in a large dataset.

It needs Linux, and writes 3 GB to a temporary folder:

    python benchmarks/dataset.py
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import tyro

from showharness.data.episodes import read_episodes
from showharness.deploy.collect import collect
from showharness.gumi.settings import RecordSettings
from showharness.gumi.status import RecorderStatus
from showharness.types import Decision
from showharness.units import Unit

RIG = "sim-franka"
TASK = "pick-place"
SAVE_COUNT = 41
"""The number of saves to take the median of."""
MOVES_PER_EPISODE = 44
"""With the DONE that saving adds, a saved episode has 45 steps."""
RUN_AND_PRINT_PEAK_KIB = (
    "import sys; from showharness.cli.main import main; main(sys.argv[1:]);"
    "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)
"""A Python program that runs a showharness command, and then prints its own peak memory."""


def fill_dataset(folder: Path, originals: Path, steps: int) -> None:
    """Create a dataset of at least `steps` steps, from copies of the episodes in `originals`."""
    shutil.copytree(originals, folder, ignore=shutil.ignore_patterns("*.parquet"))
    paths_and_lengths = [
        (episode.path, len(episode.steps(pictures=False))) for episode in read_episodes(originals)
    ]
    copied_steps = 0
    for number, (path, length) in enumerate(cycle(paths_and_lengths)):
        shutil.copyfile(path, folder / "data" / f"{number:06}.parquet")
        copied_steps += length
        if copied_steps >= steps:
            break
    os.sync()  # so that writing these files does not slow the measurements


def measure_info(folder: Path) -> str:
    """Return two table cells: the dataset's size, and the time and memory of `data info`.

    The time is that of the whole command, including the start of Python.
    """
    command = [sys.executable, "-c", RUN_AND_PRINT_PEAK_KIB, "data", "info", "--json", str(folder)]
    started = time.perf_counter()
    output = subprocess.check_output(command)
    seconds = time.perf_counter() - started
    info_json, peak_kib = output.splitlines()
    info = json.loads(info_json)
    peak_mb = int(peak_kib) * 1.024 / 1000
    return f"{info['steps']:,} in {info['episodes']:,} | {seconds:.1f} s, {peak_mb:.0f} MB"


def median_save_ms(folder: Path) -> float:
    """Return the median time from the save key until the recorder is ready again."""
    times_ms = []
    with RecordSettings(RIG, TASK, folder).open() as arbiter:
        for _ in range(SAVE_COUNT):
            for step in range(MOVES_PER_EPISODE):
                unit = Unit.MV_LEFT if step % 2 else Unit.MV_RIGHT
                arbiter.step(Decision((unit,), "human"))
            files_before = set(folder.glob("data/*"))
            started = time.perf_counter()
            arbiter.save(success=True)
            RecorderStatus.capture(arbiter)
            times_ms.append(1000 * (time.perf_counter() - started))
            # Delete the new episode, so that the dataset keeps its size.
            new_files = set(folder.glob("data/*")) - files_before
            new_files.pop().unlink()
    return statistics.median(times_ms)


def main(steps: tuple[int, ...] = (100, 80_000)) -> None:
    """Print a table with one row for each size of dataset.

    Args:
        steps: The sizes of the datasets, in steps.
    """
    print("| Steps, in episodes | `data info` | Saving an episode |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        originals = Path(scratch, "originals")
        with RecordSettings(RIG, TASK, originals).open() as arbiter:
            collect(arbiter.recording.session.rig, range(10), originals)
        for size in steps:
            folder = Path(scratch, str(size))
            fill_dataset(folder, originals, size)
            print(f"| {measure_info(folder)} | {median_save_ms(folder):.0f} ms |", flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
