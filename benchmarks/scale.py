"""`showharness train` for one epoch of 8,000 and of 80,000 samples: time and resident memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import tyro

from showharness.data.episodes import EPISODES_FOLDER, Episode, read_episodes
from showharness.data.schema import arrow_schema, to_row
from showharness.data.store import prepare_dataset, write_episode
from showharness.deploy.collect import collect
from showharness.interpreters.rig import open_rig

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tiny_models

SIZES, LENGTH, SIDE = (8_000, 80_000), 40, 32


def grow(data: Path, model: Episode, episodes: range) -> None:
    """Copies of a scripted episode, each with pictures of its own, so that all are encoded."""
    schema, steps = arrow_schema(model.header), model.steps(pictures=False)[:LENGTH]
    prepare_dataset(data, model.header.setup)
    for number in episodes:
        dice, rows = np.random.default_rng(number), []
        for index, step in enumerate(steps):
            pictures = dice.integers(256, size=(2, SIDE, SIDE, 3), dtype=np.uint8)
            images = dict(zip(model.header.setup.cameras, pictures, strict=True))
            seen = replace(step.observation, images=images)
            rows.append(to_row(str(number), index, replace(step, observation=seen)))
        batch = pa.RecordBatch.from_pylist(rows, schema)
        write_episode(data / EPISODES_FOLDER / f"{number}.parquet", schema, [batch])


def train(folder: Path, model: str, name: str) -> tuple[float, float]:
    """Seconds, and the most megabytes."""
    flags = f"-m showharness.cli train --epochs 1 --rank 4 --picture-size {SIDE}".split()
    paths = "--data", folder / "data", "--out", folder / name, "--model", model
    environment = os.environ | {"SHOWHARNESS_CACHE": str(folder / f"{name}-cache")}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *flags, *paths], env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, made = Path(name), 0
        with open_rig("sim-franka", "pick-place") as rig:
            collect(rig, range(5), folder / "scripted")
        longest = max(read_episodes(folder / "scripted"), key=lambda e: len(e.steps(False)))
        model = tiny_models.save_qwen(folder / "model")
        for size in SIZES:
            grow(folder / "data", longest, range(made, made := size // LENGTH))
            print(
                "{:,} samples: {:.0f} s, {:.0f} MB".format(size, *train(folder, model, str(size)))
            )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
