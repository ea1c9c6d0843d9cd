"""How often the expert, chance and a blind replay succeed, on every task and rig."""

import tyro

from showharness.deploy.policies.scripted import Expert, Random, Replay
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import BUILT_IN, read_rig
from showharness.interpreters.rig.simulated import SimRig
from showharness.interpreters.sim.tasks import TASKS
from showharness.types import Policy


def play(rig: SimRig, policy: Policy, seed: int) -> tuple[bool, Replay]:
    session = Session(rig, seed)
    (outcome,) = rollout([session], policy)
    return outcome.success, Replay([move.executed for move in session.past])


def main(episodes: int = 100, seed: int = 100_000) -> None:
    """Each replay is of the expert's episode on the seed before."""
    seeds = range(seed, seed + episodes)
    print("| Task | Rig | Expert | `random` | Replay | Expert's mean steps |\n" + "|---" * 6 + "|")
    for task, kind in TASKS.items():
        for name in (name for name in BUILT_IN if len(read_rig(name).arms) == kind.arms):
            with SimRig(read_rig(name), task) as rig:
                runs = [play(rig, Expert(rig, StepSize()), s) for s in seeds]
                expert = sum(success for success, _ in runs)
                chance = sum(play(rig, Random(), s)[0] for s in seeds)
                blind = sum(play(rig, runs[i - 1][1], s)[0] for i, s in enumerate(seeds))
            steps = sum(len(replay.actions) for _, replay in runs) / episodes
            print(
                f"| `{task}` | `{name}` | {expert} | {chance} | {blind} | {steps:.0f} |", flush=True
            )


if __name__ == "__main__":
    tyro.cli(main)
