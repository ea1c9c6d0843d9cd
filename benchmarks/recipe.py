"""Measure what each part of version 0.1.0's small recipe is worth, by changing one part at a time.

It evaluates on development seeds, and it resumes if it is run again. Training is too short on
purpose: if every variant succeeded, the results would not tell them apart.

    python benchmarks/recipe.py
"""

from pathlib import Path
from typing import Any

import tyro
from stages import (
    DEVELOPMENT_SEED,
    FIRST_RELEASE_RECIPE,
    FRANKA,
    SMOLVLM,
    StageRunner,
    format_success,
)

from showharness.signals import exit_on_error
from showharness.vlm.manifest import Manifest

TASKS = ("lift",)
EPISODES = 60
NOISE = 0.2
STEPS = 150
TRIALS = 48
FLAG_VARIANTS: dict[str, dict[str, Any]] = {
    "recipe": {},
    "adamw": {"optimiser": "adamw", "learning_rate": 1e-3},
    "history": {"history": 3},
    "wrist": {"cameras": ("wrist",)},
    "64-pixels": {"picture_size": 64},
    "three-vision-layers": {"vision_layers": 3},
}
DATA_VARIANTS = {"no-noise": (84, 0.0), "a-third-of-the-layouts": (20, 0.2)}
"""The episodes and the noise of each. `no-noise` has about as many steps as the recipe's data."""
VARIANTS = (*FLAG_VARIANTS, *DATA_VARIANTS, "no-state", "dagger")


def train_variant(stages: StageRunner, name: str) -> Path:
    """Collect a variant's data, train on it, and return the adapter's folder."""
    episodes, noise = DATA_VARIANTS.get(name, (EPISODES, NOISE))
    data = stages.collect(f"data-{episodes}-{noise}", [FRANKA], TASKS, episodes, noise)
    if name == "dagger":  # two halves, so that the total of optimiser steps is the same
        start = stages.train("dagger-start", data, STEPS // 2)
        flags = {"rig": (FRANKA,), "task": TASKS, "policy": start, "data": (data,)}
        return stages.dagger(name, 1, 24, STEPS // 2, **flags)
    if name == "no-state":  # no flag removes the arm's state, so edit an untuned adapter's prompt
        start = stages.train("no-state-start", data, 0, recipe="small", **FIRST_RELEASE_RECIPE)
        manifest = Manifest.read(start)
        prompt = manifest.prompt.model_copy(update={"arm_state": ":"})
        manifest.model_copy(update={"prompt": prompt}).write(start)
        return stages.train(name, data, STEPS, from_adapter=start)
    return stages.train(name, data, STEPS, **FLAG_VARIANTS.get(name, {}))


def main(
    only: tuple[str, ...] = VARIANTS, out: Path = Path("outputs/recipe"), scale: float = 1
) -> None:
    """Print a table with one row for each variant of the small recipe.

    Args:
        only: The variants to run.
        out: The folder for the datasets, the adapters and the trials.
        scale: A factor on every count of episodes and steps, for a quick trial.
    """
    stages = StageRunner(out, SMOLVLM, scale, FIRST_RELEASE_RECIPE)
    print("| Change | Successes | Failures |\n" + "|---" * 3 + "|")
    for name in VARIANTS:
        if name not in only:
            continue
        policy = train_variant(stages, name)
        report = stages.evaluate(f"trials/{name}", policy, DEVELOPMENT_SEED, TRIALS, tasks=TASKS)
        causes = ", ".join(f"{cause} {count}" for cause, count in report.causes.items())
        print(f"| {name} | {format_success(report)} | {causes} |", flush=True)


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(main)
