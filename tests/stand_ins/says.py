"""A policy that says what it is told to."""

from showharness import Decision, Unit


class Says:
    """These actions, round and round."""

    def __init__(self, *actions, scores=()):
        self.actions, self.scores, self.seen = actions, scores, []

    def decide(self, batch):
        action = self.actions[len(self.seen) % len(self.actions)]
        self.seen += batch
        return [Decision(tuple(map(Unit, action.split())), probabilities=self.scores)]


def units(moves):
    return " ".join(unit for move in moves for unit in move.executed)
