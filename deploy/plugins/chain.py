"""A policy inside its plugins. To the loop, it is a policy like any other."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from showharness.deploy.hosted.chat import Chat, Halt
from showharness.deploy.plugins.base import Episode, Plugin, only
from showharness.deploy.policies.hosted import Hosted
from showharness.deploy.policies.supervised import Timed
from showharness.deploy.session import Session
from showharness.interpreters.homing import next_action
from showharness.types import Decision, Observation
from showharness.units import Unit

if TYPE_CHECKING:
    from showharness.deploy.policies import LoadedPolicy


class Chain:
    """One episode's plugins, as layers: an observation goes in, and a decision comes out."""

    def __init__(self, loaded: "LoadedPolicy", session: Session) -> None:
        rig, size = session.rig, session.step_size
        self.session, self.chat = session, Chat(loaded.hosting, loaded.timeout, rig.require_ready)
        kind = f"{rig.task_name or session.task}; {loaded.digest or loaded.name}; {rig.setup}"
        episode = Episode(session.seed, kind, size, self.chat, partial(next_action, rig, size))
        self.plugins = [plugin.begun(episode) for plugin in loaded.plugins]
        self._passed: list[tuple[Plugin, Observation]] = []

    def inward(self, seen: Observation) -> Observation | Decision:
        """A layer that decides keeps the observation from those inside it."""
        self._passed = []
        for plugin in self.plugins:
            try:
                result = plugin.before(seen)
            except Halt as halt:
                return _halted(seen, halt)
            if isinstance(result, Decision):
                return result
            self._passed.append((plugin, seen := result))
            self.session.subtask = seen.subtask
        return seen

    def outward(self, decision: Decision) -> Decision:
        while self._passed and not decision.halt:
            plugin, seen = self._passed.pop()
            try:
                decision = plugin.after(seen, decision)
            except Halt as halt:
                decision = _halted(seen, halt)
        self.chat.account.halt = decision.halt
        return decision


class Harnessed:
    """For these sessions alone. The policy decides for them in one batch, as without plugins."""

    def __init__(self, loaded: "LoadedPolicy", sessions: Sequence[Session]) -> None:
        self.chains = [Chain(loaded, session) for session in sessions]
        self._policy = loaded.policy
        if (rig := sessions[0].rig).physical and not isinstance(loaded.policy, Hosted):
            self._policy = Timed(loaded.policy, rig, loaded.timeout)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        running = [chain for chain in self.chains if chain.session.outcome is None]
        inner = {chain: chain.inward(seen) for chain, seen in zip(running, batch, strict=True)}
        answers = iter(self._ask({c: s for c, s in inner.items() if isinstance(s, Observation)}))
        return [
            c.outward(s if isinstance(s, Decision) else next(answers)) for c, s in inner.items()
        ]

    def resume(self) -> None:
        for chain in self.chains:
            for plugin in chain.plugins:
                plugin.resume()

    def _ask(self, due: dict[Chain, Observation]) -> list[Decision]:
        if isinstance(hosted := self._policy, Hosted):  # each episode pays for its own
            return [replace(hosted, chat=c.chat).decide([seen])[0] for c, seen in due.items()]
        return self._policy.decide(list(due.values())) if due else []


def _halted(seen: Observation, halt: Halt) -> Decision:
    return replace(only(seen, Unit.STILL), halt=str(halt) or "A plugin halted the episode.")
