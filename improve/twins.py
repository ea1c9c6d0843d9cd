"""Makes twins of simulated episodes: the same pictures, with other instructions and their labels.

In a demonstration, the arm is nearly always closest to the object that the instruction names, so a
model can fit the data without reading the instruction. A *twin* is a copy of an episode in which
each step has another instruction, and as its label the action that the scripted expert would choose
for that instruction. With twins, the model has to read the instruction. Twins add little training
time, because the features of their pictures are already in the training cache.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from showharness.data.episode_table import EpisodeTable
from showharness.data.episodes import (
    BIN_FOLDER,
    EPISODES_FOLDER,
    TWIN_SUFFIX,
    Episode,
    episode_file_names,
    require_episodes,
)
from showharness.data.schema import Step
from showharness.data.store import prepare_dataset
from showharness.deploy.session import Session
from showharness.deploy.workers import run_in_processes
from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_simulated
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.interpreters.rig.simulators import simulator_class
from showharness.types import Decision, Observation
from showharness.units import Action

EPISODES_PER_JOB = 32
"""The number of episodes that share one set of opened rigs, because opening a rig is slow."""
JOINT_TOLERANCE_RAD = 1e-3
"""A replay matches its episode if every joint angle is within this of the recorded angle."""


def add_twins(data: Path, rigs: Sequence[str], out: Path, processes: int | None = None) -> int:
    """Add to the dataset `out` a twin of each episode of `data`, and return how many were added.

    Episodes whose task has only one instruction, or whose twin `out` already has, are skipped.

    Args:
        rigs: The simulated rigs that the episodes were collected on.
    """
    episodes = require_episodes(data)
    tasks = {episode.header.task_name for episode in episodes}
    usable_tasks = {task for task in tasks if _has_other_instructions(rigs, task)}
    episodes = [episode for episode in episodes if episode.header.task_name in usable_tasks]
    if not episodes:
        raise ShowHarnessError(
            f"{data} has no episode of a task with several instructions, such as pick-place, "
            f"that {' or '.join(rigs)} can run."
        )
    prepare_dataset(out, episodes[0].header.setup)
    # Also look in the bin (the folder for deleted episodes), so that a twin that the user deleted
    # is not made again.
    existing = {*episode_file_names(out), *episode_file_names(out, BIN_FOLDER)}
    pending = [
        episode
        for episode in episodes
        if not episode.is_twin and _twin_path(episode, out).name not in existing
    ]
    jobs = [
        partial(_write_twins, pending[start : start + EPISODES_PER_JOB], rigs, out)
        for start in range(0, len(pending), EPISODES_PER_JOB)
    ]
    return sum(run_in_processes(jobs, processes, "Retelling"))


def _has_other_instructions(rig_names: Sequence[str], task: str) -> bool:
    """Return whether any of the rigs can run the task, and has more than one instruction for it."""
    for name in rig_names:
        simulator_class(name)  # outside the `try`, so that a missing simulator is an error
        try:
            with open_simulated(name, task) as rig:
                if rig.other_instruction(StepSize(), np.random.default_rng(0)) is not None:
                    return True
        except ShowHarnessError:
            continue  # the task may belong to another rig whose episodes are in the same dataset
    return False


def _write_twins(episodes: Sequence[Episode], rig_names: Sequence[str], out: Path) -> int:
    """Write the twin of each episode, and return the number of twins written."""
    scenes = {(episode.header.task_name, episode.header.shift) for episode in episodes}
    with ExitStack() as stack:
        rigs = {}
        for task, shift in scenes:
            rigs[task, shift] = [
                stack.enter_context(open_simulated(name, task, shift)) for name in rig_names
            ]
        for episode in episodes:
            relabelled = _relabel(episode, rigs[episode.header.task_name, episode.header.shift])
            if not relabelled:
                raise ShowHarnessError(
                    f"{episode.path} does not replay on {' or '.join(rig_names)}. Add its rig to "
                    "--rig. If the episode was edited or has an undo, remove it from the dataset."
                )
            instructions, labels = zip(*relabelled, strict=True)
            path = _twin_path(episode, out)
            ids = [path.stem] * len(relabelled)
            table = EpisodeTable.read(episode)
            table.with_columns(episode_id=ids, task=instructions, action=labels).write(path)
    return len(episodes)


def _relabel(episode: Episode, rigs: Sequence[SimulatedRig]) -> list[tuple[str, Action]]:
    """Return another instruction and its label for each step, or [] if no rig can replay them."""
    steps = episode.steps(pictures=False)
    if any(step.observation.subtask for step in steps):
        raise ShowHarnessError(
            f"{episode.path} has subtasks, which a twin's instruction would contradict. "
            "Collect without --subtasks."
        )
    for rig in rigs:
        relabelled = _replay_and_relabel(rig, episode.header.seed or 0, steps)
        if relabelled:
            return relabelled
    return []


def _replay_and_relabel(
    rig: SimulatedRig, seed: int, steps: Sequence[Step]
) -> list[tuple[str, Action]]:
    """Replay the steps, and at each step ask the expert for another instruction and its action.

    Returns:
        An (instruction, label) for each step, or [] if the arm leaves the recorded path.
    """
    cameras = rig.cameras
    rig.cameras = {}  # the twin keeps the recorded pictures, so nothing needs to be rendered
    try:
        session = Session(rig, seed)
        rng = np.random.default_rng(seed)
        relabelled = []
        for step in steps:
            if not _joints_match(session.observe(), step.observation):
                return []
            session.step_size = StepSize(step.move.step_m, step.move.step_rad)
            alternative = rig.other_instruction(session.step_size, rng)
            relabelled.append(alternative or (step.observation.task, step.action))
            if step.move.result != "refused":
                session.step(Decision(step.move.executed))
        return relabelled
    finally:
        rig.cameras = cameras


def _joints_match(replayed: Observation, recorded: Observation) -> bool:
    replayed_angles, recorded_angles = _joint_angles(replayed), _joint_angles(recorded)
    if replayed_angles.shape != recorded_angles.shape:
        return False
    return bool(np.abs(replayed_angles - recorded_angles).max() <= JOINT_TOLERANCE_RAD)


def _joint_angles(observation: Observation) -> Vector:
    return np.array([angle for arm in observation.arm_states for angle in arm.joints])


def _twin_path(episode: Episode, out: Path) -> Path:
    return out / EPISODES_FOLDER / f"{episode.id}{TWIN_SUFFIX}.parquet"
