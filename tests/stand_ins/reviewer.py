"""Stands in for an imperfect policy on `pick-place`, and for the hosted model that reviews it.

The policy is the task's expert, with one of the mistakes that fine-tuned adapters make. The
reviewer reads the simulator's state and not the pictures, so it always notices the mistake.
"""

import random

from showharness import Decision, Unit
from showharness.interpreters.interpreter import StepSize
from showharness.sim.tabletop.hand import CARRY_HEIGHT_M

FAULTS = ("missed grasp", "slip", "early release", "early DONE")
STEP = StepSize()


def slip_item(rig, origin):
    """If the item is held high enough, put it back at `origin`. Return whether it was."""
    (hand,) = rig.simulator.task.hands
    item = rig.simulator.task.item
    slips = hand.holds(item) and hand.tool.position[2] > 0.075
    if slips:
        rig.simulator.world.place(item, origin[:2])
        rig.simulator.world.refresh()
    return slips


class FaultyExpert:
    """An expert that, with probability `chance`, makes one of `faults` in its episode.

    After the mistake it continues as if all were well, until a reviewer or something else
    interrupts it. Then it is the expert again.
    """

    def __init__(self, rig, seed, chance=0.5, faults=FAULTS):
        rng = random.Random(seed)
        self.rig = rig
        self.fault = rng.choice(faults) if rng.random() < chance else None
        """The mistake that is still to come, if any."""
        self._steps_until_fault = rng.randrange(30 if self.fault == "early DONE" else 4)
        self._origin = rig.simulator.world.position(rig.simulator.task.item)
        self._has_unnoticed_fault = False
        self._steps = -1

    def decide(self, batch):
        (observation,) = batch
        if self._has_unnoticed_fault:
            executed_since = [move.executed for move in observation.past[self._steps :]]
            if executed_since != [self._last_action]:  # something else has moved the arm
                self._has_unnoticed_fault = False
        self._steps = len(observation.past)
        if self._has_unnoticed_fault:
            self._last_action = (self._continue_blindly(),)
        else:
            self._last_action = self._expert_action_or_fault()
        return [Decision(self._last_action)]

    def review(self, request):
        """Return the reviewer's reply, which corrects a mistake with the expert's next action.

        Use this as a chat server's `answer`.
        """
        task = self.rig.simulator.task
        if task.is_delivered():
            stage = "clear"
        elif task.hands[0].tool.closed:
            stage = "carry"
        else:
            stage = "reach"
        if not self._has_unnoticed_fault or task.is_delivered():
            return {"stage": stage, "outcome": "ok", "correction": []}
        self._has_unnoticed_fault = False
        return {"stage": stage, "outcome": "error", "correction": [self.rig.expert(STEP)]}

    def _expert_action_or_fault(self):
        (hand,) = self.rig.simulator.task.hands
        (unit,) = self.rig.expert(STEP)
        height = hand.tool.position[2]
        holds_item = hand.holds(self.rig.simulator.task.item)
        if self.fault == "missed grasp" and unit is Unit.MV_DOWN and height < 0.08:
            return self._begin_fault(Unit.GRASP)
        if self.fault == "slip" and slip_item(self.rig, self._origin):
            return self._begin_fault(unit)
        may_release = self.fault == "early release" and holds_item and height > 0.07
        if self.fault == "early DONE" or may_release:
            self._steps_until_fault -= 1
            if self._steps_until_fault < 0:
                return self._begin_fault(Unit.RELEASE if may_release else Unit.DONE)
        return (unit,)

    def _begin_fault(self, unit):
        self.fault = None
        self._has_unnoticed_fault = True
        return (unit,)

    def _continue_blindly(self):
        """Return the next unit of the task, without looking at where the item is."""
        task = self.rig.simulator.task
        (hand,) = task.hands
        if not hand.tool.closed:
            return hand.rise(CARRY_HEIGHT_M) or Unit.DONE
        offset = self.rig.simulator.world.position(task.receptacle) - hand.tool.position
        move = hand.slide(offset, STEP)
        if move:
            return hand.rise(CARRY_HEIGHT_M) or move
        return hand.lower(0.05, STEP) or Unit.RELEASE
