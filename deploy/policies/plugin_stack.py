"""The plugins of one episode, and the trace of each decision that passes through them.

The `deploy.plugins` module explains plugins and their hooks, `before` and `after`.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from showharness.deploy.decisions import overridden_action
from showharness.deploy.hosted.chat import HostedChat
from showharness.deploy.plugins import EpisodeContext, Halt, Plugin, plugin_decision, plugin_name
from showharness.deploy.session import Session
from showharness.deploy.traces import OSCILLATION_RULE, ChoiceChange, DecisionTrace, LatestDecision
from showharness.errors import ShowHarnessError
from showharness.interpreters.homing import next_homing_action
from showharness.types import Decision, Observation
from showharness.units import Unit

if TYPE_CHECKING:
    from showharness.deploy.policies.loader import LoadedPolicy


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
        self.chat = HostedChat(
            loaded.hosted_settings,
            loaded.timeout,
            self._check_while_waiting,
            place=lambda: {"seed": session.seed, "step": session.steps + 1},
        )
        self.latest = LatestDecision()
        self._manifest = loaded.manifest
        self._origin = loaded.origin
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
        self._innermost: Observation

    def run_before_hooks(self, observation: Observation) -> Observation | Decision:
        """Return the observation for the policy, or the first decision that a plugin makes.

        This also sets the subtask that the session records.
        """
        self._entered = []
        self._innermost = observation
        self.chat.exchanges.clear()
        for plugin in self.plugins:
            result = _call_hook(plugin.before, (Observation, Decision), observation)
            if isinstance(result, Decision):
                return result
            self._innermost = observation = result
            self._entered.append((plugin, observation))
            self.session.subtask = observation.subtask
        return observation

    def run_after_hooks(self, decision: Decision, started: float) -> Decision:
        """Pass a decision outwards through the plugins that passed the observation inwards.

        Args:
            started: When work on this decision began, by `time.monotonic`. On a real rig, a
                decision that has taken longer than the timeout becomes a halt.
        """
        prompt, changes = self._trace_innermost(decision)
        while self._entered and not decision.halt:
            plugin, observation = self._entered.pop()
            before, scale = tuple(decision.action), decision.scale
            decision = _call_hook(plugin.after, (Decision,), observation, decision)
            after, factor = tuple(decision.action), decision.scale / scale if scale else 1
            if (after, factor) != (before, 1) and not decision.halt:
                changes.append(ChoiceChange(plugin_name(plugin), before, after, factor))
        seconds = time.monotonic() - started
        timeout = self.chat.timeout
        if self.session.rig.physical and not decision.halt and seconds > timeout:
            halt = (
                f"The harness took over {timeout:g} s, and the scene may have changed. "
                "If it is only slow, raise --timeout."
            )
            decision = replace(decision, halt=halt)
        self.chat.usage.halt = decision.halt
        if self.latest.observation is None:
            self.session.record_policy(self._origin)
        self.latest = LatestDecision(self._trace(prompt, changes), self._innermost, seconds)
        return decision

    def _trace_innermost(self, decision: Decision) -> tuple[str, list[ChoiceChange]]:
        """Return a tuned model's prompt, and any change that precedes the `after` hooks."""
        action = tuple(decision.action)
        if len(self._entered) < len(self.plugins):
            chooser = plugin_name(self.plugins[len(self._entered)])
            return "", [] if decision.halt else [ChoiceChange(chooser, None, action)]
        if not self._manifest:
            return "", []
        prompt = self._manifest.prompt.readable(self._manifest.match_training(self._innermost))
        before = overridden_action(decision)
        return prompt, [ChoiceChange(OSCILLATION_RULE, before, action)] if before else []

    def _trace(self, prompt: str, changes: list[ChoiceChange]) -> DecisionTrace:
        return DecisionTrace(
            prompt=prompt,
            subtask=self._innermost.subtask,
            plugin_states=tuple(filter(None, (plugin.describe_state() for plugin in self.plugins))),
            changes=tuple(changes),
            exchanges=tuple(self.chat.exchanges),
        )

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
