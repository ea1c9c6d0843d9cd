"""Flags and output that commands share."""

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
_report_stream: ContextVar[TextIO] = ContextVar("report_stream")


@dataclass(frozen=True, kw_only=True)
class OnRig:
    rig: str
    """sim-franka, sim-piper, sim-piper-dual, metaworld, your own simulator, or a TOML file."""
    task: str
    """In simulation a name, such as lift, or a task file. On a real rig, the instruction itself."""


@dataclass(frozen=True, kw_only=True)
class WithPolicy:
    policy: str
    """An adapter's folder or Hub id, a URL, openai:MODEL, python:MODULE:NAME, expert, random,
    or replay:DATA/EPISODE."""
    harness: Path | None = None
    """A TOML file of plugins, planner and reviewer."""
    step_size: float | None = None
    """Metres to a move. By default the adapter's or the replayed episode's, or else 0.02."""
    max_steps: int | None = None
    """End an episode after this many steps. By default, the task's budget."""
    greedy: bool = False
    """Always take a model's likeliest unit, even when it goes to and fro."""
    timeout: float = 30
    """The seconds that a decision may take, from a server or on a real rig."""
    json: bool = False
    """Print one JSON object."""

    def check(self) -> None:
        """Refuse a bad flag before a model is loaded."""
        from showharness.deploy.rollout import require_step_limit

        require_range("--timeout", self.timeout, 0.1, 600)
        require_step_limit(self.max_steps)


def seeds(first: int, episodes: int) -> range:
    require_range("--episodes", episodes, 1, MAX_EPISODES)
    require_range("--seed", first, 0, 2**32)
    return range(first, first + episodes)


def report(fields: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(fields) if as_json else text, file=_report_stream.get(sys.stdout))


@contextmanager
def only_the_report_on_stdout() -> Iterator[None]:
    """For `--json`: what a user's policy or simulator prints goes to standard error."""
    token = _report_stream.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _report_stream.reset(token)
