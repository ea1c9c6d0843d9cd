"""`rig calibrate --identify`: a person says which arm is which, and the calibration keeps that."""

from showharness.asking import Operator, confirm
from showharness.errors import ShowHarnessError
from showharness.interpreters.rig.identity import exchange_addresses
from showharness.interpreters.setup.calibrate import Bench
from showharness.interpreters.setup.jog import jogs_of


def identify(bench: Bench, operator: Operator) -> None:
    """Only the fingers move, as no limit can be trusted yet. Nothing is saved after a doubt."""
    spec = bench.spec
    for name, jog in jogs_of(bench, operator).items():
        address = spec.arms[name].address
        jog.ask(f"The gripper at {address} will close and open. Is every gripper empty and clear?")
        jog.grip(closed=True)
        jog.grip(closed=False)
        if spec.paired:
            question = "Which arm moved: the one calibrated as left, as right, or neither? [l/r/n]"
            seen = {"l": "left", "r": "right"}.get(operator.choose(question, "lrn"))
        else:
            seen = name if confirm(operator, "Was that the arm that was calibrated?") else None
        if seen is None:
            raise ShowHarnessError(
                f"Another arm is at {address}. Correct that address in {spec.path}."
            )
        if seen != name:
            raise ShowHarnessError(
                f"The arms have traded places: {address} should be the {name} arm, but it is the "
                f"{seen} arm. {exchange_addresses(spec)} Then run this again."
            )
    for name, arm in bench.arms.items():
        spec.remember(name, identity=arm.driver.identity())
