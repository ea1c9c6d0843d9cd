"""Makes sure that the arm at an address is the one that was calibrated there."""

from showharness.errors import ShowHarnessError
from showharness.interpreters.rig.real_spec import RealSpec

IDENTIFY = "run `showharness rig calibrate --identify`"


def exchange_addresses(spec: RealSpec) -> str:
    return f"Exchange the two addresses in {spec.path}, or give each adapter its old name again."


def require_identity(spec: RealSpec, name: str, found: str | None) -> None:
    """`found` is what the driver reports now. A pair is never trusted on an address alone."""
    known, address = spec.measured(name), spec.all_arms[name].address
    if found == known.identity:
        return
    others = {spec.measured(n).identity: n for n in spec.all_arms if n != name}
    if found is not None and found in others:
        raise ShowHarnessError(
            f"The arms have traded places: {address} should be the {name} arm, but it has the "
            f"identity of the {others[found]} arm ({found}). {exchange_addresses(spec)} "
            f"If you moved the adapters between the arms on purpose, {IDENTIFY}."
        )
    if known.identity is not None:
        raise ShowHarnessError(
            f"The arm at {address} may not be the one that was calibrated as {name}: its identity "
            f"is {found or 'unknown'}, and was {known.identity}. Connect it as it was then. If you "
            f"replaced its adapter or changed its USB port on purpose, {IDENTIFY}. "
            "Another arm needs `showharness rig calibrate --again`."
        )
    if spec.paired and known.park is not None:
        raise ShowHarnessError(
            f"The calibration does not say which arm is the {name} one, and two addresses can "
            f"trade places. To confirm which arm is which, {IDENTIFY}. Nothing is measured again."
        )
