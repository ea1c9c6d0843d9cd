"""A calibrated rig of real arms and cameras."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Force, PlannedMotion, Refusal
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.drift import CameraDrift
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.rig.arm_distance import check_arms_apart
from showharness.interpreters.rig.base import Rig
from showharness.interpreters.rig.camera_monitor import CameraMonitor
from showharness.interpreters.rig.hardware import (
    connect,
    connect_idle_arms,
    make_envelope,
    make_interpreter,
    open_cameras,
)
from showharness.interpreters.rig.real_camera import RealCamera
from showharness.interpreters.rig.real_spec import RealRigSpec
from showharness.types import Picture
from showharness.units import Action


class RealRig(Rig):
    """A rig of real arms and cameras. Opening it moves nothing.

    Args:
        instruction: The task, in words.
        dry_run: If true, the arms are read but never commanded. They move only in memory.
        cameras: If false, the cameras are not opened, and the directions of the move units need
            no calibration. That is enough to move to the home pose or the park pose.
    """

    physical = True
    task_name = ""

    def __init__(
        self, spec: RealRigSpec, instruction: str = "", dry_run: bool = False, cameras: bool = True
    ) -> None:
        spec.require_complete(cameras=cameras)
        self.spec = spec
        self.kind = "+".join(arm.driver for arm in spec.arms.values())
        self.setup = spec.setup
        self.max_steps = spec.limits.max_steps
        self._instruction = instruction
        self.calibrations = {name: spec.read_calibration(name) for name in spec.all_arms}
        self.camera_monitor = CameraMonitor(spec if cameras else replace(spec, cameras={}))
        with ExitStack() as stack:
            self.arms = {
                name: stack.enter_context(connect(spec, name, dry_run)) for name in spec.arms
            }
            self._idle_arms = connect_idle_arms(spec, stack)
            self._streams = open_cameras(spec, stack) if cameras else {}
            super().__init__([self._make_interpreter(name, arm) for name, arm in self.arms.items()])
            by_recorded_name = {
                spec.recorded_name(name): self._make_camera(name) for name in self._streams
            }
            self.cameras = {name: by_recorded_name[name] for name in self.setup.cameras if cameras}
            self.homes = tuple(
                arm.pose_at(np.array(self.calibrations[name].home))
                for name, arm in self.arms.items()
            )
            self._connections = stack.pop_all()

    def reset(self, seed: int) -> str:
        return self._instruction

    def find_limit_violation(self) -> Refusal | None:
        """Return a refusal if any arm's setpoint is outside its limits."""
        for name, interpreter in zip(self.arms, self.interpreters, strict=True):
            if refusal := interpreter.envelope.find_violation(interpreter.setpoint):
                return Refusal(
                    f"{name} is outside its limits: {refusal.reason}. Run `showharness rig home`"
                )
        return None

    def plan(self, action: Action, step: StepSize) -> list[PlannedMotion] | Refusal:
        self.sync_moved_arms(step)
        return super().plan(action, step)

    def sync_moved_arms(self, step: StepSize) -> None:
        # An arm far from its setpoint was moved by hand. Its measured pose becomes the setpoint.
        for interpreter in self.interpreters:
            if not interpreter.arrived(step):
                interpreter.sync()

    def check_together(self, motions: Sequence[PlannedMotion]) -> Refusal | None:
        return self.find_limit_violation() or self.check_apart(
            dict(zip(self.arms, motions, strict=True))
        )

    def check_apart(self, motions: dict[str, PlannedMotion]) -> Refusal | None:
        """Return a refusal if these motions, by arm name, would bring two arms too near."""
        return check_arms_apart(self.calibrations, self.arms | self._idle_arms, motions)

    def execute(self, motions: Sequence[PlannedMotion], step: StepSize) -> bool:
        try:
            return super().execute(motions, step)
        finally:
            # The next observation must not use a picture from before the end of the move.
            for stream in self._streams.values():
                stream.discard_earlier_pictures()

    def forces(self) -> tuple[Force | None, ...]:
        return tuple(arm.driver.force() for arm in self.arms.values())

    def live_pictures(self) -> dict[str, Picture]:
        newest = {
            self.spec.recorded_name(name): stream.newest() for name, stream in self._streams.items()
        }
        return {name: picture for name in self.cameras if (picture := newest[name]) is not None}

    def drifts(self) -> list[CameraDrift]:
        """Compare the cameras with the calibration, and return those that have moved.

        The camera monitor remembers the result.
        """
        pictures = {name: stream.read() for name, stream in self._streams.items()}
        gripping = any(setpoint.closed for setpoint in self.setpoints)
        drifts = self.camera_monitor.compare(
            pictures, self.camera_monitor.comparable_cameras(self.is_at_home(), gripping)
        )
        return [replace(drift, camera=self.spec.recorded_name(drift.camera)) for drift in drifts]

    def require_cameras(self, compare: bool = True) -> None:
        for stream in self._streams.values():
            stream.read()
        if compare or self.camera_monitor.drifts:
            self.drifts()
        self.camera_monitor.require_no_drift()

    def accept_cameras(self) -> None:
        self.drifts()  # find the cameras that have moved
        self.camera_monitor.accept()
        self.drifts()  # at home, this stores their new pictures for later comparisons

    def close(self) -> None:
        """Hold the arms where they are, and then disconnect."""
        with self._connections:
            self.hold()

    def _make_camera(self, name: str) -> RealCamera:
        stored = (self.calibrations[arm].cameras.get(name) for arm in self.arms)
        geometries = {
            index: geometry
            for index, geometry in enumerate(stored)
            if geometry and geometry.matches(self.spec.cameras[name])
        }
        return RealCamera(self._streams[name], geometries, self.interpreters, self.camera_monitor)

    def _make_interpreter(self, name: str, arm: RealArm) -> Interpreter:
        calibration = self.calibrations[name]
        assert calibration.workspace
        joint_count = len(arm.driver.chain.ready)
        if len(calibration.home or ()) != joint_count or len(calibration.park or ()) != joint_count:
            raise ShowHarnessError(
                f"The calibration in {self.spec.calibration_folder} is for an arm with another "
                "number of joints. Run `showharness rig calibrate --again`."
            )
        envelope = make_envelope(arm, calibration.workspace, arm.limits)
        return make_interpreter(arm, envelope, calibration.heading or 0)
