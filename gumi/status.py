"""All that the window and the API show, taken at one moment on the rig's thread."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from showharness.data.episodes import episode_names
from showharness.gumi.keys import Steer
from showharness.gumi.pilot import Driver, Pilot
from showharness.gumi.recording import Message
from showharness.interpreters.arms import Force
from showharness.interpreters.cameras.drift import Drift
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.types import Observation
from showharness.units import SHIFTS, Unit

Point = tuple[float, float]
"""From (0, 0) at a picture's top left to (1, 1)."""


@dataclass(frozen=True)
class Arrow:
    """Where a key takes the tool point, in one camera's picture."""

    camera: str
    key: Steer
    start: Point
    end: Point


@dataclass(frozen=True)
class Status:
    seen: Observation
    arrows: tuple[Arrow, ...]
    steps: int
    """Of the episode under way. Each of them is on the disk."""
    episodes: int
    unfinished: int
    driver: Driver
    free: bool
    has_policy: bool
    scale: float
    step_size: StepSize
    """With the scale applied."""
    task_number: int
    """In the list of tasks, or 0."""
    task_count: int
    message: Message
    fault: str | None
    drifts: tuple[Drift, ...]
    at_home: bool
    forces: tuple[Force | None, ...]
    """One for each real arm. None where its driver reports none."""
    max_force: float | None

    @classmethod
    def of(cls, pilot: Pilot) -> Self:
        recording, session = pilot.recording, pilot.recording.session
        tasks, rig = recording.tasks, session.rig
        return cls(
            seen=session.observe(),
            arrows=tuple(_arrows(rig, session.step_size)),
            steps=session.steps,
            episodes=len(episode_names(recording.out)),
            unfinished=recording.unfinished,
            driver=pilot.driver,
            free=recording.free,
            has_policy=pilot.policy is not None,
            scale=pilot.scale,
            step_size=session.step_size.scaled(pilot.scale),
            task_number=tasks.index(session.task) + 1 if session.task in tasks else 0,
            task_count=len(recording.tasks),
            message=recording.message,
            fault=rig.fault,
            drifts=tuple(pilot.drifts),
            at_home=rig.at_home(),
            forces=rig.forces(),
            max_force=rig.spec.limits.max_force if isinstance(rig, RealRig) else None,
        )


def _arrows(rig: Rig, step: StepSize) -> Iterator[Arrow]:
    for name, camera in rig.cameras.items():
        looks_down = name.startswith("wrist")
        units = [u for u in SHIFTS if not (looks_down and u in (Unit.MV_UP, Unit.MV_DOWN))]
        for arm in rig.setup.arms_seen_by(name):
            interpreter = rig.interpreters[arm]
            start = camera.project(interpreter.setpoint.position)
            for unit in units:
                end = camera.project(interpreter.target(unit, step).position)
                if start and end and not np.allclose(start, end):
                    yield Arrow(name, Steer(arm, unit), start, end)
