"""Opens the policy that `--policy` names."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

from showharness.data.episodes import Episode, find_episode, locate
from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.harness_file import Harness
from showharness.deploy.hosted.chat import Chat, require_server
from showharness.deploy.hosted.settings import PREFIX, Hosting
from showharness.deploy.plugins import Fit, Plugin
from showharness.deploy.policies.as_learnt import ManifestPolicy, SizedPolicy
from showharness.deploy.policies.harnessed import Harnessed
from showharness.deploy.policies.hosted import Hosted
from showharness.deploy.policies.python import import_policy, is_python, policy_name, require_policy
from showharness.deploy.policies.python_digest import noting_files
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
    digest: str = ""
    """Of a tuned or a served model. It changes with the model's training."""
    seed: int | None = None
    """The layout that a replayed episode had."""
    asked_size: StepSize | None = None
    """The step size if the user gave one. Otherwise a session follows the policy's decisions."""

    @property
    def seen_seeds(self) -> set[int]:
        """The layouts of its training and validation episodes."""
        seeds = self.manifest and self.manifest.seeds
        return set(chain(*seeds.values())) if seeds else set()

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
    asked = None if step_m is None else bare.step_size
    named = replace(bare, name=policy_name(name), timeout=timeout, asked_size=asked)
    return named.inside(harness, rig, attended)


def _bare(
    name: str | Path | Policy, rig: Rig, step_m: float | None, greedy: bool, chat: Chat
) -> LoadedPolicy:
    def sized(own: StepSize) -> StepSize:
        return own if step_m is None else replace(own, metres=step_m)

    if not isinstance(name, str | Path):
        return LoadedPolicy(require_policy(name), sized(StepSize()))
    name = str(name)
    if name.lower().startswith(PREFIX):
        if not (hosted := name[len(PREFIX) :].strip()):
            raise ShowHarnessError("--policy names no model. Write openai:MODEL.")
        require_server(hosted)
        return LoadedPolicy(Hosted(hosted, chat), sized(StepSize()))
    if name.lower() == "random":
        return LoadedPolicy(Random(rig), sized(StepSize()))
    if name.lower() == "expert":
        rig.require_expert("Choose another --policy.")
        size = sized(StepSize())
        return LoadedPolicy(SizedPolicy(Expert(rig, size), astuple(size)), size)
    if name.lower().startswith("replay:"):
        replay, own, seed = _replay(Path(name.partition(":")[2]).expanduser(), rig)
        return LoadedPolicy(SizedPolicy(replay, astuple(sized(own))), sized(own), seed=seed)
    sized(StepSize())  # a bad size is refused before a model loads
    model = load_model(name, rig.setup, chat.timeout)
    if not isinstance(model, ManifestPolicy):
        identity = model.identity if isinstance(model, Remote) else ""
        return LoadedPolicy(model, sized(StepSize()), digest=identity)
    size = sized(StepSize(model.manifest.step_m, model.manifest.step_rad))
    policy = SizedPolicy(model if greedy else Unstuck(model), astuple(size))
    return LoadedPolicy(policy, size, MODEL_BATCH, model.manifest, digest=model.identity)


def load_model(name: str, setup: Setup, timeout: float) -> Policy:
    """A policy that needs no rig. An adapter or an export, served or not, is a `ManifestPolicy`."""
    if is_python(name):
        with noting_files(name):
            return import_policy(name)
    if name.lower().startswith(("http://", "https://")):
        if not (remote := Remote(policy_name(name), timeout)).manifest:
            return remote
        remote.manifest.require_fit(setup)
        return ManifestPolicy(remote, remote.manifest, remote.identity)
    if not (folder := local_folder(Path(name), "model", ADAPTER_FILES)).exists():
        raise unknown("policy", name, KINDS)
    (manifest := Manifest.read(folder)).require_fit(setup)
    from showharness.deploy.policies.tuned import Tuned  # only now is torch worth its import

    return ManifestPolicy(Tuned.load(folder, manifest), manifest, manifest.identity(folder))


def _replay(path: Path, rig: Rig) -> tuple[Replay, StepSize, int | None]:
    if path.is_dir():
        raise ShowHarnessError(f"Name an episode of the dataset, such as replay:{path / '0'}.")
    episode = Episode.open(path if path.is_file() else find_episode(locate(path.parent), path.name))
    if episode.header.setup.arms != rig.setup.arms:
        raise ShowHarnessError(
            f"The episode has {episode.header.setup}, but the rig has {rig.setup}. "
            "Choose a rig with as many arms."
        )
    seed = episode.header.seed if episode.header.task_name and not rig.physical else None
    if seed is not None:
        say(f"The episode's layout is that of --seed {seed}.")
    moves = [step.move for step in episode.steps(pictures=False)]
    scales = [move.step_m / moves[0].step_m for move in moves]
    replay = Replay([move.executed for move in moves], scales)
    return replay, StepSize(moves[0].step_m, moves[0].step_rad), seed
