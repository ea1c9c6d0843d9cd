"""Measure the peak memory and the time of commands on one long episode from two 1280x720 cameras.

It needs Linux, and up to 15 GB in the temporary folder:

    python benchmarks/long_episodes.py
"""

import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import EPISODES_FOLDER, read_episodes
from showharness.data.pictures import LazyFiles, encode_png
from showharness.data.store import create_dataset
from showharness.deploy.collect import collect
from showharness.interpreters.rig import open_rig
from showharness.units import Unit

COMMANDS = {
    "`data info`": "data info data",
    "`data merge`": "data merge data --out out",
    "`data split`": "data split data --out out",
    "`data view --video`": "data view data --video out/video.mp4",
    "`data export --format lerobot`": "data export data --format lerobot --out out",
    "`data export --format alpaca`": "data export data --format alpaca --out alpaca",
    "`data import` of that export": "data import alpaca --out out",
}
PROGRAMS = {
    name: f"from showharness.cli.main import main; main({command.split()})"
    for name, command in COMMANDS.items()
} | {
    "Relabelling, as `data view` does": (
        "from showharness.data import editing, episodes;"
        "editing.relabel(episodes.read_episodes('data')[0], 'Another task')"
    )
}
PRINT_PEAK_KIB = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def write_dataset(folder: Path, step_count: int) -> None:
    """Write one episode in which the arm stands still, with large and noisy pictures."""
    with open_rig("sim-franka", "lift") as rig:
        collect(rig, range(1), folder / "short")
    (short,) = read_episodes(folder / "short")
    first = short.steps(pictures=False)[0]
    poses = tuple(arm.pose for arm in first.observation.arm_states)
    move = replace(first.move, executed=(Unit.STILL,))
    steps = [
        replace(
            first,
            move=move,
            setpoint_poses=poses,
            observation=replace(first.observation, past=(move,) * number),
        )
        for number in range(step_count)
    ]
    # This much noise gives a PNG of 1.5 MB, as a real camera does.
    png = encode_png(
        np.random.default_rng(0).integers(11, size=(720, 1280, 3), dtype=np.uint8) + 99
    )
    # Bytes after a PNG's end are ignored. They keep Parquet from storing the picture only once.
    pictures = [
        LazyFiles(short.header.setup.cameras, lambda _, n=number: png + n.to_bytes(4))
        for number in range(step_count)
    ]
    create_dataset(folder / "data")
    table = replace(EpisodeTable.from_steps("long", short.header, steps), pictures=pictures)
    table = table.with_header(task_name="")  # as from a real rig
    table.write(folder / "data" / EPISODES_FOLDER / "long.parquet")
    second = table[:1].with_columns(episode_id=["short"])  # a split needs two episodes
    second.write(folder / "data" / EPISODES_FOLDER / "short.parquet")


def measure(program: str, folder: Path) -> str:
    """Run a Python program in the folder, and return its peak memory and its time."""
    started = time.perf_counter()
    command = [sys.executable, "-c", f"{program}; {PRINT_PEAK_KIB}"]
    peak_kib = int(subprocess.check_output(command, cwd=folder).split()[-1])
    seconds = time.perf_counter() - started
    shutil.rmtree(folder / "out", ignore_errors=True)
    return f"{peak_kib * 1.024 / 1000:.0f} MB, {seconds:.0f} s"


def main(steps: tuple[int, ...] = (150, 1500)) -> None:
    """Print a table with one column for each length of episode.

    Args:
        steps: The lengths of the episodes.
    """
    columns = [list(PROGRAMS)]
    titles = ["Command"]
    for count in steps:
        with tempfile.TemporaryDirectory() as scratch:
            write_dataset(folder := Path(scratch), count)
            size = (folder / "data" / EPISODES_FOLDER / "long.parquet").stat().st_size
            titles.append(f"{count:,} steps, {size / 1e9:.2f} GB")
            columns.append([measure(program, folder) for program in PROGRAMS.values()])
    for row in (titles, ["---"] * len(titles), *zip(*columns, strict=True)):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
