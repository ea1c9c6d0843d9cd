"""Connects to a real rig's arms and cameras, which one process at a time may own."""

import hashlib
import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Motion, Refusal, Vector
from showharness.interpreters.arms.ghost import Ghost
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.stream import Stream
from showharness.interpreters.limits import Envelope, Limits, Workspace
from showharness.interpreters.plugins import find_driver
from showharness.interpreters.rig.calibration import ArmCalibration
from showharness.interpreters.rig.real_spec import RealSpec


@contextmanager
def connect(spec: RealSpec, name: str, dry_run: bool = False) -> Iterator[RealArm]:
    """Nothing moves. The lock goes by address, so it holds across copies of a rig file."""
    settings = spec.arms[name]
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
        driver = Ghost(settings, driver) if dry_run else driver
        arm = RealArm(driver, settings, spec.limits, spec.measured(name).table_z or 0)
        yield stack.enter_context(closing(arm))


def open_cameras(spec: RealSpec, stack: ExitStack) -> dict[str, Stream]:
    """They start side by side, and report trouble when they are first read."""
    return {name: stack.enter_context(closing(Stream(name, c))) for name, c in spec.cameras.items()}


def envelope(arm: RealArm, workspace: Workspace, limits: Limits) -> Envelope:
    x, y, z = workspace.low
    above_table = replace(workspace, low=(x, y, max(z, limits.table_clearance)))
    tilt = math.radians(limits.max_tilt_degrees)
    return Envelope(above_table, arm.tips, limits.min_radius, tilt)


def check_apart(
    measured: Mapping[str, ArmCalibration],
    arms: Mapping[str, RealArm],
    motions: Mapping[str, Motion],
) -> Refusal | None:
    """An arm with no motion stays where it is, and one that is not in use is at its park."""

    def sweep(name: str) -> Vector:
        """An arm's points at each stage of its motion, in the frame that the two share."""
        if (motion := motions.get(name)) and motion.points is not None:
            points = motion.points
        elif name in arms:
            points = arms[name].skeleton(arms[name].driver.joints()[None])
        else:
            points = np.array([measured[name].parked_points])
        placement = measured[name].placement()
        return points @ placement[:3, :3].T + placement[:3, 3]

    if len(measured) < 2:
        return None
    return next(iter(arms.values())).limits.check_apart(*map(sweep, measured))
