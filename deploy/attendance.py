"""The stop key of a rig that a policy drives, and what the person beside it is asked."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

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
            main = threading.current_thread() is threading.main_thread()
            _terminals[rigs] = stack.enter_context(attended(stop) if main else _keys_alone(stop))
            stack.callback(_terminals.pop, rigs)
        yield _terminals[rigs]


@contextmanager
def _keys_alone(stop: Callable[[], None]) -> Iterator[Terminal]:
    """`attended` also sets a signal's handler, which only the main thread may do."""
    terminal = Terminal(stop)
    with terminal.listening() if terminal.live else nullcontext():
        ways = "End, Space or Esc here, or " * terminal.live
        say(f"To stop the arm: {ways}Session.stop(). Keep the emergency stop in reach.")
        yield terminal


def settle_cameras(rig: RealRig, operator: Operator | None, accept: bool = False) -> None:
    """Raise unless a policy may drive. A moved camera passes with `accept`, or with a yes."""
    if rig.drifts() and not rig.views.swapped and (accept or operator):
        say(rig.views.describe())
        if accept or (operator and confirm(operator, "Or is that intended, as a new viewpoint?")):
            rig.accept_cameras()
    rig.views.require()
