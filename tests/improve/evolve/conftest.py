"""Fixtures for the tests of `showharness evolve`."""

from dataclasses import dataclass

import numpy as np
import pytest

from showharness import Decision, Unit
from showharness.deploy.policies import loader
from showharness.deploy.policies.scripted import ExpertPolicy
from showharness.sim.tabletop.simulator import TabletopSimulator


@dataclass(frozen=True)
class EarlyDoneExpert(ExpertPolicy):
    """An expert that says DONE as soon as it holds the cube. Only a rule can fix that."""

    def decide(self, batch):
        return [Decision((Unit.DONE,))] if batch[0].arm_states[0].holding else super().decide(batch)


@pytest.fixture
def evolve(monkeypatch, cli, tmp_path):
    """A function that runs a small `showharness evolve` on `EarlyDoneExpert`, with more flags.

    Pictures are one black pixel, to save time. Pass `run=refusal` if the command must fail.
    """
    monkeypatch.setattr(loader, "ExpertPolicy", EarlyDoneExpert)
    monkeypatch.setattr(TabletopSimulator, "picture", lambda *_: np.zeros((1, 1, 3), "uint8"))
    command = "evolve --rig sim-franka --task lift --policy expert --processes 1 --json"
    sizes = "--development 2 --confirmation 3 --held-out 3"
    return lambda *more, run=cli: run(f"{command} {sizes} --out", tmp_path / "run", *more)
