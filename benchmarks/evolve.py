"""Measure what `evolve` gains, against a search without probes and against hand-written harnesses.

The task is to lift a stick with the camera moved. The default policy is the adapter that
`experiments.py yaw` trains. This takes about half an hour, and resumes if it is run again:

    python benchmarks/evolve.py
"""

from dataclasses import replace
from pathlib import Path

import tyro
from stages import FRANKA, format_success

from showharness.cli.evolve import EvolveCommand
from showharness.deploy.evaluation import evaluate
from showharness.improve.evolve.folder import EvolutionSummary
from showharness.improve.evolve.search import SEED_SET_SPACING
from showharness.signals import exit_on_error

TASK = "lift-stick"
SHIFT = "viewpoint"
EAGER_HARNESS = "[recovery]\ntries = 10\n[guard]\npatience = 3\ntries = 30\n"
"""A harness file whose plugins act sooner and try more often than by default."""
PRESET_HARNESSES = {
    "defaults": "[recovery]\n[guard]\n",
    "all-four": "[recovery]\n[guard]\n[adaptive_step]\n[chunking]\n",
    "eager": EAGER_HARNESS,
    "eager-adaptive": EAGER_HARNESS + "[adaptive_step]\n",
}


def main(
    policy: str = "outputs/experiments/tuned/yaw/adapter",
    out: Path = Path("outputs/evolve"),
    seed: int = 400_000,
) -> None:
    """Run both searches, and then evaluate each preset harness on the same held-out seeds.

    Args:
        policy: An adapter for lift-stick, as a folder or a Hub id.
        out: The folder for the searches and the trials.
        seed: The first development seed. The held-out seeds begin 10,000 above it.
    """
    with_probes = EvolveCommand(
        rig=FRANKA, task=TASK, shift=SHIFT, policy=policy, seed=seed, out=out / "probing"
    )
    with_probes.run()
    result = EvolutionSummary.read(with_probes.out).result
    assert result

    # For a fair comparison, the second search gets as many simulator steps as the first one took.
    # Its other budgets are too large to matter.
    without_probes = replace(
        with_probes,
        out=out / "blind",
        probes=0,
        steps=result.spent.steps,
        rounds=200,
        episodes=100_000,
        minutes=1000,
    )
    without_probes.run()

    first_held_out = seed + SEED_SET_SPACING
    held_out_seeds = range(first_held_out, first_held_out + result.episodes)
    for name, text in PRESET_HARNESSES.items():
        harness_file = out / f"{name}.toml"
        harness_file.write_text(text)
        report = evaluate(
            FRANKA,
            TASK,
            policy,
            held_out_seeds,
            out / name,
            shifts=[SHIFT],
            resume=True,
            processes=None,
            harness=harness_file,
        )
        print(f"{name}: {format_success(report)}")


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(main, description=__doc__)
