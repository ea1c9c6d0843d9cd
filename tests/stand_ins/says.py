"""A policy that says what it is told to."""

from showharness import Decision, Unit


class Says:
    """These actions, round and round."""

    def __init__(self, *actions, scores=()):
        self.actions, self.scores, self.seen = actions, scores, []

    def decide(self, batch):
        action = self.actions[len(self.seen) % len(self.actions)]
        self.seen += batch
        return [Decision(tuple(map(Unit, action.split())), probabilities=self.scores)] * len(batch)


def sure_of(action):
    """With the probabilities that a model gives."""
    return Says(action, scores=tuple({Unit(unit): 1.0} for unit in action.split()))


def units(moves):
    return " ".join(unit for move in moves for unit in move.executed)
