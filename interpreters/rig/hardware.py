"""Connects to a real rig's arms and cameras, which one process at a time may own."""

import hashlib
import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.ghost import Ghost
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.stream import Stream
from showharness.interpreters.few_joints import FewJointsInterpreter
from showharness.interpreters.interpreter import Interpreter
from showharness.interpreters.limits import Envelope, Limits, Workspace
from showharness.interpreters.plugins import Finding, find_driver
from showharness.interpreters.rig.identity import require_identity
from showharness.interpreters.rig.real_spec import RealSpec


@contextmanager
def connect(
    spec: RealSpec, name: str, dry_run: bool = False, any_identity: bool = False
) -> Iterator[RealArm]:
    """Nothing moves. The lock goes by address, so it holds across copies of a rig file."""
    settings = spec.all_arms[name]
    key = hashlib.sha256(settings.address.encode()).hexdigest()[:16]
    lock = FileLock(Path(tempfile.gettempdir(), f"showharness-{key}.lock"), mode=0o666)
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
        arm = RealArm(driver, settings, spec.limits, spec.measured(name).table_z or 0)
        if dry_run:
            arm = RealArm(Ghost(settings, driver), settings, spec.limits, arm.table_z)
        yield stack.enter_context(closing(arm))


def connect_idle(spec: RealSpec, stack: ExitStack) -> dict[str, RealArm]:
    """The arm that `--arm` leaves out. It is locked too, so that nothing moves it during a step."""
    try:
        return {name: stack.enter_context(connect(spec, name)) for name in spec.idle}
    except ShowHarnessError as error:
        raise ShowHarnessError(
            f"--arm must read where the {next(iter(spec.idle))} arm is, to keep away from it, so "
            f"that arm must be connected too. {error}"
        ) from error


def check_idle(spec: RealSpec) -> list[Finding]:
    """What `rig check --arm` says of the other arm, once the rig file has the addresses."""
    if spec.unfilled(cameras=False):
        return []
    try:
        with ExitStack() as stack:
            idle = connect_idle(spec, stack)
    except ShowHarnessError as error:
        return [Finding("other arm", False, str(error))]
    return [Finding("other arm", True, f"{name} is read, and not commanded") for name in idle]


def open_cameras(spec: RealSpec, stack: ExitStack) -> dict[str, Stream]:
    """They start side by side, and report trouble when they are first read."""
    return {name: stack.enter_context(closing(Stream(name, c))) for name, c in spec.cameras.items()}


def envelope(arm: RealArm, workspace: Workspace, limits: Limits) -> Envelope:
    x, y, z = workspace.low
    above_table = replace(workspace, low=(x, y, max(z, limits.table_clearance)))
    tilt = math.radians(limits.max_tilt_degrees)
    return Envelope(above_table, arm.hand.tips, limits.min_radius, tilt, arm.hand.corners)


def interpreter_for(arm: RealArm, limits: Envelope, heading: float) -> Interpreter:
    restricted = arm.few_joints or arm.driver.impossible_units
    return (FewJointsInterpreter if restricted else Interpreter)(arm, limits, heading)
