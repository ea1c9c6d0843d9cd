"""Variants of the example simulator, each with one property that another's may have."""

from copy import deepcopy

import numpy as np
from example_simulator import Blocks

from showharness import Decision, Unit
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.simulator import Simulator

WALL_X = 0.03


class Bare(Blocks):
    """Only what the seam requires."""

    tasks, workspaces = (), ()
    expert, snapshot, restore = Simulator.expert, Simulator.snapshot, Simulator.restore
    refusal, project = Simulator.refusal, Simulator.project

    def picture(self, camera):
        return np.zeros((48, 64, 3), np.uint8)[::-1]


class Walled(Blocks):
    def move(self, targets):
        self.asked = targets[0].position
        stopped = np.minimum(self.asked, (WALL_X, 1, 1))
        super().move([Setpoint(stopped, targets[0].rotation, targets[0].closed)])


class Pushing(Walled):
    pushing_is_normal, tolerance = True, (0.005, 0.02)


class Lagging(Walled):
    tolerance = 0.012, 0.02


class Benchmark(Blocks):
    tasks = ("one", "two", "Three")
    suites = {"all": tasks}  # noqa: RUF012
    difficulty = {"one": "easy", "two": "easy", "Three": "hard"}  # noqa: RUF012
    ends_at_success = True

    def succeeded(self):
        return super().succeeded() and self.settings.task != "Three"


class OnATable(Blocks):
    def move(self, targets):
        super().move(deepcopy(targets))
        targets[0].position[2] += 0.4


class Timed(Blocks):
    def out_of_time(self):
        return self.tool[2] > 0.15


class Unfinished(Simulator):
    def reset(self, seed):
        return "Wait."


class Rise:
    def decide(self, batch):
        high = [seen.arm_states[0].pose[2] > 0.17 for seen in batch]
        return [Decision((Unit.DONE if done else Unit.MV_UP,)) for done in high]


class Careless(Rise):
    def decide(self, batch):
        print("thinking")
        for seen in batch:
            seen.images["scene"][:] = 0
        return super().decide(batch)


rise = Rise()


def build():
    return Rise()
