"""Compare the minutes of `train --estimate` with the time that the same command really takes.

Each recipe starts with an empty cache. The goal is an error of at most 30%. Use an idle machine.

    python benchmarks/estimate.py
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tyro

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
RUNS = {"small": (20, 300, 32), "paper": (4, 12, 8)}
"""The episodes, the optimiser steps and the batch size of each recipe."""


def showharness(line: str, *more: object, cache: Path) -> dict[str, Any]:
    """Run a command in a process of its own, as a user does, and return its JSON."""
    command = [sys.executable, "-m", "showharness.cli", *line.split(), *map(str, more), "--json"]
    environment = os.environ | {"SHOWHARNESS_CACHE": str(cache)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout))


def measure(recipe: str, scale: float, folder: Path) -> str:
    """Return a recipe's row of the table."""
    episodes, steps, batch_size = RUNS[recipe]
    episodes, steps = max(2, round(scale * episodes)), max(1, round(scale * steps))
    data, cache = folder / "data", folder / "cache"
    collect = f"collect --rig sim-franka --task lift --episodes {episodes} --out"
    showharness(collect, data, cache=cache)
    train = f"train --model {MODEL} --recipe {recipe} --max-steps {steps} --batch-size {batch_size}"
    flags = "--validation", max(0.1, 1 / episodes), "--data", data, "--out", folder / "adapter"

    started = time.monotonic()
    estimate = showharness(train, *flags, "--estimate", cache=cache)
    estimated = time.monotonic()
    showharness(train, *flags, cache=cache)
    minutes = (time.monotonic() - estimated) / 60
    print(json.dumps(estimate), file=sys.stderr)
    cache_gb = sum(file.stat().st_size for file in cache.glob("features/*")) / 1e9
    return (
        f"| {recipe} | {episodes} | {steps} of {batch_size} | {estimate['minutes']:.2f} | "
        f"{minutes:.2f} | {estimate['minutes'] / minutes - 1:+.0%} | "
        f"{estimate['cache_gb']:.3f}, {cache_gb:.3f} | {estimated - started:.0f} |"
    )


def main(recipes: tuple[str, ...] = tuple(RUNS), scale: float = 1) -> None:
    """Print a table with one row for each recipe.

    Args:
        recipes: The recipes to measure.
        scale: A factor on the counts of episodes and steps, for a quick trial.
    """
    print(
        "| Recipe | Episodes | Steps | Minutes estimated | Minutes taken | Error | "
        "Cache in GB: estimated, real | Seconds to estimate |\n" + "|---" * 8 + "|"
    )
    for recipe in recipes:
        with TemporaryDirectory() as folder:
            print(measure(recipe, scale, Path(folder)), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
