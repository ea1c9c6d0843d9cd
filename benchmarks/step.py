"""Measure how long a simulated step takes with its pictures, and how long if it is also saved.

Each cell of the table has the median, and the 95th percentile in brackets:

    python benchmarks/step.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

from showharness import Decision
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig, open_rig

TASK_BY_RIG = {"sim-franka": "pick-place", "sim-piper": "pick-place", "sim-piper-dual": "handover"}
EPISODES = 5


def time_steps(rig: Rig, out: Path | None) -> str:
    """Time the expert's steps, and return a table cell. Steps are saved if `out` is given."""
    times_ms = []
    for seed in range(EPISODES):
        session = Session(rig, seed, out=out)
        while not rig.succeeded() and len(session.past) < rig.max_steps:
            decision = Decision(rig.expert(StepSize()), "expert")
            started = time.perf_counter()
            session.observe()
            session.step(decision)
            times_ms.append(1000 * (time.perf_counter() - started))
        session.discard()
    median, percentile_95 = np.percentile(times_ms, (50, 95))
    return f"{median:.0f} ms ({percentile_95:.0f})"


def main() -> None:
    """Print a table with one row for each rig."""
    print("| Rig | Pictures, IK and physics | And synced to disk |\n|---|---|---|")
    for rig_name, task in TASK_BY_RIG.items():
        with open_rig(rig_name, task) as rig, tempfile.TemporaryDirectory() as folder:
            print(f"| `{rig_name}` | {time_steps(rig, None)} | {time_steps(rig, Path(folder))} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
