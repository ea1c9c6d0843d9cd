"""How often the expert, chance and a blind replay succeed, on every task and rig."""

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


def play(rig: Rig, policy: Policy, seed: int) -> tuple[bool, ReplayPolicy]:
    session = Session(rig, seed)
    (outcome,) = rollout([session], policy)
    return outcome.success, ReplayPolicy([move.executed for move in session.past])


def recovers(rig: Rig, seed: int, slips: int = 40) -> bool:
    """The expert starts, random units take over, and the expert then has its usual budget."""
    session, expert, dice = (
        Session(rig, seed),
        ExpertPolicy(rig, StepSize()),
        np.random.default_rng(seed),
    )
    units = [unit for unit in Unit if unit is not Unit.DONE]
    for _ in range(dice.integers(25)):
        session.step(expert.decide([session.observe()])[0])
    for picks in dice.integers(len(units), size=(slips, rig.setup.arms)):
        session.step(Decision(tuple(units[i] for i in picks)))
    return rollout([session], expert, session.steps + rig.max_steps)[0].success


def main(episodes: int = 100, seed: int = 100_000) -> None:
    """Each replay is of the expert's episode on the seed before."""
    seeds = range(seed, seed + episodes)
    print("| Task | Rig | Expert | `random` | Replay | Recovery | Expert's mean steps |")
    print("|---" * 7 + "|")
    for task, kind in built_in_tasks().items():
        for name in (name for name in BUILT_IN_RIGS if len(SimSpec.read(name).arms) == kind.arms):
            with open_rig(name, task) as rig:
                rig.cameras = {}  # none of these looks
                runs = [play(rig, ExpertPolicy(rig, StepSize()), s) for s in seeds]
                expert = sum(success for success, _ in runs)
                chance = sum(play(rig, RandomPolicy(rig), s)[0] for s in seeds)
                blind = sum(play(rig, runs[i - 1][1], s)[0] for i, s in enumerate(seeds))
                recovered = sum(recovers(rig, s) for s in seeds)
            steps = sum(len(replay.actions) for _, replay in runs) / episodes
            cells = f"`{task}`", f"`{name}`", expert, chance, blind, recovered, round(steps)
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
