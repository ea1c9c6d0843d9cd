from dataclasses import dataclass

import numpy as np
import pytest

from showharness import Decision, Unit
from showharness.deploy.policies import loader
from showharness.deploy.policies.scripted import ExpertPolicy
from showharness.sim.tabletop.simulator import TabletopSimulator


@dataclass(frozen=True)
class Hasty(ExpertPolicy):
    """It says DONE as soon as it holds the cube, which no plugin but a rule can fix."""

    def decide(self, batch):
        return [Decision((Unit.DONE,))] if batch[0].arm_states[0].holding else super().decide(batch)


@pytest.fixture
def evolve(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(loader, "ExpertPolicy", Hasty)
    monkeypatch.setattr(TabletopSimulator, "picture", lambda *_: np.zeros((1, 1, 3), "uint8"))
    command = "evolve --rig sim-franka --task lift --policy expert --processes 1 --json"
    sizes = "--development 2 --confirmation 3 --held-out 3"
    return lambda *more, run=cli: run(f"{command} {sizes} --out", tmp_path / "run", *more)
