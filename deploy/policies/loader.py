"""Loads the policy that `--policy` names, together with its harness (the plugins around it).

An adapter is the set of tuned weights that `showharness train` writes. Its manifest describes the
inputs and the step size that it was trained with.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

from showharness.data.schema import PolicyOrigin
from showharness.deploy.deadline import DEFAULT_TIMEOUT_S
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.hosted.chat import HostedChat, require_server
from showharness.deploy.hosted.settings import HOSTED_PREFIX, HostedSettings
from showharness.deploy.plugins import Plugin, PolicyContext
from showharness.deploy.policies.base_model import require_adapter_for
from showharness.deploy.policies.harnessed import HarnessedPolicy
from showharness.deploy.policies.hosted import HostedPolicy
from showharness.deploy.policies.oscillation import OscillationBreaker
from showharness.deploy.policies.python import (
    import_policy,
    is_python_policy,
    policy_name,
    public_policy_name,
    require_policy,
)
from showharness.deploy.policies.python_digest import track_files_read
from showharness.deploy.policies.replay import read_replay
from showharness.deploy.policies.scripted import ExpertPolicy, RandomPolicy
from showharness.deploy.policies.wrappers import ManifestPolicy, StepSizePolicy
from showharness.deploy.serving.client import RemotePolicy
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.hub import resolve_folder
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.types import Policy, Setup
from showharness.vlm.manifest import ADAPTER_FILES, Manifest

POLICY_FORMS = (
    "an adapter's folder or Hub id",
    "a server's URL",
    "openai:MODEL",
    "python:MODULE:NAME",
    "expert",
    "random",
    "replay:DATA/EPISODE",
    "replay:TRIAL.json",
)
"""What `--policy` accepts, as listed in the error for an unknown name."""
MODEL_BATCH_SIZE = 8
"""The number of episodes that a tuned model decides for in one forward pass."""


@dataclass(frozen=True)
class LoadedPolicy:
    """A policy with its harness and settings. Call `driving` to run it."""

    policy: Policy
    """The policy alone, without its harness."""
    step_size: StepSize
    batch_size: int = 1
    """How many episodes it should run at once."""
    manifest: Manifest | None = None
    """The manifest of a tuned model, or None for any other policy."""
    name: str = ""
    """Its name in reports."""
    plugins: tuple[Plugin, ...] = ()
    hosted_settings: HostedSettings = field(default_factory=HostedSettings)
    timeout: float = DEFAULT_TIMEOUT_S
    """The seconds that a decision may take."""
    digest: str = ""
    """A hash of a tuned or served model. It changes when the model is trained further."""
    seed: int | None = None
    """For a replay of a simulated episode, the seed that the episode had."""
    requested_step_size: StepSize | None = None
    """The step size that the user gave. If it is None, the policy's decisions set the step size."""

    @property
    def training_seeds(self) -> set[int]:
        """The seeds of a tuned model's training and validation episodes."""
        if not (self.manifest and self.manifest.seeds):
            return set()
        return set(chain.from_iterable(self.manifest.seeds.values()))

    @property
    def origin(self) -> PolicyOrigin:
        """How a dataset names this policy. It has no path or address, as datasets are shared."""
        identity = self.digest if self.manifest else ""
        return PolicyOrigin(public_policy_name(self.name), identity)

    def with_harness(self, harness: HarnessFile, rig: Rig, has_operator: bool = False) -> Self:
        """Return the same policy with the plugins and settings of `harness`."""
        context = PolicyContext(
            rig.setup, self.manifest, isinstance(self.policy, HostedPolicy), has_operator
        )
        plugins = harness.prepare_plugins(context)
        batch_size = 1 if harness.needs_episode_order else self.batch_size
        return replace(
            self, batch_size=batch_size, plugins=plugins, hosted_settings=harness.hosted_settings()
        )

    def driving(self, sessions: Sequence[Session]) -> HarnessedPolicy:
        """Return the policy inside its harness, to pass to `rollout` with these sessions."""
        return HarnessedPolicy(self, sessions)


def load_policy(
    name: str | Path | Policy,
    rig: Rig,
    step_m: float | None = None,
    greedy: bool = False,
    timeout: float = DEFAULT_TIMEOUT_S,
    harness: str | Path | HarnessFile | None = None,
    base_model: str | Path | None = None,
    has_operator: bool = False,
) -> LoadedPolicy:
    """Load a policy and a harness file, and check them against the rig and each other.

    Args:
        name: Anything that `--policy` accepts, or a policy object.
        step_m: The metres of one move. By default it is the policy's own step size.
        greedy: Always take a tuned model's likeliest unit, even if the arm is in a loop.
        timeout: The seconds that a decision may take, from a server or on a real rig.
        harness: A harness file. By default there is none.
        base_model: The folder or Hub id of an adapter's base model, if it has moved.
        has_operator: Whether a person is watching in the GUMI window, and can take over.
    """
    if not isinstance(harness, HarnessFile):
        harness = HarnessFile.read(harness)
    base_model = str(base_model) if base_model else None
    require_adapter_for(base_model, policy_name(name))
    chat = HostedChat(harness.hosted_settings(), timeout)
    loaded = _load_without_harness(name, rig, step_m, greedy, chat, base_model)
    requested_size = None if step_m is None else loaded.step_size
    loaded = replace(
        loaded, name=policy_name(name), timeout=timeout, requested_step_size=requested_size
    )
    return loaded.with_harness(harness, rig, has_operator)


def load_model(name: str, setup: Setup, timeout: float, base_model: str | None = None) -> Policy:
    """Load a policy that needs no rig: a `python:` name, a server's URL, or a tuned model.

    A tuned model, whether local or served, is checked against `setup` and is returned as a
    `ManifestPolicy`. `base_model` is the folder or Hub id of an adapter's base model.
    """
    if is_python_policy(name):
        with track_files_read(name):
            return import_policy(name)
    if name.lower().startswith(("http://", "https://")):
        remote = RemotePolicy(policy_name(name), timeout)
        if not remote.manifest:
            return remote
        remote.manifest.require_compatible(setup)
        return ManifestPolicy(remote, remote.manifest, remote.identity)
    folder = resolve_folder(Path(name), "model", ADAPTER_FILES)
    if not folder.exists():
        raise unknown_name_error("policy", name, POLICY_FORMS)
    manifest = Manifest.read(folder)
    manifest.require_compatible(setup)
    # This imports torch, which is slow, and which no other kind of policy needs.
    from showharness.deploy.policies.adapter import AdapterPolicy

    policy = AdapterPolicy.load(folder, manifest, base_model)
    return ManifestPolicy(policy, manifest, manifest.identity(folder))


def _load_without_harness(
    name: str | Path | Policy,
    rig: Rig,
    step_m: float | None,
    greedy: bool,
    chat: HostedChat,
    base_model: str | None,
) -> LoadedPolicy:
    # This also refuses a bad `step_m` before any time is spent on loading.
    size = _override_metres(StepSize(), step_m)
    if not isinstance(name, str | Path):
        return LoadedPolicy(require_policy(name), size)
    name = str(name)
    if name.lower().startswith(HOSTED_PREFIX):
        return LoadedPolicy(_load_hosted(name, chat), size)
    if name.lower() == "random":
        return LoadedPolicy(RandomPolicy(rig), size)
    if name.lower() == "expert":
        rig.require_expert("Choose another --policy.")
        return LoadedPolicy(StepSizePolicy(ExpertPolicy(rig, size), astuple(size)), size)
    if name.lower().startswith("replay:"):
        return _load_replay(Path(name.partition(":")[2]).expanduser(), rig, step_m)
    model = load_model(name, rig.setup, chat.timeout, base_model)
    if not isinstance(model, ManifestPolicy):
        identity = model.identity if isinstance(model, RemotePolicy) else ""
        return LoadedPolicy(model, size, digest=identity)
    size = _override_metres(StepSize(model.manifest.step_m, model.manifest.step_rad), step_m)
    policy = StepSizePolicy(model if greedy else OscillationBreaker(model), astuple(size))
    return LoadedPolicy(policy, size, MODEL_BATCH_SIZE, model.manifest, digest=model.identity)


def _override_metres(size: StepSize, step_m: float | None) -> StepSize:
    return size if step_m is None else replace(size, metres=step_m)


def _load_hosted(name: str, chat: HostedChat) -> HostedPolicy:
    model = name[len(HOSTED_PREFIX) :].strip()
    if not model:
        raise ShowHarnessError("--policy names no model. Write openai:MODEL.")
    require_server(model)
    return HostedPolicy(model, chat)


def _load_replay(path: Path, rig: Rig, step_m: float | None) -> LoadedPolicy:
    replay = read_replay(path, rig)
    size = _override_metres(replay.step_size, step_m)
    return LoadedPolicy(StepSizePolicy(replay.policy, astuple(size)), size, seed=replay.seed)
