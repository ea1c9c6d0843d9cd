"""What serving adds to a decision on loopback, with the paper's two 256x256 pictures."""

import multiprocessing
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np
import tyro

from showharness import ArmState, Decision, Move, Observation, Unit
from showharness.deploy.serving.client import RemotePolicy
from showharness.deploy.serving.server import serve_policy
from showharness.vlm.manifest import Manifest
from showharness.vlm.prompt import PromptSpec

ROUNDS = 500
BLANKS = dict.fromkeys(("template", "picture", "answer_lead", "answer_end"), "")
SPEC = PromptSpec(cameras=("scene", "wrist"), picture_size=256, history=5, **BLANKS)
MANIFEST = Manifest(base_model="none", arms=1, step_m=0.02, step_rad=0.26, prompt=SPEC)


class Instant:
    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [Decision((Unit.MV_UP,), probabilities=(dict.fromkeys(Unit, 1 / 16),))]


def serve(pipe: Connection) -> None:
    with serve_policy(Instant(), MANIFEST) as address:
        pipe.send(address)
        pipe.recv()


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    remote, dice, added = RemotePolicy(ours.recv(), timeout=30), np.random.default_rng(0), []
    arms = (ArmState((0, 0, 0.1, 0, 0, 0, 1), (0,) * 7, 0.08, False),)
    past = (Move((Unit.MV_UP,), 0.02, 0.26, "ok"),) * 20
    for _ in range(ROUNDS):
        images = {c: dice.integers(256, size=(256, 256, 3), dtype=np.uint8) for c in SPEC.cameras}
        started = time.perf_counter()
        remote.decide([Observation("Lift the cube.", "", images, arms, past)])
        added.append(1000 * (time.perf_counter() - started) - remote.timing["deciding_ms"])
    print("Added: median {:.1f} ms, 95th percentile {:.1f}".format(*np.percentile(added, (50, 95))))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
