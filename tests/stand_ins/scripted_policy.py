"""Stands in for a trained policy, with actions that the test chooses."""

from showharness import Decision, Unit


class ScriptedPolicy:
    """A policy that repeats a list of actions, whatever it observes.

    Args:
        actions: Each has one unit for each arm, such as "MV_UP" or "STILL GRASP".
        scores: The probabilities to report with every decision, as one dict for each arm.

    Attributes:
        seen: Every observation that it has been given, in order.
    """

    def __init__(self, *actions, scores=()):
        self.actions = actions
        self.scores = scores
        self.seen = []

    def decide(self, batch):
        action = self.actions[len(self.seen) % len(self.actions)]
        self.seen += batch
        return [Decision(tuple(map(Unit, action.split())), probabilities=self.scores)] * len(batch)


def confident_policy(action):
    """Return a policy that always chooses this action, and reports a probability of 1 for it."""
    return ScriptedPolicy(action, scores=tuple({Unit(unit): 1.0} for unit in action.split()))


def executed_units(moves):
    """Return the units that these moves executed, joined by spaces."""
    return " ".join(unit for move in moves for unit in move.executed)
