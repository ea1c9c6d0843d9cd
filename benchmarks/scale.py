"""Measure the time and memory of one epoch of `showharness train`, on 8,000 and 80,000 samples.

The model and the pictures are tiny, so the figures show how the handling of data scales:

    python benchmarks/scale.py
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import EPISODES_FOLDER, Episode, read_episodes
from showharness.data.store import prepare_dataset
from showharness.deploy.collect import collect
from showharness.interpreters.rig import open_rig

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tiny_models

SAMPLE_COUNTS = (8_000, 80_000)
EPISODE_STEPS = 40
PICTURE_SIZE = 32
"""The side of a picture, in pixels."""


def add_copies(data: Path, original: Episode, episode_numbers: range) -> None:
    """Add copies of an episode to a dataset.

    Each copy gets its own random pictures, so that the feature cache has to encode all of them.
    """
    setup = original.header.setup
    steps = original.steps(pictures=False)[:EPISODE_STEPS]
    prepare_dataset(data, setup)
    for number in episode_numbers:
        rng = np.random.default_rng(number)
        copies = []
        for step in steps:
            pictures = rng.integers(256, size=(2, PICTURE_SIZE, PICTURE_SIZE, 3), dtype=np.uint8)
            images = dict(zip(setup.cameras, pictures, strict=True))
            observation = replace(step.observation, images=images)
            copies.append(replace(step, observation=observation))
        table = EpisodeTable.from_steps(str(number), original.header, copies)
        table.write(data / EPISODES_FOLDER / f"{number}.parquet")


def measure_training(data: Path, model: str, out: Path) -> tuple[float, float]:
    """Train for one epoch with an empty cache, and return the seconds and the peak megabytes."""
    flags = f"-m showharness.cli train --epochs 1 --rank 4 --picture-size {PICTURE_SIZE}".split()
    command = [sys.executable, *flags, "--data", str(data), "--out", str(out), "--model", model]
    environment = os.environ | {"SHOWHARNESS_CACHE": f"{out}-cache"}
    started = time.perf_counter()
    with subprocess.Popen(command, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)  # unlike `wait`, this gives the peak memory
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def main() -> None:
    """Grow one dataset to each size in turn, and train on it."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with open_rig("sim-franka", "pick-place") as rig:
            collect(rig, range(5), folder / "scripted")
        scripted = read_episodes(folder / "scripted")
        longest = max(scripted, key=lambda episode: len(episode.steps(pictures=False)))
        model = tiny_models.save_qwen(folder / "model")

        data = folder / "data"
        episode_count = 0
        for samples in SAMPLE_COUNTS:
            needed_count = samples // EPISODE_STEPS
            add_copies(data, longest, range(episode_count, needed_count))
            episode_count = needed_count
            seconds, peak_mb = measure_training(data, model, folder / str(samples))
            print(f"{samples:,} samples: {seconds:.0f} s, {peak_mb:.0f} MB")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
