"""Connects to a real rig's arms and cameras. Only one process at a time may use an arm."""

import hashlib
import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.dry_run import DryRunDriver
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.driver_lookup import CheckResult, find_driver
from showharness.interpreters.few_joints import FewJointsInterpreter
from showharness.interpreters.interpreter import Interpreter
from showharness.interpreters.limits import SafetyEnvelope, SafetyLimits, Workspace
from showharness.interpreters.rig.identity import require_identity
from showharness.interpreters.rig.real_spec import RealRigSpec


@contextmanager
def connect(
    spec: RealRigSpec, name: str, dry_run: bool = False, any_identity: bool = False
) -> Iterator[RealArm]:
    """Lock the named arm and connect to it. Nothing moves.

    The lock belongs to the arm's address, so it also works between copies of a rig file.

    Args:
        dry_run: If true, the arm is read but never commanded. It moves only in memory.
        any_identity: If true, do not check that this is the arm that was calibrated.
    """
    settings = spec.all_arms[name]
    address_hash = hashlib.sha256(settings.address.encode()).hexdigest()[:16]
    lock = FileLock(Path(tempfile.gettempdir(), f"showharness-{address_hash}.lock"), mode=0o666)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout as error:
            raise ShowHarnessError(
                f"Another showharness is using the arm at {settings.address}. Close it first."
            ) from error
        driver = stack.enter_context(closing(find_driver("arms", settings.driver)(settings)))
        if not any_identity:
            require_identity(spec, name, driver.identity())
        arm = RealArm(driver, settings, spec.limits, spec.read_calibration(name).table_z or 0)
        if dry_run:
            arm = RealArm(DryRunDriver(settings, driver), settings, spec.limits, arm.table_z)
        yield stack.enter_context(closing(arm))


def connect_idle_arms(spec: RealRigSpec, stack: ExitStack) -> dict[str, RealArm]:
    """Connect to the arm that `--arm` leaves out, so that the moving arm can avoid it.

    The idle arm is locked too, so that no other process moves it during a step.
    """
    try:
        return {name: stack.enter_context(connect(spec, name)) for name in spec.idle_arms}
    except ShowHarnessError as error:
        raise ShowHarnessError(
            f"--arm must read where the {next(iter(spec.idle_arms))} arm is, to keep away from it, "
            f"so that arm must be connected too. {error}"
        ) from error


def check_idle_arms(spec: RealRigSpec) -> list[CheckResult]:
    """Test the connection to the arm that `rig check --arm` leaves out.

    The list is empty until the rig file has the address of each arm.
    """
    if spec.empty_settings(cameras=False):
        return []
    try:
        with ExitStack() as stack:
            idle = connect_idle_arms(spec, stack)
    except ShowHarnessError as error:
        return [CheckResult("other arm", False, str(error))]
    return [CheckResult("other arm", True, f"{name} is read, and not commanded") for name in idle]


def open_cameras(spec: RealRigSpec, stack: ExitStack) -> dict[str, CameraStream]:
    """Start all cameras in parallel. A camera reports any failure when it is first read."""
    return {
        name: stack.enter_context(closing(CameraStream(name, settings)))
        for name, settings in spec.cameras.items()
    }


def make_envelope(arm: RealArm, workspace: Workspace, limits: SafetyLimits) -> SafetyEnvelope:
    """Return an arm's safety envelope: its calibrated workspace with the rig file's limits."""
    x, y, z = workspace.low
    above_table = replace(workspace, low=(x, y, max(z, limits.table_clearance)))
    max_tilt = math.radians(limits.max_tilt_degrees)
    return SafetyEnvelope(above_table, arm.hand.tips, limits.min_radius, max_tilt, arm.hand.corners)


def make_interpreter(arm: RealArm, limits: SafetyEnvelope, heading: float) -> Interpreter:
    """Return the kind of interpreter that suits the arm's joints.

    `heading` is the direction of "forward", in radians about z from the base's x axis.
    """
    if arm.has_few_joints or arm.driver.impossible_units:
        return FewJointsInterpreter(arm, limits, heading)
    return Interpreter(arm, limits, heading)
