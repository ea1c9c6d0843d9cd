"""The simulated tasks, by the name that `--task` takes."""

from showharness.interpreters.sim.tasks.base import Task
from showharness.interpreters.sim.tasks.handover import Handover
from showharness.interpreters.sim.tasks.lift import Lift
from showharness.interpreters.sim.tasks.pick_place import PickPlace

TASKS: dict[str, type[Task]] = {"lift": Lift, "pick-place": PickPlace, "handover": Handover}
