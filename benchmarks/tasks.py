"""Count the successes of the expert, of random units and of a replay, on every task and rig.

A good task is one that the expert solves, and that a policy cannot solve without looking. The
table also shows how often the expert recovers from random units. This takes about an hour:

    python benchmarks/tasks.py
"""

import numpy as np
import tyro

from showharness.deploy.policies.scripted import ExpertPolicy, RandomPolicy, ReplayPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig, open_rig
from showharness.sim.tabletop.spec import BUILT_IN_RIGS, SimSpec
from showharness.sim.tabletop.task_lookup import built_in_tasks
from showharness.types import Decision, Policy
from showharness.units import Unit

INTERRUPT_BEFORE_STEP = 25
"""The expert is interrupted after a random number of steps that is below this."""
RANDOM_STEPS = 40
"""The number of random steps in an interruption."""


def run_episode(rig: Rig, policy: Policy, seed: int) -> tuple[bool, ReplayPolicy]:
    """Return whether the policy succeeds on a seed, and a policy that repeats its actions."""
    session = Session(rig, seed)
    (outcome,) = rollout([session], policy)
    return outcome.success, ReplayPolicy([move.executed for move in session.past])


def expert_recovers(rig: Rig, seed: int) -> bool:
    """Interrupt the expert with random units, and return whether it then succeeds.

    After the interruption, it has the task's full budget of steps.
    """
    session = Session(rig, seed)
    expert = ExpertPolicy(rig, StepSize())
    rng = np.random.default_rng(seed)
    for _ in range(rng.integers(INTERRUPT_BEFORE_STEP)):
        (decision,) = expert.decide([session.observe()])
        session.step(decision)
    units = [unit for unit in Unit if unit is not Unit.DONE]
    for indices in rng.integers(len(units), size=(RANDOM_STEPS, rig.setup.arms)):
        session.step(Decision(tuple(units[index] for index in indices)))
    (outcome,) = rollout([session], expert, session.steps + rig.max_steps)
    return outcome.success


def measure_task(rig: Rig, seeds: range) -> list[int]:
    """Return the numbers in one row of the table, in the order of its columns."""
    rig.cameras = {}  # none of these policies looks at pictures, so save the rendering
    expert_runs = [run_episode(rig, ExpertPolicy(rig, StepSize()), seed) for seed in seeds]
    replays = [replay for _, replay in expert_runs]
    # Each seed replays the expert's episode of the seed before it. The first replays the last.
    replays_of_previous = [replays[-1], *replays[:-1]]

    random_runs = [run_episode(rig, RandomPolicy(rig), seed) for seed in seeds]
    replay_runs = [
        run_episode(rig, replay, seed)
        for replay, seed in zip(replays_of_previous, seeds, strict=True)
    ]
    return [
        sum(success for success, _ in expert_runs),
        sum(success for success, _ in random_runs),
        sum(success for success, _ in replay_runs),
        sum(expert_recovers(rig, seed) for seed in seeds),
        round(sum(len(replay.actions) for replay in replays) / len(seeds)),
    ]


def main(episodes: int = 100, seed: int = 100_000, only: tuple[str, ...] = ()) -> None:
    """Print a table with one row for each task, on each rig that has the right number of arms.

    Args:
        episodes: The number of episodes behind each count.
        seed: The seed of the first episode. Later episodes count up from it.
        only: The tasks to measure. By default, all.
    """
    seeds = range(seed, seed + episodes)
    print("| Task | Rig | Expert | `random` | Replay | Recovery | Expert's mean steps |")
    print("|---" * 7 + "|")
    for task, task_class in built_in_tasks().items():
        if only and task not in only:
            continue
        for rig_name in BUILT_IN_RIGS:
            if len(SimSpec.read(rig_name).arms) != task_class.arms:
                continue
            with open_rig(rig_name, task) as rig:
                cells = " | ".join(map(str, measure_task(rig, seeds)))
            print(f"| `{task}` | `{rig_name}` | {cells} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
