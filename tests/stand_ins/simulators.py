"""Stands in for users' own simulators and policies.

Each simulator is the one in examples/, with one property changed to what another simulator may
have. The fixture `simulators` installs them as rigs.
"""

from copy import deepcopy

import numpy as np
from example_simulator import Blocks

from showharness import Decision, Unit
from showharness.interpreters.arms import Setpoint
from showharness.interpreters.simulator import Simulator

WALL_X = 0.03
"""The position of the wall, in metres."""


class MinimalSimulator(Blocks):
    """Has only what `Simulator` requires, and pictures that are not contiguous in memory."""

    tasks = ()
    workspaces = ()
    expert, snapshot, restore = Simulator.expert, Simulator.snapshot, Simulator.restore
    refusal, project = Simulator.refusal, Simulator.project

    def picture(self, camera):
        return np.zeros((48, 64, 3), np.uint8)[::-1]


class WalledSimulator(Blocks):
    """Stops the tool at a wall. `asked` is the last position that it was told to reach."""

    def move(self, targets):
        self.asked = targets[0].position
        stopped = np.minimum(self.asked, (WALL_X, 1, 1))
        super().move([Setpoint(stopped, targets[0].rotation, targets[0].closed)])


class PushingSimulator(WalledSimulator):
    """Declares that pushing against the wall is normal, so that no step is blocked."""

    pushing_is_normal = True
    tolerance = 0.005, 0.02


class LaggingSimulator(WalledSimulator):
    """Has a wide tolerance, so that a step which the wall cuts a little short is not blocked."""

    tolerance = 0.012, 0.02


class BenchmarkSimulator(Blocks):
    """Has a suite of tasks that end at their first success. The task "Three" never succeeds."""

    tasks = ("one", "two", "Three")
    suites = {"all": tasks}  # noqa: RUF012
    difficulty = {"one": "easy", "two": "easy", "Three": "hard"}  # noqa: RUF012
    ends_at_success = True

    def succeeded(self):
        return super().succeeded() and self.settings.task != "Three"


class TargetChangingSimulator(Blocks):
    """Changes its targets in place, as a simulator might to add the height of its table."""

    def move(self, targets):
        super().move(deepcopy(targets))
        targets[0].position[2] += 0.4


class TimeLimitedSimulator(Blocks):
    """Has a time limit of its own, which ends when the tool is above 0.15 m."""

    def out_of_time(self):
        return self.tool[2] > 0.15


class IncompleteSimulator(Simulator):
    """Lacks most of the methods that a simulator must have."""

    def reset(self, seed):
        return "Wait."


class RisingPolicy:
    """A policy that moves up until the tool is above 0.17 m, and then says DONE."""

    def decide(self, batch):
        heights = [observation.arm_states[0].pose[2] for observation in batch]
        return [Decision((Unit.DONE if height > 0.17 else Unit.MV_UP,)) for height in heights]


class SideEffectPolicy(RisingPolicy):
    """A policy that also prints, and overwrites the pictures that it is given."""

    def decide(self, batch):
        print("thinking")
        for observation in batch:
            observation.images["scene"][:] = 0
        return super().decide(batch)


rising_policy = RisingPolicy()
"""For the tests that name a policy by an object."""


def build_rising_policy():
    """Return a policy, for the tests that name a policy by a function."""
    return RisingPolicy()
