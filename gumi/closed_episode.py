"""The episode that was just saved or discarded, which the undo key can take back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from showharness.deploy.session import Session
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.interpreter import TRACKING_TOLERANCE
from showharness.types import DecisionSource


@dataclass(frozen=True)
class StepNote:
    """What the recorder remembers of a step, to show it and to undo it."""

    source: DecisionSource
    subtask: str
    subtask_index: int
    """The position in the list of subtasks."""


@dataclass
class ClosedEpisode:
    """An episode that has ended, with what is needed to continue it."""

    session: Session
    notes: list[StepNote]
    is_saved: bool
    """Whether it was saved, and not discarded."""
    restore_scene: Callable[[], None] | None
    """It is None for a simulator that takes no snapshots."""
    setpoints: tuple[Setpoint, ...]
    """Where the arms were at the end."""
    has_moved_on: bool = False
    """Whether the arms have made a step since the end."""
    is_last_layout: bool = True
    """False if the operator has skipped a layout since the end."""
    is_in_bin: bool = False
    """Whether the undo key has moved the saved episode to the bin."""

    @classmethod
    def capture(cls, session: Session, notes: list[StepNote], is_saved: bool) -> Self:
        """Call this before the next episode resets the rig."""
        return cls(session, notes, is_saved, session.rig.snapshot(), session.rig.setpoints)

    def is_scene_as_it_was(self) -> bool:
        """Return whether the episode can go on as if it had never ended."""
        rig = self.session.rig
        if not rig.physical:
            return self.restore_scene is not None
        rig.sync_moved_arms(self.session.step_size)
        return not self.has_moved_on and all(
            np.less_equal(now.distance_to(then), TRACKING_TOLERANCE).all()
            for now, then in zip(rig.setpoints, self.setpoints, strict=True)
        )

    def reopen(self) -> Session:
        """Continue the episode, and return its session. A real arm does not move."""
        assert self.restore_scene
        self.session.resume()
        if not self.is_scene_as_it_was():
            self.session.past = ()  # the past moves no longer explain where the arms are
        self.restore_scene()
        return self.session
