"""The stop key of a rig that a policy drives, and what the person beside it is asked."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from showharness.asking import Operator, confirm
from showharness.deploy.terminal import Terminal, attended
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.progress import say

DECLINED = "Stopped at your word. The arm is held."
_terminals: dict[tuple[Rig, ...], Terminal] = {}
"""By the rigs that each one's stop key stops."""


@contextmanager
def attending(*rigs: Rig) -> Iterator[Terminal]:
    """Listen for the stop key. Inside another such block for these rigs, that one already does."""

    def stop() -> None:
        for rig in rigs:
            rig.stop()

    with ExitStack() as stack:
        if rigs not in _terminals:
            _terminals[rigs] = stack.enter_context(attended(stop))
            stack.callback(_terminals.pop, rigs)
        yield _terminals[rigs]


def settle_cameras(rig: RealRig, operator: Operator | None, accept: bool = False) -> None:
    """Raise unless a policy may drive. A moved camera passes with `accept`, or with a yes."""
    if rig.drifts() and not rig.views.swapped and (accept or operator):
        say(rig.views.describe())
        if accept or (operator and confirm(operator, "Or is that intended, as a new viewpoint?")):
            rig.accept_cameras()
    rig.views.require()
