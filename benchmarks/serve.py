"""Measure the time that the policy server and its client add to a decision, on one machine.

Each request has two 256x256 pictures, as in the paper:

    python benchmarks/serve.py
"""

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
PICTURE_SHAPE = (256, 256, 3)
PROMPT_SPEC = PromptSpec(
    cameras=("scene", "wrist"),
    picture_size=256,
    history=5,
    # No model reads the prompt, so it has only the fields that every prompt needs.
    template="{task} {pictures} {history}",
    picture="",
    answer_lead="",
    answer_end="",
)
MANIFEST = Manifest(base_model="none", arms=1, step_m=0.02, step_rad=0.26, prompt=PROMPT_SPEC)


class InstantPolicy:
    """Answers at once, with a reply of the same size as a tuned model's."""

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        return [Decision((Unit.MV_UP,), probabilities=(dict.fromkeys(Unit, 1 / 16),))]


def run_server(pipe: Connection) -> None:
    """Start a server, send its address through the pipe, and serve until the parent exits."""
    with serve_policy(InstantPolicy(), MANIFEST) as address:
        pipe.send(address)
        pipe.recv()


def main() -> None:
    """Time requests to a server in another process, less the time that its policy takes."""
    client_end, server_end = multiprocessing.Pipe()
    multiprocessing.Process(target=run_server, args=(server_end,), daemon=True).start()
    remote = RemotePolicy(client_end.recv(), timeout=30)

    rng = np.random.default_rng(0)
    arm_states = (ArmState((0, 0, 0.1, 0, 0, 0, 1), (0,) * 7, 0.08, False),)
    past_moves = (Move((Unit.MV_UP,), 0.02, 0.26, "ok"),) * 20
    added_ms = []
    for _ in range(ROUNDS):
        images = {
            camera: rng.integers(256, size=PICTURE_SHAPE, dtype=np.uint8)
            for camera in PROMPT_SPEC.cameras
        }
        started = time.perf_counter()
        remote.decide([Observation("Lift the cube.", "", images, arm_states, past_moves)])
        total_ms = 1000 * (time.perf_counter() - started)
        added_ms.append(total_ms - remote.timing["deciding_ms"])
    median, percentile_95 = np.percentile(added_ms, (50, 95))
    print(f"Added: median {median:.1f} ms, 95th percentile {percentile_95:.1f}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
