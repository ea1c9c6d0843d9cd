"""Makes sure that the arm at an address is the one that was calibrated there."""

from showharness.errors import ShowHarnessError
from showharness.interpreters.rig.real_spec import RealRigSpec

RUN_IDENTIFY = "run `showharness rig calibrate --identify`"


def swapped_addresses_advice(spec: RealRigSpec) -> str:
    """Return the advice for two arms whose addresses are swapped."""
    return f"Exchange the two addresses in {spec.path}, or give each adapter its old name again."


def require_identity(spec: RealRigSpec, name: str, identity: str | None) -> None:
    """Raise an error unless the connected arm is the one that was calibrated as `name`.

    `identity` is what the driver reports. With two arms, the address alone is never trusted,
    because two adapters can swap their addresses.
    """
    calibration = spec.read_calibration(name)
    address = spec.all_arms[name].address
    if identity == calibration.identity:
        return
    other_arms = {
        spec.read_calibration(other).identity: other for other in spec.all_arms if other != name
    }
    if identity is not None and identity in other_arms:
        raise ShowHarnessError(
            f"The arms have traded places: {address} should be the {name} arm, but it has the "
            f"identity of the {other_arms[identity]} arm ({identity}). "
            f"{swapped_addresses_advice(spec)} "
            f"If you moved the adapters between the arms on purpose, {RUN_IDENTIFY}."
        )
    if calibration.identity is not None:
        raise ShowHarnessError(
            f"The arm at {address} may not be the one that was calibrated as {name}: its identity "
            f"is {identity or 'unknown'}, and was {calibration.identity}. "
            "Connect it as it was at calibration. If you replaced its adapter or "
            f"changed its USB port on purpose, {RUN_IDENTIFY}. "
            "If it is a different arm, run `showharness rig calibrate --again`."
        )
    if spec.has_two_arms and calibration.park is not None:
        raise ShowHarnessError(
            f"The calibration does not say which arm is the {name} one, and two addresses can "
            f"be swapped. To confirm which arm is which, {RUN_IDENTIFY}. "
            "Nothing is measured again."
        )
