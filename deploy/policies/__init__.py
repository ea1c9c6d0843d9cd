"""Opens the policy that `--policy` names."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from showharness.data.episodes import Episode, find_episode, locate
from showharness.deploy.policies.scripted import Expert, Random, Replay
from showharness.deploy.policies.supervised import TIMEOUT_S
from showharness.deploy.policies.unstuck import Unstuck
from showharness.deploy.serving.client import Remote
from showharness.errors import ShowHarnessError, unknown
from showharness.hub import local_folder
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Policy, Setup
from showharness.vlm.manifest import ADAPTER_FILES, Manifest

KINDS = (
    "an adapter's folder or Hub id",
    "a server's URL",
    "expert",
    "random",
    "replay:DATA/EPISODE",
)
MODEL_BATCH = 8


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    step_size: StepSize
    batch: int = 1
    """How many episodes are worth deciding for at once."""
    digest: str = ""
    """Of a model's manifest, which changes with its training."""


def load_policy(
    name: str | Path,
    rig: Rig,
    step_m: float | None = None,
    greedy: bool = False,
    timeout: float = TIMEOUT_S,
) -> LoadedPolicy:
    """Load a policy and check it against the rig.

    `step_m` overrides its own step size. A `greedy` model always takes its first choice.
    A server has `timeout` seconds for each decision.
    """

    def sized(own: StepSize) -> StepSize:
        return own if step_m is None else replace(own, metres=step_m)

    name = str(name)
    if name.lower() == "random":
        return LoadedPolicy(Random(), sized(StepSize()))
    if name.lower() == "expert":
        from showharness.interpreters.rig.simulated import SimRig

        if not isinstance(rig, SimRig):
            raise ShowHarnessError("Only a simulated rig has an expert. Choose another --policy.")
        return LoadedPolicy(Expert(rig, sized(StepSize())), sized(StepSize()))
    if name.lower().startswith("replay:"):
        replay, own = _replay(Path(name.partition(":")[2]).expanduser(), rig)
        return LoadedPolicy(replay, sized(own))
    sized(StepSize())  # a bad size is refused before a model loads
    tuned, manifest = load_tuned(name, rig.setup, timeout)
    step_size = sized(StepSize(manifest.step_m, manifest.step_rad))
    digest = hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()[:16]
    return LoadedPolicy(tuned if greedy else Unstuck(tuned), step_size, MODEL_BATCH, digest)


def load_tuned(name: str, setup: Setup, timeout: float) -> tuple[Policy, Manifest]:
    """An adapter, an export or a server."""
    if name.lower().startswith(("http://", "https://")):
        (remote := Remote(name, timeout)).manifest.require_fit(setup)
        return remote, remote.manifest
    if not (folder := local_folder(Path(name), "model", ADAPTER_FILES)).exists():
        raise unknown("policy", name, KINDS)
    (manifest := Manifest.read(folder)).require_fit(setup)
    from showharness.deploy.policies.tuned import Tuned  # only now is torch worth its import

    return Tuned.load(folder, manifest), manifest


def _replay(path: Path, rig: Rig) -> tuple[Replay, StepSize]:
    if path.is_dir():
        raise ShowHarnessError(f"Name an episode of the dataset, such as replay:{path / '0'}.")
    episode = Episode.open(path if path.is_file() else find_episode(locate(path.parent), path.name))
    if episode.header.setup.arms != rig.setup.arms:
        raise ShowHarnessError(
            f"The episode has {episode.header.setup}, but the rig has {rig.setup}. "
            "Choose a rig with as many arms."
        )
    moves = [step.move for step in episode.steps(pictures=False)]
    scales = [move.step_m / moves[0].step_m for move in moves]
    replay = Replay([move.executed for move in moves], scales)
    return replay, StepSize(moves[0].step_m, moves[0].step_rad)
