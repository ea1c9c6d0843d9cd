"""`rig calibrate --identify`: the operator says which arm is which, and that is saved."""

from showharness.errors import ShowHarnessError
from showharness.interpreters.rig.identity import swapped_addresses_advice
from showharness.interpreters.setup.calibration_rig import CalibrationRig
from showharness.interpreters.setup.jog import prepare_joggers
from showharness.operator_input import Operator, confirm


def identify(rig: CalibrationRig, operator: Operator) -> None:
    """Move each gripper, ask the operator which arm moved, and save the arms' identities.

    Only the fingers move, because the limits cannot be trusted until the arms are identified.
    Nothing is saved unless every answer is the expected one.
    """
    spec = rig.spec
    for name, jogger in prepare_joggers(rig, operator).items():
        address = spec.arms[name].address
        jogger.require_confirmation(
            f"The gripper at {address} will close and open. Is every gripper empty and clear?"
        )
        jogger.grip(closed=True)
        jogger.grip(closed=False)
        if spec.has_two_arms:
            question = "Which arm moved: the one calibrated as left, as right, or neither? [l/r/n]"
            moved_arm = {"l": "left", "r": "right"}.get(operator.choose(question, "lrn"))
        else:
            moved_arm = name if confirm(operator, "Was that the arm that was calibrated?") else None
        if moved_arm is None:
            raise ShowHarnessError(
                f"Another arm is at {address}. Correct that address in {spec.path}."
            )
        if moved_arm != name:
            raise ShowHarnessError(
                f"The arms have traded places: {address} should be the {name} arm, but it is the "
                f"{moved_arm} arm. {swapped_addresses_advice(spec)} Then run this again."
            )
    for name, arm in rig.arms.items():
        spec.update_calibration(name, identity=arm.driver.identity())
