"""What each part of the small recipe is worth, on development seeds. Run again, it resumes.

The budget is too small on purpose: where every variant succeeds, nothing is learnt about them.
"""

from pathlib import Path
from typing import Any

import tyro
from lab import DEVELOPMENT_SEED, FRANKA, SMOLVLM, Lab, figure

from showharness.exits import plain_errors
from showharness.vlm.manifest import Manifest

TASKS, EPISODES, STEPS, TRIALS = ("lift",), 60, 150, 48
FLAGS: dict[str, dict[str, Any]] = {
    "recipe": {},
    "adamw": {"optimiser": "adamw", "learning_rate": 1e-3},
    "history": {"history": 3},
    "wrist": {"cameras": ("wrist",)},
    "64-pixels": {"picture_size": 64},
    "three-vision-layers": {"vision_layers": 3},
}
DATA = {"no-noise": (84, 0.0), "a-third-of-the-layouts": (20, 0.2)}
"""Episodes and noise. The first has about as many steps as the recipe's."""
NAMES = (*FLAGS, *DATA, "no-state", "dagger")


def adapter(lab: Lab, name: str) -> Path:
    episodes, noise = DATA.get(name, (EPISODES, 0.2))
    data = lab.collect(f"data-{episodes}-{noise}", [FRANKA], TASKS, episodes, noise)
    if name == "dagger":  # as many optimiser steps in all
        start = lab.train("dagger-start", data, STEPS // 2)
        flags = {"rig": (FRANKA,), "task": TASKS, "policy": start, "data": (data,)}
        return lab.dagger(name, 1, 24, STEPS // 2, **flags)
    if name == "no-state":
        manifest = Manifest.read(start := lab.train("no-state-start", data, 0, recipe="small"))
        prompt = manifest.prompt.model_copy(update={"arm_state": ":"})
        manifest.model_copy(update={"prompt": prompt}).write(start)
        return lab.train(name, data, STEPS, from_adapter=start)
    return lab.train(name, data, STEPS, **FLAGS.get(name, {}))


def main(
    only: tuple[str, ...] = NAMES, out: Path = Path("outputs/recipe"), scale: float = 1
) -> None:
    """Each row changes one thing."""
    lab = Lab(out, SMOLVLM, scale)
    print("| Change | Successes | Failures |\n" + "|---" * 3 + "|")
    for name in (name for name in NAMES if name in only):
        policy = adapter(lab, name)
        found = lab.evaluate(f"trials/{name}", policy, DEVELOPMENT_SEED, TRIALS, tasks=TASKS)
        causes = ", ".join(f"{cause} {count}" for cause, count in found.causes.items())
        print(f"| {name} | {figure(found)} | {causes} |", flush=True)


if __name__ == "__main__":
    with plain_errors():
        tyro.cli(main)
