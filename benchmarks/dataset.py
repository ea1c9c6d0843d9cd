"""`data info`, and saving an episode, in a small dataset and in a large one. It writes 3 GB."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count, cycle
from pathlib import Path

import tyro

from showharness.data.episodes import read_episodes
from showharness.deploy.collect import collect
from showharness.gumi.settings import RecordSettings
from showharness.gumi.status import RecorderStatus
from showharness.types import Decision
from showharness.units import Unit

RIG, TASK = "sim-franka", "pick-place"


def grow(folder: Path, models: Path, steps: int) -> None:
    """Fill a dataset with copies of scripted episodes."""
    shutil.copytree(models, folder, ignore=shutil.ignore_patterns("*.parquet"))
    episodes = cycle([(e.path, len(e.steps(pictures=False))) for e in read_episodes(models)])
    for number in count():
        path, length = next(episodes)
        shutil.copyfile(path, folder / "data" / f"{number:06}.parquet")
        if (steps := steps - length) <= 0:
            break
    os.sync()


def info(folder: Path) -> str:
    """The whole command, with Python's start. It reports its own peak memory (Linux)."""
    code = (
        "import sys; from showharness.cli.main import main; main(sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code, "data", "info", "--json", folder])
    seconds, (line, peak_kb) = time.perf_counter() - started, output.splitlines()
    found = json.loads(line)
    size = f"{found['steps']:,} in {found['episodes']:,}"
    return f"{size} | {seconds:.1f} s, {int(peak_kb) * 1.024 / 1000:.0f} MB"


def saving_ms(folder: Path) -> float:
    """The median from Enter until the recorder is ready again, for episodes of 45 steps."""
    times = []
    with RecordSettings(RIG, TASK, folder).open() as pilot:
        for _ in range(41):
            for step in range(44):
                pilot.step(Decision((Unit.MV_LEFT if step % 2 else Unit.MV_RIGHT,), "human"))
            saved = set(folder.glob("data/*"))
            started = time.perf_counter()
            pilot.save(success=True)
            RecorderStatus.capture(pilot)
            times.append(1000 * (time.perf_counter() - started))
            (set(folder.glob("data/*")) - saved).pop().unlink()
    return statistics.median(times)


def main(steps: tuple[int, ...] = (100, 80_000)) -> None:
    print("| Steps, in episodes | `data info` | Saving an episode |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        with RecordSettings(RIG, TASK, models := Path(scratch, "models")).open() as pilot:
            collect(pilot.recording.session.rig, range(10), models)
        for size in steps:
            grow(folder := Path(scratch, str(size)), models, size)
            print(f"| {info(folder)} | {saving_ms(folder):.0f} ms |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
