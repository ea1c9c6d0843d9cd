"""Flags and output that several commands share."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from showharness.errors import require_range

MAX_EPISODES = 100_000
"""The most episodes that one command may ask for."""
_report_stream: ContextVar[TextIO] = ContextVar("report_stream")
"""The real standard output, while `only_the_report_on_stdout` redirects all other printing."""


@dataclass(frozen=True, kw_only=True)
class RigFlags:
    """The flags of a command that does one task on one rig."""

    rig: str
    """The rig to use: sim-franka, sim-piper, sim-piper-dual, metaworld, the name of your own
    simulator, or the TOML file of a real or simulated rig."""
    task: str
    """In simulation, a task's name, such as lift, or a task file. On a real rig, the instruction
    itself, such as "Put the cup on the plate"."""


@dataclass(frozen=True, kw_only=True)
class PolicyFlags:
    """The flags of a command in which a policy drives the arm."""

    policy: str
    """The policy that controls the arm: the folder or Hub id of a trained LoRA adapter, a policy
    server's URL, openai:MODEL (a hosted model), python:MODULE:NAME (your own code), expert (the
    simulated task's script), random, or replay:DATA/EPISODE (a recorded episode)."""
    base_model: str | None = None
    """The folder or Hub id of the adapter's base model, if it has moved. It must be the same model.
    By default, the model is loaded from where it was in training."""
    harness: Path | None = None
    """A TOML file that lists the plugins, such as a planner, that run with the policy. By default,
    no plugins are used."""
    step_size: float | None = None
    """The length of one move, in metres. By default, the step size of the adapter or of the
    replayed episode, or else 0.02."""
    max_steps: int | None = None
    """End an episode after this many steps. By default, the task's own limit."""
    greedy: bool = False
    """Always take a model's most likely unit (an action such as MV_LEFT), even if the arm then
    repeats the same few steps."""
    timeout: float = 30
    """How long to wait for one decision, in seconds. This limit applies to a server, and on a real
    rig to every policy."""
    json: bool = False
    """Print the result as one JSON object."""

    def check(self) -> None:
        """Refuse a bad flag before a model is loaded."""
        from showharness.deploy.rollout import require_step_limit

        require_range("--timeout", self.timeout, 0.1, 600)
        require_step_limit(self.max_steps)


def seed_range(first: int, episodes: int) -> range:
    """Check the values of --seed and --episodes, and return the seeds that they name."""
    require_range("--episodes", episodes, 1, MAX_EPISODES)
    require_range("--seed", first, 0, 2**32)
    return range(first, first + episodes)


def print_report(fields: dict[str, Any], text: str, as_json: bool) -> None:
    """Print a command's result: `fields` as one JSON object, or else `text`."""
    print(json.dumps(fields) if as_json else text, file=_report_stream.get(sys.stdout))


@contextmanager
def only_the_report_on_stdout() -> Iterator[None]:
    """Send all printing except that of `print_report` to standard error.

    With --json, standard output must be valid JSON, but a user's own policy or simulator may print
    anything.
    """
    token = _report_stream.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _report_stream.reset(token)
