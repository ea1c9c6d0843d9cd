"""A policy in a form that any process can load, and keep loaded."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from showharness.deploy.batches import Batch
from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.harness_file import Harness
from showharness.deploy.policies import LoadedPolicy, load_policy
from showharness.deploy.policies.python import is_python, policy_name
from showharness.deploy.policies.python_digest import python_digest
from showharness.interpreters.rig import Rig
from showharness.types import Policy


@dataclass(frozen=True)
class Driver:
    """A policy by name, which any process can load."""

    name: str
    step_m: float | None = None
    greedy: bool = False
    timeout: float = TIMEOUT_S
    harness: Harness = field(default_factory=Harness)
    policy: Policy | None = field(default=None, compare=False)
    """A user's own object, which is then used in place of the name."""

    def __post_init__(self) -> None:
        vars(self).update(name=policy_name(self.name))

    def load(self, rig: Rig) -> LoadedPolicy:
        """A model is kept for the next batch. A script belongs to its rig."""
        if self not in _kept:
            _kept.clear()
            policy = self.name if self.policy is None else self.policy
            loaded = load_policy(policy, rig, self.step_m, self.greedy, self.timeout, self.harness)
            if self.policy is not None or not (loaded.manifest or is_python(self.name)):
                return loaded
            _kept[self] = loaded
        return _kept[self]

    def digest(self, loaded: LoadedPolicy) -> str:
        """It changes with the policy, so that a resumed run never mixes the results of two."""
        if is_python(self.name):
            return python_digest(self.name, loaded.policy, is_object=self.policy is not None)
        return loaded.digest

    def seated(self, batch: Batch) -> Iterator[tuple[LoadedPolicy, list[tuple[Rig, int]]]]:
        """The policy, with as many of the batch's seeds as it drives at once, each on a rig."""
        with ExitStack() as stack:
            rigs: list[Rig] = [stack.enter_context(batch.open())]
            loaded = self.load(rigs[0])
            rigs += [stack.enter_context(batch.open()) for _ in batch.seeds[1 : loaded.batch]]
            for start in range(0, len(batch.seeds), len(rigs)):
                yield loaded, list(zip(rigs, batch.seeds[start:], strict=False))


_kept: dict[Driver, LoadedPolicy] = {}


@contextmanager
def models_kept() -> Iterator[None]:
    """After the block, a name may mean other weights."""
    try:
        yield
    finally:
        forget_models()


def forget_models() -> None:
    _kept.clear()
