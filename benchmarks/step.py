"""How long a simulated step takes, with its pictures, and with saving them too."""

import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

from showharness import Decision
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig, open_rig

CASES = [("sim-franka", "pick-place"), ("sim-piper", "pick-place"), ("sim-piper-dual", "handover")]
EPISODES = 5


def milliseconds(rig: Rig, out: Path | None) -> str:
    """The median and the 95th percentile over the expert's steps."""
    times = []
    for seed in range(EPISODES):
        session = Session(rig, seed, out=out)
        while not rig.succeeded() and len(session.past) < rig.max_steps:
            decision = Decision(rig.expert(StepSize()), "expert")
            started = time.perf_counter()
            session.observe()
            session.step(decision)
            times.append(1000 * (time.perf_counter() - started))
        session.discard()
    return "{:.0f} ms ({:.0f})".format(*np.percentile(times, (50, 95)))


def main() -> None:
    print("| Rig | Pictures, IK and physics | And synced to disk |\n|---|---|---|")
    for name, task in CASES:
        with open_rig(name, task) as rig, tempfile.TemporaryDirectory() as folder:
            print(f"| `{name}` | {milliseconds(rig, None)} | {milliseconds(rig, Path(folder))} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
