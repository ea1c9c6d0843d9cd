"""Runs the set-up procedures of a real rig in the terminal, where a key stops the arms."""

from collections.abc import Iterator
from contextlib import contextmanager

from showharness.deploy.terminal import open_terminal
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.rig.real_spec import RealRigSpec
from showharness.interpreters.setup.calibrate import (
    calibrate,
    clear_calibration,
    open_calibration_rig,
)
from showharness.interpreters.setup.calibration_rig import CalibrationRig
from showharness.interpreters.setup.identify import identify
from showharness.interpreters.setup.jog import offer_recovery_on_fault
from showharness.operator_input import Operator


@contextmanager
def open_supervised_rig(spec: RealRigSpec) -> Iterator[tuple[RealRig, Operator]]:
    """Connect to the arms without the cameras, and yield the rig and the person at the terminal."""
    with RealRig(spec, cameras=False) as rig, _operator_terminal(rig) as operator:
        yield rig, operator


def identify_arms(spec: RealRigSpec) -> None:
    """Ask the operator which physical arm is at each address. Only the grippers move."""
    with (
        open_calibration_rig(spec, any_identity=True, cameras=False) as rig,
        _operator_terminal(rig) as operator,
    ):
        identify(rig, operator)


def complete_calibration(spec: RealRigSpec, *, redo_cameras: bool, redo_everything: bool) -> None:
    """Measure what the calibration lacks. If it lacks nothing, no arm is connected.

    Args:
        redo_cameras: First discard the directions and the reference pictures.
        redo_everything: First discard all measurements.
    """
    redo = redo_cameras or redo_everything
    if not (redo or spec.missing_calibration()):
        return
    with (
        open_calibration_rig(spec, any_identity=redo_everything) as rig,
        _operator_terminal(rig) as operator,
    ):
        if redo:  # only now, so that a rig that cannot be opened keeps its calibration
            clear_calibration(spec, everything=redo_everything)
        calibrate(rig, operator)


@contextmanager
def _operator_terminal(rig: RealRig | CalibrationRig) -> Iterator[Operator]:
    """Open the terminal, in which a key stops the rig. After a fault, offer to recover."""
    with open_terminal(rig.stop) as terminal, offer_recovery_on_fault(rig, terminal):
        yield terminal
