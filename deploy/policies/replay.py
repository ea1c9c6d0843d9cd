"""Reads the moves that `--policy replay:` repeats, from an episode or an evaluation's trial."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field, TypeAdapter

from showharness.data.episodes import Episode, find_episode, locate_dataset
from showharness.deploy.policies.scripted import ReplayPolicy
from showharness.deploy.traces import StepTrace
from showharness.errors import ShowHarnessError
from showharness.files import read_json
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.progress import print_status
from showharness.types import Move


@dataclass(frozen=True)
class StoredReplay:
    """A policy that repeats stored moves, and the settings with which they were made."""

    policy: ReplayPolicy
    step_size: StepSize
    seed: int | None
    """The seed of the layout, if the moves were made in simulation and are repeated there."""


class _TrialMoves(BaseModel):
    """The part of a trial's file that a replay needs."""

    seed: int = Field(validation_alias=AliasPath("trial", "seed"))
    task: str = Field(validation_alias=AliasPath("trial", "task"))
    shift: str = Field(validation_alias=AliasPath("trial", "shift"))
    beats: list[StepTrace] = Field(min_length=1)


def read_replay(path: Path, rig: Rig) -> StoredReplay:
    """Read a trial's JSON file, an episode's file, or DATASET/EPISODE."""
    moves, seed = _read_trial(path, rig) if path.suffix == ".json" else _read_episode(path, rig)
    if seed is not None:
        print_status(f"The episode's layout is that of --seed {seed}.")
    scales = [move.step_m / moves[0].step_m for move in moves]
    policy = ReplayPolicy([move.executed for move in moves], scales)
    return StoredReplay(policy, StepSize(moves[0].step_m, moves[0].step_rad), seed)


def _read_episode(path: Path, rig: Rig) -> tuple[list[Move], int | None]:
    if path.is_dir():
        raise ShowHarnessError(f"Name an episode of the dataset, such as replay:{path / '0'}.")
    if not path.is_file():
        path = find_episode(locate_dataset(path.parent), path.name)
    episode = Episode.open(path)
    if episode.header.setup.arms != rig.setup.arms:
        raise ShowHarnessError(
            f"The episode has {episode.header.setup}, but the rig has {rig.setup}. "
            "Choose a rig with as many arms."
        )
    # A seed fixes the layout only in simulation, and only a simulated episode has a task name.
    seed = episode.header.seed if episode.header.task_name and not rig.physical else None
    return [step.move for step in episode.steps(pictures=False)], seed


def _read_trial(path: Path, rig: Rig) -> tuple[list[Move], int]:
    # A trial's file has the actions that were chosen, and some of those may have been refused.
    if rig.physical:
        raise ShowHarnessError("A trial is replayed only in simulation. Choose a simulated --rig.")
    trial = read_json(TypeAdapter(_TrialMoves), path, "Name a file in an evaluation's trials/")
    if (arms := len(trial.beats[0].action)) != rig.setup.arms:
        raise ShowHarnessError(
            f"The trial has {arms} arm(s), but the rig has {rig.setup}. Use the command that the "
            "evaluation's report gives."
        )
    if (trial.task, trial.shift) != (rig.task_name, rig.shift):
        print_status(f"The trial had another scene: the task {trial.task}, shift {trial.shift}.")
    moves = []
    for step in trial.beats:
        if step.step_size is None:
            raise ShowHarnessError(f"{path} is too old to have its step sizes. Evaluate again.")
        moves.append(Move(step.action, *step.step_size, step.result))
    return moves, trial.seed
