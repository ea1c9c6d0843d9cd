"""A policy wrapped in its plugins. To `rollout`, it is a policy like any other.

The `deploy.plugins` module explains plugins and their hooks, `before` and `after`.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from showharness.deploy.decisions import get_decisions
from showharness.deploy.hosted.settings import EpisodeUsage
from showharness.deploy.plugins import Plugin
from showharness.deploy.policies.deadline import DeadlinePolicy
from showharness.deploy.policies.hosted import HostedPolicy
from showharness.deploy.policies.plugin_stack import PluginStack
from showharness.deploy.session import Session
from showharness.deploy.traces import LatestDecision
from showharness.types import Decision, Observation

if TYPE_CHECKING:
    from showharness.deploy.policies.loader import LoadedPolicy


class HarnessedPolicy:
    """A policy with a stack of plugins for each of the given sessions.

    It can drive only these sessions. A batch has one observation for each session that is still
    running, in the order of `sessions`. The inner policy decides for the whole batch at once.
    """

    def __init__(self, loaded: "LoadedPolicy", sessions: Sequence[Session]) -> None:
        self._stacks = [PluginStack(loaded, session) for session in sessions]
        self._policy = loaded.policy
        real_rigs = [session.rig for session in sessions if session.rig.physical]
        # A `HostedPolicy` has its own deadline.
        if real_rigs and not isinstance(loaded.policy, HostedPolicy):
            self._policy = DeadlinePolicy(loaded.policy, real_rigs, loaded.timeout)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        started = time.monotonic()
        running = [stack for stack in self._stacks if stack.session.outcome is None]
        for stack in running:
            # Check that no camera has moved. `Session.step` skips this check for a person's steps,
            # and the corrections of the reviewer plugin are recorded as a person's steps.
            stack.session.safeguards.require_cameras()
        decisions: dict[PluginStack, Decision] = {}
        undecided: dict[PluginStack, Observation] = {}
        for stack, observation in zip(running, batch, strict=True):
            result = stack.run_before_hooks(observation)
            if isinstance(result, Decision):
                decisions[stack] = result
            else:
                undecided[stack] = result
        decisions.update(zip(undecided, self._ask_policy(undecided), strict=True))
        return [stack.run_after_hooks(decisions[stack], started) for stack in running]

    def drives(self, session: Session) -> bool:
        """Return whether this policy was made for the session."""
        return any(stack.session is session for stack in self._stacks)

    def plugins_of(self, session: Session) -> list[Plugin]:
        """Return the session's own copies of the plugins, outermost first."""
        return self._stack_of(session).plugins

    def usage_of(self, session: Session) -> EpisodeUsage:
        """Return the session's use of hosted models. The object is updated as the episode runs."""
        return self._stack_of(session).chat.usage

    def outages_of(self, session: Session) -> list[str]:
        """Return the failures of a hosted model's server. The list grows as the episode runs."""
        return self._stack_of(session).chat.outages

    def latest_decision_of(self, session: Session) -> LatestDecision:
        """Return how the latest decision for the session came about."""
        return self._stack_of(session).latest

    def cancel_when(self, is_cancelled: Callable[[], bool]) -> None:
        """Stop waiting for a hosted model, with a halt, as soon as `is_cancelled()` is true."""
        for stack in self._stacks:
            stack.is_cancelled = is_cancelled

    def _stack_of(self, session: Session) -> PluginStack:
        for stack in self._stacks:
            if stack.session is session:
                return stack
        raise ValueError("This policy was made for other sessions.")

    def _ask_policy(self, observations: dict[PluginStack, Observation]) -> list[Decision]:
        if not observations:
            return []
        if not isinstance(self._policy, HostedPolicy):
            return get_decisions(self._policy, list(observations.values()))
        # Ask through each episode's own chat, so that each episode counts its own tokens.
        return [
            replace(self._policy, chat=stack.chat).decide([observation])[0]
            for stack, observation in observations.items()
        ]
