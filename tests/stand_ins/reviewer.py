"""An expert that errs on `pick-place` as tuned adapters do, and a reviewer that always sees it."""

import random

from showharness import Decision, Unit
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_HEIGHT_M

FAULTS = ("missed grasp", "slip", "early release", "early DONE")
STEP = StepSize()


def slip(rig, origin):
    """Once the item is well up, take it from the fingers and lay it where it was."""
    (hand,), item = rig.simulator.task.hands, rig.simulator.task.item
    if slips := hand.holds(item) and hand.tool.position[2] > 0.075:
        rig.simulator.world.place(item, origin[:2])
        rig.simulator.world.refresh()
    return slips


class Erring:
    """From its fault on, it carries on as if all were well, until someone else moves the arm."""

    def __init__(self, rig, seed, chance=0.5, faults=FAULTS):
        dice = random.Random(seed)
        self.rig, self.fault = rig, dice.choice(faults) if dice.random() < chance else None
        self._delay = dice.randrange(30 if self.fault == "early DONE" else 4)
        self._origin = rig.simulator.world.position(rig.simulator.task.item)
        self.astray, self._steps = False, -1

    def decide(self, batch):
        (seen,) = batch
        self.astray = self.astray and [m.executed for m in seen.past[self._steps :]] == [self._last]
        self._steps = len(seen.past)
        self._last = (self._blind(),) if self.astray else self._erring()
        return [Decision(self._last)]

    def review(self, request):
        """The stand-in for the reviewer's model. It corrects with the expert's next unit."""
        task = self.rig.simulator.task
        stage = ("reach", "carry", "clear")[max(task.hands[0].tool.closed, 2 * task.is_delivered())]
        if not self.astray or task.is_delivered():
            return {"stage": stage, "outcome": "ok", "correction": []}
        self.astray = False
        return {"stage": stage, "outcome": "error", "correction": [self.rig.expert(STEP)]}

    def _erring(self):
        (hand,), (unit,) = self.rig.simulator.task.hands, self.rig.expert(STEP)
        height, holds = hand.tool.position[2], hand.holds(self.rig.simulator.task.item)
        if self.fault == "missed grasp" and unit is Unit.MV_DOWN and height < 0.08:
            return self._begin(Unit.GRASP)
        if self.fault == "slip" and slip(self.rig, self._origin):
            return self._begin(unit)
        if self.fault == "early DONE" or (
            self.fault == "early release" and holds and height > 0.07
        ):
            self._delay -= 1
            if self._delay < 0:
                return self._begin(Unit.DONE if self.fault == "early DONE" else Unit.RELEASE)
        return (unit,)

    def _begin(self, unit):
        self.fault, self.astray = None, True
        return (unit,)

    def _blind(self):
        task = self.rig.simulator.task
        (hand,) = task.hands
        if not hand.tool.closed:
            return hand.rise(CARRY_HEIGHT_M) or Unit.DONE
        if move := hand.slide(
            self.rig.simulator.world.position(task.receptacle) - hand.tool.position, STEP
        ):
            return hand.rise(CARRY_HEIGHT_M) or move
        return hand.lower(0.05, STEP) or Unit.RELEASE
