"""A policy inside its plugins. To the loop, it is a policy like any other."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from showharness.deploy.decisions import decide
from showharness.deploy.hosted.chat import Chat
from showharness.deploy.plugins import Episode, Halt, Plugin, only
from showharness.deploy.policies.hosted import Hosted
from showharness.deploy.policies.timed import Timed
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError
from showharness.interpreters.homing import next_action
from showharness.types import Decision, Observation
from showharness.units import Unit

if TYPE_CHECKING:
    from showharness.deploy.policies import LoadedPolicy


class Chain:
    """One episode's plugins, as layers: an observation goes in, and a decision comes out."""

    def __init__(self, loaded: "LoadedPolicy", session: Session) -> None:
        session.default_to(loaded.step_size)
        session.safeguards.timeout = loaded.timeout
        rig, size = session.rig, session.step_size
        self.session, self.chat = session, Chat(loaded.hosting, loaded.timeout, self._check)
        self.overruled: Callable[[], bool] = bool
        """Ends the wait for a hosted model."""
        kind = f"{rig.task_name or session.task}; {loaded.digest or loaded.name}; {rig.setup}"
        episode = Episode(session.seed, kind, size, self.chat, partial(next_action, rig, size))
        self.plugins = [plugin.begun(episode) for plugin in loaded.plugins]
        self._passed: list[tuple[Plugin, Observation]] = []

    def inward(self, seen: Observation) -> Observation | Decision:
        """A layer that decides keeps the observation from those inside it."""
        self._passed = []
        for plugin in self.plugins:
            if isinstance(
                result := _called(plugin.before, (Observation, Decision), seen), Decision
            ):
                return result
            self._passed.append((plugin, seen := result))
            self.session.subtask = seen.subtask
        return seen

    def outward(self, decision: Decision, began: float) -> Decision:
        rig = self.session.rig
        while self._passed and not decision.halt:
            plugin, seen = self._passed.pop()
            decision = _called(plugin.after, (Decision,), seen, decision)
        if rig.physical and not decision.halt and time.monotonic() - began > self.chat.timeout:
            late = f"The harness took over {self.chat.timeout:g} s, and the scene may have changed."
            decision = replace(decision, halt=f"{late} If it is only slow, raise --timeout.")
        self.chat.account.halt = decision.halt
        return decision

    def _check(self) -> None:
        self.session.rig.require_ready()
        if self.overruled():
            raise Halt("A key came first.")


class Harnessed:
    """For these sessions alone. The policy decides for them in one batch, as without plugins."""

    def __init__(self, loaded: "LoadedPolicy", sessions: Sequence[Session]) -> None:
        self.chains = [Chain(loaded, session) for session in sessions]
        self._policy = loaded.policy
        real = [session.rig for session in sessions if session.rig.physical]
        if real and not isinstance(loaded.policy, Hosted):
            self._policy = Timed(loaded.policy, real, loaded.timeout)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        began, running = time.monotonic(), [c for c in self.chains if c.session.outcome is None]
        for chain in running:  # also for a reviewer, whose corrections are recorded as a person's
            chain.session.safeguards.require_cameras()
        inner = {chain: chain.inward(seen) for chain, seen in zip(running, batch, strict=True)}
        answers = iter(self._ask({c: s for c, s in inner.items() if isinstance(s, Observation)}))
        decided = {c: s if isinstance(s, Decision) else next(answers) for c, s in inner.items()}
        return [chain.outward(own, began) for chain, own in decided.items()]

    def _ask(self, due: dict[Chain, Observation]) -> list[Decision]:
        if isinstance(hosted := self._policy, Hosted):  # each episode pays for its own
            return [replace(hosted, chat=c.chat).decide([seen])[0] for c, seen in due.items()]
        return decide(self._policy, list(due.values())) if due else []


def _called(
    hook: Callable[..., Any], kinds: tuple[type, ...], seen: Observation, *more: Any
) -> Any:
    try:
        result = hook(seen, *more)
    except Halt as halt:
        return replace(only(seen, Unit.STILL), halt=str(halt) or "A plugin halted the episode.")
    if not isinstance(result, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise ShowHarnessError(
            f"{hook.__qualname__} gave {type(result).__name__}. Return {wanted}."
        )
    return result
