"""A calibrated rig of real arms and cameras."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Force, Motion, Refusal
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.drift import Drift
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.rig.apart import check_apart
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.hardware import (
    connect,
    connect_idle,
    envelope,
    interpreter_for,
    open_cameras,
)
from showharness.interpreters.rig.real_spec import RealSpec
from showharness.interpreters.rig.views import Views
from showharness.units import Action


class RealRig(Rig):
    """Opening it moves nothing. In a `dry_run`, nothing ever does.

    Without `cameras`, it needs neither them nor the directions: enough to go home and to park.
    """

    physical = True
    task_name = ""

    def __init__(
        self, spec: RealSpec, instruction: str = "", dry_run: bool = False, cameras: bool = True
    ) -> None:
        spec.require(cameras=cameras)
        self.spec, self.setup, self.max_steps = spec, spec.setup, spec.limits.max_steps
        self._instruction = instruction
        self.measured = {name: spec.measured(name) for name in spec.all_arms}
        self.views = Views(spec if cameras else replace(spec, cameras={}))
        with ExitStack() as stack:
            self.arms = {n: stack.enter_context(connect(spec, n, dry_run)) for n in spec.arms}
            self._idle = connect_idle(spec, stack)
            self._streams = open_cameras(spec, stack) if cameras else {}
            recorded = {spec.recorded_name(name): s for name, s in self._streams.items()}
            self.cameras = {name: recorded[name] for name in self.setup.cameras if cameras}
            super().__init__([self._interpreter(name, arm) for name, arm in self.arms.items()])
            self.homes = tuple(
                arm.pose_at(np.array(self.measured[name].home)) for name, arm in self.arms.items()
            )
            self._connections = stack.pop_all()

    def reset(self, seed: int) -> str:
        return self._instruction

    def outside(self) -> Refusal | None:
        """Why an arm is not inside its limits, if one is not."""
        for name, interpreter in zip(self.arms, self.interpreters, strict=True):
            if refusal := interpreter.envelope.outside(interpreter.setpoint):
                return Refusal(
                    f"{name} is outside its limits, as {refusal.reason}. Run `showharness rig home`"
                )
        return None

    def plan(self, action: Action, step: StepSize) -> list[Motion] | Refusal:
        self.catch_up(step)
        return super().plan(action, step)

    def catch_up(self, step: StepSize) -> None:
        for interpreter in self.interpreters:
            if not interpreter.arrived(step):
                interpreter.sync()

    def check_together(self, motions: Sequence[Motion]) -> Refusal | None:
        return self.outside() or self.check_apart(dict(zip(self.arms, motions, strict=True)))

    def check_apart(self, motions: dict[str, Motion]) -> Refusal | None:
        return check_apart(self.measured, self.arms | self._idle, motions)

    def execute(self, motions: Sequence[Motion], step: StepSize) -> bool:
        try:
            return super().execute(motions, step)
        finally:
            for stream in self._streams.values():
                stream.outdate()

    def forces(self) -> tuple[Force | None, ...]:
        return tuple(arm.driver.force() for arm in self.arms.values())

    def drifts(self) -> list[Drift]:
        now = {name: stream.read() for name, stream in self._streams.items()}
        gripping = any(setpoint.closed for setpoint in self.setpoints)
        found = self.views.compare(now, self.views.settled(self.at_home(), gripping))
        return [replace(d, camera=self.spec.recorded_name(d.camera)) for d in found]

    def require_cameras(self, compare: bool = True) -> None:
        for stream in self._streams.values():
            stream.read()
        if compare or self.views.drifts:
            self.drifts()
        self.views.require()

    def accept_cameras(self) -> None:
        self.drifts()
        self.views.accept()
        self.drifts()

    def close(self) -> None:
        with self._connections:
            self.hold()

    def _interpreter(self, name: str, arm: RealArm) -> Interpreter:
        measured = self.measured[name]
        assert measured.workspace
        if {len(measured.home or ()), len(measured.park or ())} != {len(arm.driver.chain.ready)}:
            raise ShowHarnessError(
                f"{self.spec.folder} is of another arm. Run `showharness rig calibrate --again`."
            )
        limits = envelope(arm, measured.workspace, arm.limits)
        return interpreter_for(arm, limits, measured.heading or 0)
