"""A snapshot of the recorder, which the rig's thread takes for the window and the API to show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from showharness.data.episodes import episode_file_names
from showharness.gumi.arbiter import ControlArbiter, ControlMode
from showharness.gumi.keys import ActionKey
from showharness.gumi.message import StatusMessage
from showharness.interpreters.arms import Force
from showharness.interpreters.cameras.drift import CameraDrift
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.types import Observation
from showharness.units import TRANSLATIONS, Unit

PicturePoint = tuple[float, float]
"""An (x, y) position in a picture, from (0, 0) at the top left to (1, 1) at the bottom right."""


@dataclass(frozen=True)
class KeyArrow:
    """The move of the tool point that a key would cause, in the picture of one camera."""

    camera: str
    key: ActionKey
    start: PicturePoint
    end: PicturePoint


@dataclass(frozen=True)
class RecorderStatus:
    """Everything that the window and the API show. It is frozen, so any thread may read it."""

    observation: Observation
    arrows: tuple[KeyArrow, ...]
    steps: int
    """The number of steps in the open episode. All of them are on the disk."""
    episodes: int
    """The number of episodes in the dataset."""
    unfinished: int
    """The number of episodes that a crash left unfinished."""
    driver: ControlMode
    """Who controls the arms."""
    free_drive: bool
    """Whether steps move the arms without being recorded."""
    has_policy: bool
    scale: float
    """The operator's factor on the step size."""
    step_size: StepSize
    """The size of the operator's steps, with `scale` applied."""
    task_number: int
    """The instruction's position in the list of tasks, from 1, or 0 if it is not in the list."""
    task_count: int
    message: StatusMessage
    fault: str | None
    """Why the rig is stopped, if it is."""
    drifts: tuple[CameraDrift, ...]
    """The cameras that differ from the calibration."""
    at_home: bool
    forces: tuple[Force | None, ...]
    """The force on each real arm's tool, or None for an arm that reports no force."""
    max_force: float | None
    """A real rig's force limit, in newtons. It is None in simulation."""

    @classmethod
    def capture(cls, arbiter: ControlArbiter) -> Self:
        """Take a snapshot. This reads the cameras, so only the rig's thread may call it."""
        recording = arbiter.recording
        session = recording.session
        tasks = recording.tasks
        rig = session.rig
        return cls(
            observation=session.observe(),
            arrows=tuple(_key_arrows(rig, session.step_size)),
            steps=session.steps,
            episodes=len(episode_file_names(recording.out)),
            unfinished=recording.unfinished,
            driver=arbiter.driver,
            free_drive=recording.free_drive,
            has_policy=arbiter.policy is not None,
            scale=arbiter.scale,
            step_size=session.step_size.scaled(arbiter.scale),
            task_number=tasks.index(session.task) + 1 if session.task in tasks else 0,
            task_count=len(tasks),
            message=recording.message,
            fault=rig.fault,
            drifts=tuple(arbiter.drifts),
            at_home=rig.is_at_home(),
            forces=rig.forces(),
            max_force=rig.spec.limits.max_force if isinstance(rig, RealRig) else None,
        )


def _key_arrows(rig: Rig, step_size: StepSize) -> Iterator[KeyArrow]:
    """Yield an arrow for each translation that a camera can show."""
    for name, camera in rig.cameras.items():
        units = list(TRANSLATIONS)
        # A wrist camera looks down, so moves up and down have no direction in its picture.
        if name.startswith("wrist"):
            units = [unit for unit in units if unit not in (Unit.MV_UP, Unit.MV_DOWN)]
        for arm in rig.setup.arms_seen_by(name):
            interpreter = rig.interpreters[arm]
            start = camera.project(interpreter.setpoint.position)
            for unit in units:
                end = camera.project(interpreter.target(unit, step_size).position)
                if start and end and not np.allclose(start, end):
                    yield KeyArrow(name, ActionKey(arm, unit), start, end)
