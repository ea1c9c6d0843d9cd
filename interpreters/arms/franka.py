"""What the two Franka drivers share: the arm's geometry, its settings and libfranka's errors.

*Desk* is the robot's web interface. A *reflex* is a protective stop that the robot makes by itself.
To *home* the hand means to let it measure its full opening.
"""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from showharness.config import Point
from showharness.errors import Fault, one_line
from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.arms.chain import Chain, Link
from showharness.interpreters.arms.driver import THEN_RECOVER, UNKNOWN_STATE, ArmSettings, Length
from showharness.interpreters.driver_lookup import CheckResult

DH_TABLE = [
    (0, 0, 0.333, 0),
    (-90, 0, 0, 0),
    (90, 0, 0.316, 0),
    (90, 0.0825, 0, 0),
    (-90, -0.0825, 0.384, 0),
    (90, 0, 0, 0),
    (90, 0.088, 0.107, -45),
]
"""Modified Denavit-Hartenberg rows of (alpha in degrees, a in m, d in m, offset in degrees).

The last row ends at the flange, rotated as the Franka Hand is mounted.
"""
JOINT_RANGES_DEGREES = {
    "fr3": [(-157, 157), (-102, 102), (-166, 166), (-174, -9), (-160, 160), (32, 258), (-172, 172)],
    "panda": [
        (-166, 166),
        (-101, 101),
        (-166, 166),
        (-176, -4),
        (-166, 166),
        (-1, 215),
        (-166, 166),
    ],
}
"""The lowest and highest angle of each joint, for each model."""
RANGE_MARGIN_DEGREES = 5
"""How far the joints stay from the ends of their ranges.

Near an end, the robot lowers its speed limits. At the end, it stops with a *reflex*, which is
Franka's word for a protective stop.
"""
READY_DEGREES = (0, -20, 0, -130, 0, 110, 45)
"""Joint angles that hold the hand well above the table, pointing down."""
GRIPPER_SPEED_M_PER_S = 0.1
WIDTH_CACHE_S = 0.5
"""How long a gripper width is reused, because reading one blocks until the hand's next report."""
FCI_PORT = 1337
"""The TCP port of the Franka Control Interface (FCI)."""
CONNECT_TIMEOUT_S = 2
MAX_ROUND_TRIP_MS = 1
"""The control loop runs at 1 kHz, so the network must answer faster than this."""
FRANKY_WHEELS_URL = "https://timschneider42.github.io/franky/whl/by-robot-server-version"
"""The index of franky-control's builds, with one for each version of the robot's firmware."""
IMPACT_OVERSHOOT_N = 25
"""How far the peak force of an impact exceeds `max_force`, at the default speed."""
MIN_HOMED_WIDTH_M = 0.01
"""A hand whose maximum width is less than this has not been homed.

Such a hand reports a maximum width of 0, so a command to open it would close it.
"""
NOT_HOMED_MESSAGE = (
    "The Franka Hand has not been homed. Make sure that its fingers are empty and free to move. "
    f"Initialise the hand in Desk, under the end effector's settings, {THEN_RECOVER}"
)
MODE_MESSAGES = {
    "Reflex": f"The Franka stopped itself with a reflex. Clear the way, {THEN_RECOVER}",
    "UserStopped": f"The Franka's stop button is down. Release the button, {THEN_RECOVER}",
    "Guiding": f"The Franka is being guided by hand. Let go of the arm, {THEN_RECOVER}",
}
"""The message for each of libfranka's robot modes in which the arm cannot move."""
REALTIME_HINT = (
    "Boot a PREEMPT_RT kernel (on Ubuntu, `sudo pro enable realtime-kernel`), and give your user "
    "`rtprio 99` and `memlock unlimited` in /etc/security/limits.conf."
)


class FrankaSettings(ArmSettings):
    """A Franka's section in the rig file."""

    model: Literal["fr3", "panda"] = "fr3"
    tool_offset: Point = (0, 0, 0.1034)
    base_radius: Length = 0.16
    payload_kg: float = Field(default=0, ge=0, le=3)
    """The mass on the flange that is not declared in Desk, such as a wrist camera."""
    payload_centre: Point = (0, 0, 0)
    """The payload's centre of mass, in metres, in the flange's frame."""
    realtime: bool = True
    """Whether to refuse to run without a real-time kernel."""
    collision_torque: float = Field(default=20, gt=0, le=100)
    """The external torque at a joint, in Nm, above which the robot stops with a reflex."""
    collision_force: float = Field(default=40, gt=0, le=100)
    """The external force at the hand, in newtons, above which the robot stops with a reflex."""
    grip_force: float = Field(default=20, ge=5, le=70)
    """The force of a grasp, in newtons."""

    def chain(self) -> Chain:
        """Return the model's kinematics, with a margin at both ends of each joint's range."""
        links = [
            Link(*row, low + RANGE_MARGIN_DEGREES, high - RANGE_MARGIN_DEGREES)
            for row, (low, high) in zip(DH_TABLE, JOINT_RANGES_DEGREES[self.model], strict=True)
        ]
        return Chain(links, READY_DEGREES)

    def payload_arguments(self) -> tuple[float, list[float], list[float]]:
        """Return the payload's mass, centre and inertia, as libfranka's `setLoad` takes them.

        The inertia is that of a solid ball with a diameter of 10 cm.
        """
        inertia = 0.4 * self.payload_kg * 0.05**2 * np.eye(3)  # 2/5 * mass * radius²
        return self.payload_kg, list(self.payload_centre), inertia.ravel().tolist()


@contextmanager
def sdk_faults(sdk: Any) -> Iterator[None]:
    """Convert every exception of a Franka SDK into a `Fault` that says what to do.

    Both SDKs have their own classes for libfranka's exceptions, with no common base class, so the
    classes are looked up in the module `sdk`.
    """
    try:
        yield
    except sdk.IncompatibleVersionException as error:
        match = re.search(r"server version:? (\d+)", str(error), re.IGNORECASE)
        server_version = match[1] if match else "N"
        raise Fault(
            "The SDK does not fit the Franka's firmware. Use the driver franky, from `pip install "
            f"--force-reinstall --no-deps franky-control --index-url {FRANKY_WHEELS_URL}/"
            f"{server_version}/`."
        ) from error
    except sdk.RealtimeException as error:
        raise Fault(f"{one_line(error)}. {REALTIME_HINT}") from error
    except (sdk.NetworkException, sdk.ProtocolException) as error:
        raise Fault(
            f"The link to the Franka is lost ({one_line(error)}). {UNKNOWN_STATE}"
        ) from error
    except (sdk.ControlException, sdk.CommandException, sdk.InvalidOperationException) as error:
        raise Fault(
            f"The Franka stopped ({one_line(error)}). Clear the way, {THEN_RECOVER}"
        ) from error
    except Fault:
        raise
    except Exception as error:  # from the SDK's planner, sockets or robot model
        raise Fault(f"The Franka's SDK failed ({one_line(error)}). {UNKNOWN_STATE}") from error


@contextmanager
def connection_faults(sdk: Any) -> Iterator[None]:
    """Convert the SDK's exceptions while connecting, as `sdk_faults` does afterwards.

    franky sets the collision thresholds as it connects, and a stopped robot refuses that command.
    """
    with sdk_faults(sdk):
        try:
            yield
        except sdk.CommandException as error:
            raise Fault(
                f"The Franka takes no commands ({one_line(error)}). After a reflex, clear it in "
                "Desk, or press and release the stop button. The joints must be unlocked."
            ) from error


def require_ready_mode(mode: str) -> None:
    """Raise `Fault` unless the arm can move in the robot mode of this name."""
    if mode not in ("Idle", "Move"):
        raise Fault(MODE_MESSAGES.get(mode, "The Franka is not ready. Unlock its joints in Desk."))


def require_homed(max_width: float) -> None:
    """Raise `Fault` if the hand's maximum width, in metres, shows that it has not been homed.

    The driver never homes the hand, because homing moves the fingers through their whole stroke.
    """
    if max_width < MIN_HOMED_WIDTH_M:
        raise Fault(NOT_HOMED_MESSAGE)


def check_hand(max_width: float) -> CheckResult:
    """Test whether the hand has been homed, for `rig check`. `max_width` is in metres."""
    homed = max_width >= MIN_HOMED_WIDTH_M
    detail = f"it opens to {1000 * max_width:.0f} mm" if homed else NOT_HOMED_MESSAGE
    return CheckResult("hand", homed, detail)


def reported_last_frame(chain: Chain, effector: Frames, effector_in_flange: Frames) -> Frames:
    """Return the reported pose of the chain's last frame, whatever end effector is set in Desk.

    Args:
        chain: The arm's kinematics.
        effector: libfranka's `O_T_EE`, the end effector's pose in the base's frame.
        effector_in_flange: libfranka's `F_T_EE`, the end effector's pose in the flange's frame.
    """
    return chain.from_flange(effector @ np.linalg.inv(effector_in_flange))


def raise_hand(chain: Chain, joints: Vector, metres: float) -> Vector:
    """Return the joint angles that put the hand `metres` higher, with the same orientation.

    This is a linear approximation, which is good for a few millimetres.
    """
    frames = chain.frames(joints)
    axes, levers = frames[:, :3, 2], frames[-1, :3, 3] - frames[:, :3, 3]
    jacobian = np.hstack([np.cross(axes, levers), axes]).T
    # Ignore singular values under 1% of the largest. Column 2 is for motion along z.
    return joints + metres * np.linalg.pinv(jacobian, 0.01)[:, 2]


def round_trip_ms(address: str) -> float:
    """Return how long it takes to open a connection to the robot, or raise `Fault` if that fails.

    The drivers call this before they connect, because libfranka would wait for minutes on an
    address that does not answer.
    """
    started = time.perf_counter()
    try:
        socket.create_connection((address, FCI_PORT), CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise Fault(
            f"No Franka answers at {address}: {one_line(error)}. Check the address and the cable "
            "to the control box, and activate FCI in Desk."
        ) from error
    return 1000 * (time.perf_counter() - started)


def check_computer(settings: FrankaSettings, needs_realtime: bool) -> Iterator[CheckResult]:
    """Test the kernel and the network, for `rig check`."""
    realtime_flag = Path("/sys/kernel/realtime")
    if realtime_flag.exists() and realtime_flag.read_text().strip() == "1":
        yield CheckResult("kernel", True, "real-time")
    elif needs_realtime:
        yield CheckResult("kernel", False, f"The kernel is not real-time. {REALTIME_HINT}")
    else:
        yield CheckResult("kernel", True, "not real-time, as the rig file allows; expect reflexes")
    if not settings.address:
        return
    try:
        fastest_ms = min(round_trip_ms(settings.address) for _ in range(3))
    except Fault as error:
        yield CheckResult("connection", False, str(error))
    else:
        is_fast = fastest_ms < MAX_ROUND_TRIP_MS
        detail = f"a round trip takes {fastest_ms:.2f} ms"
        if not is_fast:
            detail += (
                f", and control needs under {MAX_ROUND_TRIP_MS} ms. "
                "Connect the computer directly to the control box."
            )
        yield CheckResult("latency", is_fast, detail)
