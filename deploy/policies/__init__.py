"""Opens the policy that `--policy` names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from showharness.data.episodes import Episode, find_episode, locate
from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.harness_file import Harness
from showharness.deploy.hosted.chat import Chat, require_server
from showharness.deploy.hosted.settings import PREFIX, Hosting
from showharness.deploy.plugins import Fit, Plugin
from showharness.deploy.policies.harnessed import Harnessed
from showharness.deploy.policies.hosted import Hosted
from showharness.deploy.policies.python import import_policy, is_python, policy_name, require_policy
from showharness.deploy.policies.scripted import Expert, Random, Replay
from showharness.deploy.policies.unstuck import Unstuck
from showharness.deploy.serving.client import Remote
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError, unknown
from showharness.hub import local_folder
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.progress import say
from showharness.types import Policy, Setup
from showharness.vlm.manifest import ADAPTER_FILES, Manifest

KINDS = (
    "an adapter's folder or Hub id",
    "a server's URL",
    "openai:MODEL",
    "python:MODULE:NAME",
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
    manifest: Manifest | None = None
    name: str = ""
    plugins: tuple[Plugin, ...] = ()
    hosting: Hosting = field(default_factory=Hosting)
    timeout: float = TIMEOUT_S

    @property
    def digest(self) -> str:
        """Of a model's manifest, which changes with its training."""
        text = self.manifest.model_dump_json() if self.manifest else ""
        return text and hashlib.sha256(text.encode()).hexdigest()[:16]

    def inside(self, harness: Harness, rig: Rig, attended: bool = False) -> Self:
        fit = Fit(rig.setup, self.manifest, isinstance(self.policy, Hosted), attended)
        plugins, batch = harness.prepared(fit), 1 if harness.in_order else self.batch
        return replace(self, batch=batch, plugins=plugins, hosting=harness.hosting())

    def driving(self, sessions: Sequence[Session]) -> Harnessed:
        """The policy inside its harness, for these sessions. On a real rig it has a deadline."""
        return Harnessed(self, sessions)


def load_policy(
    name: str | Path | Policy,
    rig: Rig,
    step_m: float | None = None,
    greedy: bool = False,
    timeout: float = TIMEOUT_S,
    harness: str | Path | Harness | None = None,
    attended: bool = False,
) -> LoadedPolicy:
    """Load a policy and a harness file, and check them against the rig and each other.

    `name` is what `--policy` takes, or a policy object.
    `step_m` overrides its own step size. A `greedy` model always takes its first choice.
    A server has `timeout` seconds for each decision. `attended`: a person is at GUMI.
    """
    harness = harness if isinstance(harness, Harness) else Harness.read(harness)
    bare = _bare(name, rig, step_m, greedy, Chat(harness.hosting(), timeout))
    return replace(bare, name=policy_name(name), timeout=timeout).inside(harness, rig, attended)


def _bare(
    name: str | Path | Policy, rig: Rig, step_m: float | None, greedy: bool, chat: Chat
) -> LoadedPolicy:
    def sized(own: StepSize) -> StepSize:
        return own if step_m is None else replace(own, metres=step_m)

    if not isinstance(name, str | Path):
        return LoadedPolicy(require_policy(name), sized(StepSize()))
    name = str(name)
    if name.lower().startswith(PREFIX):
        if not (model := name[len(PREFIX) :].strip()):
            raise ShowHarnessError("--policy names no model. Write openai:MODEL.")
        require_server(model)
        return LoadedPolicy(Hosted(model, chat), sized(StepSize()))
    if name.lower() == "random":
        return LoadedPolicy(Random(rig), sized(StepSize()))
    if name.lower() == "expert":
        rig.require_expert("Choose another --policy.")
        return LoadedPolicy(Expert(rig, sized(StepSize())), sized(StepSize()))
    if name.lower().startswith("replay:"):
        replay, own = _replay(Path(name.partition(":")[2]).expanduser(), rig)
        return LoadedPolicy(replay, sized(own))
    sized(StepSize())  # a bad size is refused before a model loads
    policy, manifest = load_model(name, rig.setup, chat.timeout)
    if manifest is None:
        return LoadedPolicy(policy, sized(StepSize()))
    step_size = sized(StepSize(manifest.step_m, manifest.step_rad))
    return LoadedPolicy(policy if greedy else Unstuck(policy), step_size, MODEL_BATCH, manifest)


def load_model(name: str, setup: Setup, timeout: float) -> tuple[Policy, Manifest | None]:
    """A policy that needs no rig. Only an adapter or an export has a manifest, served or not."""
    if is_python(name):
        return import_policy(name), None
    if name.lower().startswith(("http://", "https://")):
        remote = Remote(name, timeout)
        if remote.manifest:
            remote.manifest.require_fit(setup)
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
    if episode.header.task_name and not rig.physical:
        say(f"The episode's layout is that of --seed {episode.header.seed}.")
    moves = [step.move for step in episode.steps(pictures=False)]
    scales = [move.step_m / moves[0].step_m for move in moves]
    replay = Replay([move.executed for move in moves], scales)
    return replay, StepSize(moves[0].step_m, moves[0].step_rad)
