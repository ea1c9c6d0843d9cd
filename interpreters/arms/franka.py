"""What the two Franka drivers share: the arm's geometry, its settings and libfranka's errors."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from showharness.errors import Fault, reason
from showharness.interpreters.arms import Frames, Vector
from showharness.interpreters.arms.chain import Chain, Link
from showharness.interpreters.arms.driver import RECOVER, UNKNOWN_STATE, ArmSettings, Length
from showharness.interpreters.plugins import Finding
from showharness.tables import Point

GEOMETRY = [  # the last row ends at the flange, turned as the Franka Hand is mounted
    (0, 0, 0.333, 0),
    (-90, 0, 0, 0),
    (90, 0, 0.316, 0),
    (90, 0.0825, 0, 0),
    (-90, -0.0825, 0.384, 0),
    (90, 0, 0, 0),
    (90, 0.088, 0.107, -45),
]
RANGES = {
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
MARGIN_DEGREES = 5
"""The robot lowers its speed limits toward the end of a range, and stops with a reflex at it."""
READY = (0, -20, 0, -130, 0, 110, 45)
GRIPPER_SPEED = 0.1
WIDTH_LIFE_S = 0.5
"""Reading the hand waits for its next report, so a width is used for this long."""
PORT, CONNECT_S = 1337, 2
MAX_ROUND_TRIP_MS = 1
WHEELS = "https://timschneider42.github.io/franky/whl/by-robot-server-version"
IMPACT_N = 25
"""How far past `max_force` the robot feels an impact at the default speed."""
UNHOMED_M = 0.01
"""A hand that was never homed reports a greatest width of 0, and opening it would shut it."""
UNHOMED = (
    "The Franka Hand has not been homed. With its fingers empty and clear, initialise it in Desk, "
    f"under the end effector's settings, {RECOVER}"
)
MODES = {
    "Reflex": f"The Franka stopped itself with a reflex. Clear the way, {RECOVER}",
    "UserStopped": f"The Franka's stop button is down. Release it, {RECOVER}",
    "Guiding": f"The Franka is being guided by hand. Let go of it, {RECOVER}",
}


class FrankaSettings(ArmSettings):
    model: Literal["fr3", "panda"] = "fr3"
    tool_offset: Point = (0, 0, 0.1034)
    base_radius: Length = 0.16
    payload_kg: float = Field(default=0, ge=0, le=3)
    payload_centre: Point = (0, 0, 0)
    realtime: bool = True
    collision_torque: float = Field(default=20, gt=0, le=100)
    collision_force: float = Field(default=40, gt=0, le=100)
    grip_force: float = Field(default=20, ge=5, le=70)

    def chain(self) -> Chain:
        rows = zip(GEOMETRY, RANGES[self.model], strict=True)
        margin = MARGIN_DEGREES
        return Chain([Link(*row, low + margin, high - margin) for row, (low, high) in rows], READY)

    def load(self) -> tuple[float, list[float], list[float]]:
        """libfranka's `setLoad` arguments. The inertia is that of a solid ball 10 cm across."""
        inertia = 0.4 * self.payload_kg * 0.05**2 * np.eye(3)
        return self.payload_kg, list(self.payload_centre), inertia.ravel().tolist()


@contextmanager
def faults(sdk: Any) -> Iterator[None]:
    """Both SDKs raise libfranka's exceptions, each with no common base."""
    try:
        yield
    except sdk.IncompatibleVersionException as error:
        found = re.search(r"server version:? (\d+)", str(error), re.IGNORECASE)
        raise Fault(
            "The SDK does not fit the Franka's firmware. Use the driver franky, from `pip install "
            f"--force-reinstall --no-deps franky-control --index-url {WHEELS}/"
            f"{found[1] if found else 'N'}/`."
        ) from error
    except sdk.RealtimeException as error:
        raise Fault(f"{reason(error)}. See docs/franka.md on the real-time kernel.") from error
    except (sdk.NetworkException, sdk.ProtocolException) as error:
        raise Fault(f"The link to the Franka is lost ({reason(error)}). {UNKNOWN_STATE}") from error
    except (sdk.ControlException, sdk.CommandException, sdk.InvalidOperationException) as error:
        raise Fault(f"The Franka stopped ({reason(error)}). Clear the way, {RECOVER}") from error
    except Fault:
        raise
    except Exception as error:  # its planner, its sockets, its model
        raise Fault(f"The Franka's SDK failed ({reason(error)}). {UNKNOWN_STATE}") from error


@contextmanager
def connecting(sdk: Any) -> Iterator[None]:
    """franky sets the collision thresholds as it connects, which a stopped robot refuses."""
    with faults(sdk):
        try:
            yield
        except sdk.CommandException as error:
            raise Fault(
                f"The Franka takes no commands ({reason(error)}). After a reflex, clear it in "
                "Desk, or press and release the stop button. The joints must be unlocked."
            ) from error


def require_idle(mode: str) -> None:
    if mode not in ("Idle", "Move"):
        raise Fault(MODES.get(mode, "The Franka is not ready. Unlock its joints in Desk."))


def require_homed(max_width: float) -> None:
    """Homing is never done unasked, as it takes the fingers through their whole stroke."""
    if max_width < UNHOMED_M:
        raise Fault(UNHOMED)


def hand_finding(max_width: float) -> Finding:
    homed = max_width >= UNHOMED_M
    return Finding("hand", homed, f"it opens to {1000 * max_width:.0f} mm" if homed else UNHOMED)


def last_frame(chain: Chain, effector: Frames, effector_in_flange: Frames) -> Frames:
    """From libfranka's `O_T_EE` and `F_T_EE`, so that Desk's end effector does not matter."""
    return chain.from_flange(effector @ np.linalg.inv(effector_in_flange))


def raised(chain: Chain, joints: Vector, metres: float) -> Vector:
    """The joints that put the hand a few millimetres higher, at the same rotation."""
    frames = chain.frames(joints)
    axes, levers = frames[:, :3, 2], frames[-1, :3, 3] - frames[:, :3, 3]
    jacobian = np.hstack([np.cross(axes, levers), axes]).T
    return joints + metres * np.linalg.pinv(jacobian, 0.01)[:, 2]


def round_trip_ms(address: str) -> float:
    """libfranka itself would wait for minutes on an address that does not answer."""
    started = time.perf_counter()
    try:
        socket.create_connection((address, PORT), CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        raise Fault(
            f"No Franka answers at {address}: {reason(error)}. Check the address and the cable to "
            "the control box, and activate FCI in Desk."
        ) from error
    return 1000 * (time.perf_counter() - started)


def prerequisites(settings: FrankaSettings, enforced: bool) -> Iterator[Finding]:
    flag = Path("/sys/kernel/realtime")
    if flag.exists() and flag.read_text().strip() == "1":
        yield Finding("kernel", True, "real-time")
    elif enforced:
        yield Finding("kernel", False, "Not real-time. Boot a PREEMPT_RT one: see docs/franka.md.")
    else:
        yield Finding("kernel", True, "not real-time, as the rig file allows; expect reflexes")
    if not settings.address:
        return
    try:
        ms = min(round_trip_ms(settings.address) for _ in range(3))
    except Fault as error:
        yield Finding("connection", False, str(error))
    else:
        quick = ms < MAX_ROUND_TRIP_MS
        mend = "" if quick else ", and control needs under 1. Cable it straight to the control box."
        yield Finding("latency", quick, f"{ms:.2f} ms there and back{mend}")
