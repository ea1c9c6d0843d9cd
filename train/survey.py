"""One pass over the steps of a run: what they hold, and what an adapter will depend on."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from itertools import islice

import numpy as np

from showharness.data.episodes import Episode
from showharness.data.schema import Pictures, Step
from showharness.train.settings import MAX_HISTORY
from showharness.units import Unit

Size = tuple[float, float]
"""A step's metres and radians."""


class Survey:
    def __init__(self, cameras: Sequence[str], policy_steps: bool) -> None:
        self._cameras, self._policy_steps = cameras, policy_steps
        self.usable: list[Episode] = []
        self.skipped, self.corrections = Counter[str](), Counter[str]()
        """Steps by the reason, and by the episode's id."""
        self.sizes = Counter[Size]()
        self.with_subtasks: dict[str, float] = {}
        """The share of each episode's steps that have one."""
        self.corners: list[list[float]] = []
        """Each episode's lowest and highest x and y."""
        self.digest = hashlib.sha256()
        self._approaches: set[Size] = set()

    def add(self, episode: Episode) -> None:
        steps = episode.steps()
        reasons = [episode.why_skipped(step, self._policy_steps) for step in steps]
        self.skipped.update(filter(None, reasons))
        if not (kept := [step for step, why in zip(steps, reasons, strict=True) if not why]):
            return
        self.usable.append(episode)
        self.sizes.update(map(_size, kept))
        self.corrections[episode.id] = sum(step.source == "intervention" for step in kept)
        self.with_subtasks[episode.id] = sum(bool(s.observation.subtask) for s in kept) / len(kept)
        places = np.array([arm.pose[:2] for step in kept for arm in step.observation.arm_states])
        if np.isfinite(places).all():
            self.corners += [places.min(axis=0).tolist(), places.max(axis=0).tolist()]
        for step in kept:
            self._approaches |= _approach_sizes(step)
            self._hash(step)

    def step_size(self) -> Size:
        """The commonest, but no longer than any move that led to a `GRASP` or a `RELEASE`."""
        metres, radians = zip(self.sizes.most_common(1)[0][0], *self._approaches, strict=True)
        return min(metres), min(radians)

    def _hash(self, step: Step) -> None:
        seen = step.observation
        past = [move.executed for move in seen.past[-MAX_HISTORY:]]
        states = [astuple(arm) for arm in seen.arm_states]
        row = [seen.task, seen.subtask, states, past, step.action, step.source, _size(step)]
        self.digest.update(json.dumps(row).encode())
        assert isinstance(seen.images, Pictures)
        for camera in self._cameras:
            self.digest.update(seen.images.files[camera])


def _size(step: Step) -> Size:
    return step.move.step_m, step.move.step_rad


def _approach_sizes(step: Step) -> set[Size]:
    """For each arm that is to work its gripper, the size of its last move."""
    sizes = set()
    for arm, unit in enumerate(step.action):
        if unit in (Unit.GRASP, Unit.RELEASE):
            past = reversed(step.observation.past)
            moves = (m for m in past if m.executed[arm].shift or m.executed[arm].turn)
            sizes |= {(move.step_m, move.step_rad) for move in islice(moves, 1)}
    return sizes
