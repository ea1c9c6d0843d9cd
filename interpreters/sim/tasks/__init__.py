"""The simulated tasks, by the name that `--task` takes."""

from showharness.interpreters.sim.tasks.base import Task
from showharness.interpreters.sim.tasks.handover import Handover
from showharness.interpreters.sim.tasks.lift import Lift, LiftStick, LiftStickAcross
from showharness.interpreters.sim.tasks.pick_place import (
    PickPlace,
    PickPlaceSwapped,
    PickPlaceUnseen,
)
from showharness.interpreters.sim.tasks.precise import Insert, Stack
from showharness.interpreters.sim.tasks.remember import Fetch, Press

TASKS: dict[str, type[Task]] = {
    "lift": Lift,
    "pick-place": PickPlace,
    "pick-place-swapped": PickPlaceSwapped,
    "pick-place-unseen": PickPlaceUnseen,
    "stack": Stack,
    "insert": Insert,
    "lift-stick": LiftStick,
    "lift-stick-90": LiftStickAcross,
    "handover": Handover,
    "press": Press,
    "fetch": Fetch,
}
