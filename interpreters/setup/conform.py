"""`rig conform`: runs the conformance suite on each arm of a real rig."""

from showharness.errors import ShowHarnessError
from showharness.interpreters.conformance import CHECKS, Conformance
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.poses import go_home
from showharness.operator_input import DECLINED_MESSAGE, Operator, confirm
from showharness.progress import print_status


def run_conformance_suite(rig: RealRig, operator: Operator) -> None:
    """Go home and run every check, if the operator agrees. The arms move."""
    go_home(rig, operator)
    if not confirm(operator, "Each arm will make about 170 moves. Is the table clear?"):
        raise ShowHarnessError(DECLINED_MESSAGE)
    for index, name in enumerate(rig.arms):
        for check in CHECKS:
            print_status(f"{name}: {check.__name__.replace('_', ' ')}")
            check(Conformance(rig, index))
