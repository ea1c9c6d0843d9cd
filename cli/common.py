"""Flags and output that commands share."""

import json
from dataclasses import dataclass
from typing import Any

from showharness.errors import require_range

UNSEEN_SEED = 100_000
"""Where evaluation starts by default: far above the seeds that recording counts up from 0."""
MAX_EPISODES = 100_000


@dataclass(frozen=True, kw_only=True)
class OnRig:
    rig: str
    """sim-franka, sim-piper, sim-piper-dual, or a TOML file."""
    task: str
    """lift, pick-place, or handover for two arms. On a real rig, the instruction itself."""


def seeds(first: int, episodes: int) -> range:
    require_range("--episodes", episodes, 1, MAX_EPISODES)
    require_range("--seed", first, 0, 2**32)
    return range(first, first + episodes)


def report(fields: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(fields) if as_json else text)
