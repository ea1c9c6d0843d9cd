"""`evolve`, against a search without probes and against harnesses set by hand. It resumes."""

from pathlib import Path

import tyro
from lab import FRANKA, figure

from showharness.cli.evolve import EvolveCommand
from showharness.deploy.evaluation import evaluate
from showharness.improve.evolve.folder import EvolutionSummary
from showharness.improve.evolve.search import SEED_SET_SPACING
from showharness.signals import exit_on_error

TASK, SHIFT = "lift-stick", "viewpoint"
EAGER = "[recovery]\ntries = 10\n[guard]\npatience = 3\ntries = 30\n"
BY_HAND = {
    "defaults": "[recovery]\n[guard]\n",
    "all-four": "[recovery]\n[guard]\n[adaptive_step]\n[chunking]\n",
    "eager": EAGER,
    "eager-adaptive": EAGER + "[adaptive_step]\n",
}


def main(
    policy: str = "outputs/experiments/tuned/yaw/adapter",
    out: Path = Path("outputs/evolve"),
    seed: int = 400_000,
) -> None:
    """The search without probes gets as many steps as the other took, and no other budget."""
    case = {"rig": FRANKA, "task": TASK, "shift": SHIFT, "policy": policy, "seed": seed}
    EvolveCommand(**case, out=out / "probing").run()
    ending = EvolutionSummary.read(out / "probing").result
    assert ending
    plenty = {"rounds": 200, "episodes": 100_000, "minutes": 1000}
    EvolveCommand(**case, **plenty, out=out / "blind", probes=0, steps=ending.spent.steps).run()
    seeds = range(seed + SEED_SET_SPACING, seed + SEED_SET_SPACING + ending.episodes)
    for name, text in BY_HAND.items():
        (file := out / f"{name}.toml").write_text(text)
        how = {"shifts": [SHIFT], "resume": True, "processes": None, "harness": file}
        print(f"{name}: {figure(evaluate(FRANKA, TASK, policy, seeds, out / name, **how))}")


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(main)
