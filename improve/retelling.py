"""A twin for each simulated episode: the same pictures, with other instructions and their labels.

In a demonstration the arm is nearly always closest to the thing that is named, so a model can fit
the data without reading. Twins take that away, and their pictures are in the feature cache already.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from showharness.data.editing import with_columns
from showharness.data.episodes import BIN, EPISODES, TWIN, Episode, episode_names, require_episodes
from showharness.data.schema import Step
from showharness.data.store import prepare_dataset, write_episode
from showharness.deploy.session import Session
from showharness.deploy.workers import in_processes
from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Vector
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_simulated
from showharness.interpreters.rig.simulated import SimulatedRig
from showharness.interpreters.rig.simulators import simulator_class
from showharness.types import Decision, Observation
from showharness.units import Action

AT_ONCE = 32
SAME_RADIANS = 1e-3


def retell(data: Path, rigs: Sequence[str], out: Path, processes: int | None = None) -> int:
    """Add the twins that `out` lacks, and return how many that was."""
    episodes = require_episodes(data)
    tasks = {episode.header.task_name for episode in episodes}
    tellable = {task for task in tasks if any(_has_other_instructions(rig, task) for rig in rigs)}
    episodes = [episode for episode in episodes if episode.header.task_name in tellable]
    if not episodes:
        raise ShowHarnessError(
            f"{data} has no episode of a task with several instructions, such as pick-place, "
            f"that {' or '.join(rigs)} can run."
        )
    prepare_dataset(out, episodes[0].header.setup)
    had = {*episode_names(out), *episode_names(out, BIN)}  # a twin that was deleted stays so
    due = [e for e in episodes if not (e.id.endswith(TWIN) or _twin_path(e, out).name in had)]
    parts = (due[start : start + AT_ONCE] for start in range(0, len(due), AT_ONCE))
    jobs = [partial(_retell, part, rigs, out) for part in parts]
    return sum(in_processes(jobs, processes, "Retelling"))


def _has_other_instructions(rig: str, task: str) -> bool:
    """A dataset may also hold episodes of other rigs, whose tasks this one cannot open."""
    simulator_class(rig)  # one that is not installed is an error
    try:
        with open_simulated(rig, task) as opened:
            return opened.other_instruction(StepSize(), np.random.default_rng(0)) is not None
    except ShowHarnessError:
        return False


def _retell(episodes: Sequence[Episode], names: Sequence[str], out: Path) -> int:
    with ExitStack() as stack:
        rigs = {
            (task, shift): [stack.enter_context(open_simulated(n, task, shift)) for n in names]
            for task, shift in {(e.header.task_name, e.header.shift) for e in episodes}
        }
        for episode in episodes:
            header, steps = episode.header, episode.steps(pictures=False)
            if any(step.observation.subtask for step in steps):
                raise ShowHarnessError(
                    f"{episode.path} has subtasks, which a twin's instruction would contradict. "
                    "Collect without --subtasks."
                )
            own = rigs[header.task_name, header.shift]
            told = next(
                filter(None, (_replayed(rig, header.seed or 0, steps) for rig in own)), None
            )
            if not told:
                raise ShowHarnessError(
                    f"{episode.path} does not replay on {' or '.join(names)}. Add its rig to --rig "
                    "or, if it was edited or has an undo, take it out."
                )
            path, (tasks, labels) = _twin_path(episode, out), zip(*told, strict=True)
            ids = [path.stem] * len(steps)
            table = with_columns(episode.table(), episode_id=ids, task=tasks, action=labels)
            write_episode(path, table.schema, table.to_batches(max_chunksize=1))
    return len(episodes)


def _replayed(rig: SimulatedRig, seed: int, steps: Sequence[Step]) -> list[tuple[str, Action]]:
    """Another instruction and its label for each step, or nothing if the arm goes another way."""
    cameras, rig.cameras = rig.cameras, {}  # nothing is drawn
    try:
        session, dice, told = Session(rig, seed), np.random.default_rng(seed), []
        for step in steps:
            now, then = (_joints(seen) for seen in (session.observe(), step.observation))
            if now.shape != then.shape or np.abs(now - then).max() > SAME_RADIANS:
                return []
            session.step_size = StepSize(step.move.step_m, step.move.step_rad)
            other = rig.other_instruction(session.step_size, dice)
            told.append(other or (step.observation.task, step.action))
            if step.move.result != "refused":
                session.step(Decision(step.move.executed))
        return told
    finally:
        rig.cameras = cameras


def _joints(seen: Observation) -> Vector:
    return np.array([joint for arm in seen.arm_states for joint in arm.joints])


def _twin_path(episode: Episode, out: Path) -> Path:
    return out / EPISODES / f"{episode.id}{TWIN}.parquet"
