"""Train one adapter for all 50 tasks of Meta-World with one camera, and evaluate it.

It needs `make metaworld`, and 30 GB of disk. Run the same command again to resume:

    python benchmarks/mt50.py
"""

from pathlib import Path

import tyro
from stages import SMOLVLM, StageRunner

from showharness.signals import exit_on_error
from showharness.types import FIRST_EVAL_SEED

RIG = "metaworld"
SUITE = ("mt50",)
EPISODES_PER_TASK = 50
TRIALS_PER_TASK = 10
NOISE = 0.15
STEPS = 16_000
FLAGS = {
    "cameras": ("corner",),
    "position": True,
    "mirror": "off",  # the corner camera does not look along an axis
    "augment": 0,  # the scene's look never changes
    "validation": 0.02,
}


def main(out: Path = Path("outputs/mt50"), scale: float = 1) -> None:
    """Collect, train and evaluate, as far as that is still to do, and print the scores.

    Args:
        out: The folder for the dataset, the adapter and the trials.
        scale: A factor on every count of episodes and steps, for a quick trial.
    """
    stages = StageRunner(out, SMOLVLM, scale)
    data = stages.collect("data", [RIG], SUITE, EPISODES_PER_TASK, NOISE)
    adapter = stages.train("adapters/one-camera", data, STEPS, **FLAGS)
    report = stages.evaluate(
        "trials/one-camera", adapter, FIRST_EVAL_SEED, TRIALS_PER_TASK, RIG, SUITE
    )
    print(report)
    print(f"Encoding and training took {stages.minutes('adapters/one-camera'):.0f} minutes.")


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(main, description=__doc__)
