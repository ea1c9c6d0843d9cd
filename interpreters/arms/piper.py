"""An AgileX Piper. It has no brakes: its stop, its reset and its disable all let it come down."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from showharness.errors import Fault
from showharness.interpreters.arms import Force, Frames, Vector
from showharness.interpreters.arms.can_adapter import adapter_identity, bus_trouble
from showharness.interpreters.arms.clock import PolledClock
from showharness.interpreters.arms.driver import RECOVER, ArmSettings, Driver, Length
from showharness.interpreters.arms.gripper import OPEN_SHARE
from showharness.interpreters.arms.piper_force import ForceEstimator
from showharness.interpreters.arms.piper_link import FRESH_S, OWN_ADAPTER, SDK, PiperLink
from showharness.interpreters.arms.piper_models import (
    MODELS,
    NEW_GEOMETRY,
    ModelName,
    piper_chain,
)
from showharness.interpreters.plugins import Finding, sdk_finding
from showharness.tables import Point, Word
from showharness.types import EMPTY_GRASP_M

MAX_TICK_S = 0.02
"""A move's clock advances by at most this a call, so that a pause never becomes a lunge."""
MOST_ACCELERATION = 0.8
"""In m/s². With more, the arm's own inertia would pass for contact."""
SAG_RAD = 0.01
"""An arm this close to its last command starts the next move from that command."""
LAG_RAD = 0.03
"""The next waypoint is sent only when the arm is this near the last one."""
STALLED_S = 1
"""How long a move waits for an arm that lags."""
OVERRUN_RAD = 0.05
"""A folded arm reads up to this far past its ranges."""
GRIP_STILL_M, GRIP_STILL_S = 0.0002, 0.3
NO_FORCE_YET = (
    "not known, so max_force cannot act. It is estimated once the arm is unfolded, with its motors "
    "on and its gripper empty, and their currents fit its weight"
)


class PiperSettings(ArmSettings):
    model: ModelName = "piper"
    interface: Word = "socketcan"
    tool_offset: Point = (0, 0, 0.126)
    opening: float = Field(default=0.07, gt=0, le=0.1)
    finger_length: Length = 0.054
    hand_size: tuple[Length, Length] = (0.075, 0.15)
    base_radius: Length = 0.075
    grip_torque: float = Field(default=1, gt=0, le=5)
    collision_level: int | None = Field(default=None, ge=0, le=8, strict=True)


class _Glide:
    def __init__(self, start: Vector, end: Vector, seconds: float) -> None:
        self._start, self._end, self._seconds, self._phase = start, end, seconds, 0.0
        self._elapsed, self._waited = PolledClock(MAX_TICK_S), PolledClock()

    def advance(self) -> Vector:
        """The next waypoint. This ease peaks at 1.5 times its mean speed."""
        self._waited.restart()
        self._phase = phase = min(1, self._elapsed.poll() / self._seconds)
        return self._start + (self._end - self._start) * phase**2 * (3 - 2 * phase)

    def is_over(self) -> bool:
        """Whether the last waypoint was given, or the arm has lagged for too long."""
        return self._phase == 1 or self._waited.poll() > STALLED_S


class Piper(Driver):
    """Streams waypoints, so that the arm stops within a millimetre or two if this program dies."""

    Settings = PiperSettings
    rest = np.zeros(6)

    def __init__(self, settings: PiperSettings) -> None:
        self._settings, self._link = settings, PiperLink(settings.address, settings.interface)
        self.chain = piper_chain(self._link.firmware, settings.model)
        shoulder = MODELS[settings.model].shoulder_torque
        self._estimator = ForceEstimator(self.chain, settings.tool_offset, shoulder)
        self._sent: Vector | None = None
        """The last command, once the motors are ours."""
        self._glide: _Glide | None = None
        self._grip: float | None = None
        self._last_width: float | None = None
        """The width at the fingers' last movement. It is None once they have stopped."""
        self._fingers_still = PolledClock()
        self._learn_force()

    def joints(self) -> Vector:
        return self._link.joints()

    def width(self) -> float:
        return self._link.width()

    def force(self) -> Force | None:
        if (currents := self._link.currents()) is None:
            return None
        return self._estimator.estimate(self.joints(), currents, moving=bool(self._glide))

    def feedback_is_late(self) -> bool:
        return self._link.is_late()

    def flange(self) -> Frames | None:
        flange = self._link.flange()
        return None if flange is None else self.chain.from_flange(flange)

    def identity(self) -> str | None:
        return adapter_identity(self._settings.address)

    def check(self) -> None:
        self._link.check()
        if self._link.gripper_failed():
            raise Fault(f"The Piper's gripper has tripped, and may let go. Let it cool, {RECOVER}")
        if self._sent is not None and not self._link.enabled():
            raise Fault(f"A motor of the Piper has switched off. Support the arm, {RECOVER}")

    def move(self, joints: Vector, seconds: float) -> None:
        self._learn_force()
        start, sent = self.joints(), self._wake()
        start = sent if np.abs(sent - start).max() < SAG_RAD else self._in_range(start)
        self._send(start)
        before, after = self.chain.frames(np.array([start, joints]))[..., :3, 3]
        metres = np.linalg.norm(after - before, axis=-1).max()
        seconds = max(1.5 * seconds, math.sqrt(6 * metres / MOST_ACCELERATION))
        self._glide = _Glide(start, joints, seconds)

    def grip(self, closed: bool) -> None:
        self._wake()
        self._last_width, first = self.width(), self._grip is None
        self._fingers_still.restart()
        self._grip = 0 if closed else self._settings.opening
        self._link.command_gripper(self._grip, self._settings.grip_torque, clear=first)

    def moving(self) -> bool:
        self.check()
        if self.feedback_is_late():
            return True  # old feedback cannot show that anything has stopped
        if glide := self._glide:
            if self._follows():
                self._send(glide.advance())
            if glide.is_over():
                self._glide = None
        if self._last_width is not None and self._grip is not None:
            self._link.command_gripper(self._grip, self._settings.grip_torque)  # frames get lost
            if abs((width := self.width()) - self._last_width) > GRIP_STILL_M:
                self._last_width = width
                self._fingers_still.restart()
            elif self._fingers_still.poll() > GRIP_STILL_S:
                self._last_width = None
        return self._glide is not None or self._last_width is not None

    def hold(self) -> None:
        """With no feedback this raises, and the arm stays at its last waypoint."""
        self._glide = None
        if self._sent is not None and self._link.obeys():
            self._send(self._link.next_joints())

    def recover(self) -> None:
        """A target that the firmware accepts clears a refusal. Anything more would drop the arm."""
        self._glide = self._sent = None
        if self._link.obeys() and self._link.enabled() and self._link.refused():
            self._send(self._link.next_joints())
        if self._link.gripper_failed():
            width = self.width() if self._grip is None else self._grip
            self._link.command_gripper(width, self._settings.grip_torque, clear=True)
        self._link.await_clearing()

    def power_off(self) -> None:
        self._sent = None
        self._link.disable()

    def close(self) -> None:
        self._link.close()

    @classmethod
    def prerequisites(cls, settings: ArmSettings) -> Iterator[Finding]:
        assert isinstance(settings, PiperSettings)
        yield sdk_finding(*SDK)
        if settings.address and settings.interface == "socketcan":
            trouble = bus_trouble(settings.address)
            yield Finding("bus", not trouble, trouble or f"{settings.address} is up")

    def findings(self) -> Iterator[Finding]:
        version, age = self._link.firmware, self._link.latency()
        geometry = "current" if version >= NEW_GEOMETRY else "old"
        yield Finding(
            "firmware", True, "S-V{}.{}-{}, with the {} geometry".format(*version, geometry)
        )
        quick = age <= FRESH_S
        mend = "" if quick else f". {OWN_ADAPTER}."
        yield Finding("latency", quick, f"the feedback is {1000 * age:.0f} ms old{mend}")
        yield Finding("collision level", True, self._protection())
        if self.force() is None:
            yield Finding("force", True, NO_FORCE_YET)

    def _protection(self) -> str:
        levels, wanted = self._link.collision_levels(), self._settings.collision_level
        found = f"{levels} by joint, where 0 is no protection" if levels else "not reported"
        change = "collision_level sets it" if wanted is None else f"the first move sets {wanted}"
        return f"{found}; {change}"

    def _learn_force(self) -> None:
        """Not while it may hold a load, whose weight would pass for the arm's."""
        empty = not EMPTY_GRASP_M < self.width() < OPEN_SHARE * self._settings.opening
        if empty and (currents := self._link.currents()) is not None:
            self._estimator.learn(self.joints(), currents)

    def _wake(self) -> Vector:
        """Switch the motors on, if they are not ours yet, and return the last command."""
        if self._sent is None:
            if self._settings.collision_level is not None:
                self._link.set_collision_level(self._settings.collision_level)
            self._link.enable(joints := self._in_range(self._link.next_joints()))
            self._sent = joints
        return self._sent

    def _follows(self) -> bool:
        """Waypoints that ran ahead, past lost commands or an obstacle, would end in a lunge."""
        lag = np.abs(self._in_range(self.joints()) - self._wake()).max()
        return bool(lag < LAG_RAD)

    def _in_range(self, joints: Vector) -> Vector:
        """The firmware refuses a target past its ranges, and would rush to one that is far off."""
        inside = np.clip(joints, self.chain.low, self.chain.high)
        if (over := np.abs(joints - inside)).max() > OVERRUN_RAD:
            raise Fault(
                f"The Piper's joint {over.argmax() + 1} is {np.degrees(over.max()):.0f}° past its "
                "range. Turn it back by hand, with the motors off."
            )
        return inside

    def _send(self, joints: Vector) -> None:
        self._sent = self._in_range(joints)
        self._link.command(self._sent)
