"""A person's supervision of a policy: the stop key, and the questions to the person."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from showharness.deploy.terminal import TerminalOperator, open_terminal
from showharness.errors import Fault
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.jog import offer_recovery_on_fault
from showharness.interpreters.setup.poses import go_home
from showharness.operator_input import DECLINED_MESSAGE, Operator, confirm
from showharness.progress import print_status

_open_terminals: dict[tuple[Rig, ...], TerminalOperator] = {}
"""The terminals that are listening, by the rigs that each terminal's stop key stops."""


@dataclass(frozen=True)
class Supervision:
    """The arguments of `rollout` that involve the supervising person."""

    judge: Callable[[], bool] | None = None
    """Asks whether the episode succeeded. None if the person is not to be asked."""
    operator: Operator | None = None
    """The person who confirms each step. None if steps need no confirmation."""


@contextmanager
def supervise(
    rig: Rig, ask: bool = True, confirm_steps: bool = False, accept_cameras: bool = False
) -> Iterator[Supervision]:
    """Prepare a real rig for a policy, and listen for the stop key until the block ends.

    A simulated rig needs no supervision, so for it nothing happens unless `confirm_steps` is set.

    Args:
        ask: On a real rig, ask the person whether to move to the home pose first, whether to
            start, whether the episode succeeded and, after a fault, whether to recover.
        confirm_steps: Ask before each step, instead of once before the first.
        accept_cameras: Run even though a camera has moved since calibration.

    Raises:
        Fault: If the person declines to start, or the cameras fail their check.
    """
    if not (rig.physical or confirm_steps):
        yield Supervision()
        return
    ask = ask and rig.physical
    with stop_key_listener(rig) as terminal, ExitStack() as stack:
        if isinstance(rig, RealRig):
            if ask:
                stack.enter_context(offer_recovery_on_fault(rig, terminal))
                if not rig.is_at_home() and confirm(terminal, "Go home first?"):
                    go_home(rig, terminal, already_confirmed=True)
            require_cameras_in_place(rig, terminal if ask else None, accept_cameras)
        if ask and not confirm_steps and not confirm(terminal, "Let the policy drive?"):
            raise Fault(DECLINED_MESSAGE)
        yield Supervision(
            judge=partial(confirm, terminal, "Did it succeed?") if ask else None,
            operator=terminal if confirm_steps else None,
        )


@contextmanager
def stop_key_listener(*rigs: Rig) -> Iterator[TerminalOperator]:
    """Stop the rigs when the stop key is pressed, and yield the terminal that listens for it.

    Nested blocks for the same rigs share one terminal, because two would take each other's keys.
    """

    def stop() -> None:
        for rig in rigs:
            rig.stop()

    with ExitStack() as stack:
        if rigs not in _open_terminals:
            _open_terminals[rigs] = stack.enter_context(open_terminal(stop))
            stack.callback(_open_terminals.pop, rigs)
        yield _open_terminals[rigs]


def require_cameras_in_place(rig: RealRig, operator: Operator | None, accept: bool = False) -> None:
    """Raise a `Fault` if a camera has moved since calibration, or two cameras are swapped.

    A camera that has moved is allowed if `accept` is set, or if the operator says that it was
    moved on purpose. Swapped cameras are never allowed.
    """
    if rig.drifts() and not rig.camera_monitor.has_swapped_cameras and (accept or operator):
        print_status(rig.camera_monitor.describe())
        if accept or (operator and confirm(operator, "Or did you move the camera on purpose?")):
            rig.accept_cameras()
    rig.camera_monitor.require_no_drift()
