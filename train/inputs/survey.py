"""Counts, measures and hashes the steps of a run's episodes, in one pass."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from showharness.data.episodes import Episode
from showharness.data.schema import Step, picture_files
from showharness.train.settings import MAX_HISTORY
from showharness.units import GRIPPER_UNITS

MoveSize = tuple[float, float]
"""The size of a step: its translation in metres, and its rotation in radians."""


class DataSurvey:
    """Statistics of the steps that can be learnt from, for the user and for the manifest.

    Args:
        cameras: The cameras whose pictures go into the hash `digest`.
        policy_steps: Whether steps that a policy chose can be learnt from.
    """

    def __init__(self, cameras: Sequence[str], policy_steps: bool) -> None:
        self._cameras = cameras
        self._policy_steps = policy_steps
        self._approach_sizes: set[MoveSize] = set()
        self.usable_episodes: list[Episode] = []
        """The episodes that have at least one step to learn from."""
        self.skipped = Counter[str]()
        """The number of steps that were skipped for each reason."""
        self.corrections = Counter[str]()
        """The number of an operator's corrections, by episode id."""
        self.step_sizes = Counter[MoveSize]()
        """The number of usable steps of each size."""
        self.subtask_shares: dict[str, float] = {}
        """The share of steps that have a subtask, by episode id."""
        self.corners: list[list[float]] = []
        """The lowest and the highest (x, y) of the tool point in each episode, in metres."""
        self.digest = hashlib.sha256()
        """A hash of all that the model could learn from the usable steps."""

    def add(self, episode: Episode) -> None:
        """Add an episode's steps to the statistics."""
        steps = []
        for step in episode.steps():
            skip_reason = episode.skip_reason(step, self._policy_steps)
            if skip_reason:
                self.skipped[skip_reason] += 1
            else:
                steps.append(step)
        if not steps:
            return
        self.usable_episodes.append(episode)
        self.corrections[episode.id] = sum(step.source == "intervention" for step in steps)
        with_subtask = [step for step in steps if step.observation.subtask]
        self.subtask_shares[episode.id] = len(with_subtask) / len(steps)
        xy = np.array([arm.pose[:2] for step in steps for arm in step.observation.arm_states])
        if np.isfinite(xy).all():
            self.corners += [xy.min(axis=0).tolist(), xy.max(axis=0).tolist()]
        for step in steps:
            self.step_sizes[_move_size(step)] += 1
            self._approach_sizes |= _sizes_before_gripping(step)
            self._add_to_digest(step)

    def step_size(self) -> MoveSize:
        """Return the step size that the adapter will run at.

        It is the most common size, but no larger than any move that came last before a `GRASP` or
        a `RELEASE`.
        """
        commonest, _ = self.step_sizes.most_common(1)[0]
        metres, radians = zip(commonest, *self._approach_sizes, strict=True)
        return min(metres), min(radians)

    def _add_to_digest(self, step: Step) -> None:
        observation = step.observation
        row = [
            observation.task,
            observation.subtask,
            [astuple(arm) for arm in observation.arm_states],
            [move.executed for move in observation.past[-MAX_HISTORY:]],
            step.action,
            step.source,
            _move_size(step),
        ]
        self.digest.update(json.dumps(row).encode())
        for camera in self._cameras:
            self.digest.update(picture_files(step)[camera])


def _move_size(step: Step) -> MoveSize:
    return step.move.step_m, step.move.step_rad


def _sizes_before_gripping(step: Step) -> set[MoveSize]:
    """Return the size of the last move of each arm that grasps or releases in this step."""
    sizes = set()
    for arm, unit in enumerate(step.action):
        if unit not in GRIPPER_UNITS:
            continue
        for move in reversed(step.observation.past):
            if move.executed[arm].translation or move.executed[arm].rotation:
                sizes.add((move.step_m, move.step_rad))
                break
    return sizes
