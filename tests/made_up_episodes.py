"""Writes small episodes without a simulator."""

from dataclasses import replace

import numpy as np

from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import episode_file_names
from showharness.data.schema import EpisodeHeader, EpisodeOutcome, Step
from showharness.types import ArmState, Move, Observation, Setup
from showharness.units import Unit

LIFT = "MV_DOWN " * 6 + "GRASP " + "MV_UP " * 4 + "DONE"


def add_episode(
    folder, units=LIFT, task="Lift it", *, width=0.03, source="human", step_m=0.02, **header
):
    """Add an episode whose gripper closes to `width`. It is a success if it has a `DONE`."""
    number, success = len(episode_file_names(folder)), "DONE" in units
    outcome = EpisodeOutcome(success, "done" if success else "abandoned")
    header = {"task_name": "lift", "seed": number, "outcome": outcome} | header
    header = EpisodeHeader(setup=Setup(1, ("scene",)), **header)
    arm, steps = ArmState((header.seed, 0, 0.2, 0, 0, 0, 1), (), 0.08, False), []
    for index, unit in enumerate(map(Unit, units.split())):
        images = {"scene": np.full((2, 2, 3), index, np.uint8)}
        seen = Observation(task, "", images, (arm,), tuple(step.move for step in steps))
        position = np.add(arm.pose[:3], np.multiply(unit.translation or 0, step_m))
        arm = replace(arm, pose=(*position, *arm.pose[3:]))
        if unit is Unit.GRASP:
            arm = replace(arm, gripper_width=width, gripper_closed=True)
        move = Move((unit,), step_m, 0.1, "ok")
        steps.append(Step(index, seen, (unit,), source, move, (arm.pose,), (arm.gripper_closed,)))
    name = f"episode-{number:02}"
    return EpisodeTable.from_steps(name, header, steps).write(folder / "data" / f"{name}.parquet")


def add_twin(episode):
    table, name = EpisodeTable.read(episode), f"{episode.id}-retold"
    table = table.with_columns(episode_id=[name] * len(table), task=["Other"] * len(table))
    return table.write(episode.path.with_stem(name))
