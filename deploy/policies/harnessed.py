"""A policy wrapped in its plugins. To `rollout`, it is a policy like any other.

The `deploy.plugins` module explains plugins and their hooks, `before` and `after`.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from showharness.deploy.decisions import get_decisions
from showharness.deploy.hosted.chat import HostedChat
from showharness.deploy.hosted.settings import EpisodeUsage
from showharness.deploy.plugins import EpisodeContext, Halt, Plugin, plugin_decision
from showharness.deploy.policies.deadline import DeadlinePolicy
from showharness.deploy.policies.hosted import HostedPolicy
from showharness.deploy.session import Session
from showharness.errors import ShowHarnessError
from showharness.interpreters.homing import next_homing_action
from showharness.types import Decision, Observation
from showharness.units import Unit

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

    def cancel_when(self, is_cancelled: Callable[[], bool]) -> None:
        """Stop waiting for a hosted model, with a halt, as soon as `is_cancelled()` is true."""
        for stack in self._stacks:
            stack.is_cancelled = is_cancelled

    def _stack_of(self, session: Session) -> "PluginStack":
        for stack in self._stacks:
            if stack.session is session:
                return stack
        raise ValueError("This policy was made for other sessions.")

    def _ask_policy(self, observations: "dict[PluginStack, Observation]") -> list[Decision]:
        if not observations:
            return []
        if not isinstance(self._policy, HostedPolicy):
            return get_decisions(self._policy, list(observations.values()))
        # Ask through each episode's own chat, so that each episode counts its own tokens.
        return [
            replace(self._policy, chat=stack.chat).decide([observation])[0]
            for stack, observation in observations.items()
        ]


class PluginStack:
    """The plugins of one episode, as layers around the policy.

    An observation goes inwards through each plugin's `before`, and a decision comes back outwards
    through each plugin's `after`. Creating a stack gives the session the policy's step size and
    timeout.
    """

    def __init__(self, loaded: "LoadedPolicy", session: Session) -> None:
        session.suggest_step_size(loaded.step_size)
        session.safeguards.timeout = loaded.timeout
        self.session = session
        self.chat = HostedChat(loaded.hosted_settings, loaded.timeout, self._check_while_waiting)
        self.is_cancelled: Callable[[], bool] = lambda: False
        """Once this returns true, the wait for a hosted model ends."""
        rig = session.rig
        # Episodes with the same task, policy and rig share this text.
        kind = f"{rig.task_name or session.task}; {loaded.digest or loaded.name}; {rig.setup}"
        action_toward = partial(next_homing_action, rig, session.step_size)
        episode = EpisodeContext(session.seed, kind, session.step_size, self.chat, action_toward)
        self.plugins = [plugin.for_episode(episode) for plugin in loaded.plugins]
        # The plugins that have passed this step's observation on, each with what it passed.
        self._entered: list[tuple[Plugin, Observation]] = []

    def run_before_hooks(self, observation: Observation) -> Observation | Decision:
        """Return the observation for the policy, or the first decision that a plugin makes.

        This also sets the subtask that the session records.
        """
        self._entered = []
        for plugin in self.plugins:
            result = _call_hook(plugin.before, (Observation, Decision), observation)
            if isinstance(result, Decision):
                return result
            observation = result
            self._entered.append((plugin, observation))
            self.session.subtask = observation.subtask
        return observation

    def run_after_hooks(self, decision: Decision, started: float) -> Decision:
        """Pass a decision outwards through the plugins that passed the observation inwards.

        Args:
            started: When work on this decision began, by `time.monotonic`. On a real rig, a
                decision that has taken longer than the timeout becomes a halt.
        """
        while self._entered and not decision.halt:
            plugin, observation = self._entered.pop()
            decision = _call_hook(plugin.after, (Decision,), observation, decision)
        timeout = self.chat.timeout
        if self.session.rig.physical and not decision.halt and time.monotonic() - started > timeout:
            halt = (
                f"The harness took over {timeout:g} s, and the scene may have changed. "
                "If it is only slow, raise --timeout."
            )
            decision = replace(decision, halt=halt)
        self.chat.usage.halt = decision.halt
        return decision

    def _check_while_waiting(self) -> None:
        self.session.rig.require_ready()
        if self.is_cancelled():
            raise Halt("A key press cancelled the request.")


def _call_hook(
    hook: Callable[..., Any], result_types: tuple[type, ...], observation: Observation, *args: Any
) -> Any:
    """Call a plugin's hook, and check the type of its result. `Halt` becomes a halting decision."""
    try:
        result = hook(observation, *args)
    except Halt as halt:
        message = str(halt) or "A plugin halted the episode."
        return replace(plugin_decision(observation, Unit.STILL), halt=message)
    if not isinstance(result, result_types):
        expected = " or ".join(result_type.__name__ for result_type in result_types)
        raise ShowHarnessError(
            f"{hook.__qualname__} gave {type(result).__name__}. Return {expected}."
        )
    return result
