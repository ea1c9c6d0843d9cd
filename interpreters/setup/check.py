"""`rig check`: tests everything that can be tested without moving."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.driver import Driver
from showharness.interpreters.arms.franka import IMPACT_OVERSHOOT_N, FrankaSettings
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.driver_lookup import CheckResult, find_driver
from showharness.interpreters.rig.base import HOME_TOLERANCE
from showharness.interpreters.rig.hardware import connect, make_envelope
from showharness.interpreters.rig.real_spec import RealRigSpec
from showharness.interpreters.setup.check_cameras import CameraChecker, write_picture_grid
from showharness.types import Picture


@dataclass
class RigChecker:
    """Tests a real rig's file, arms, cameras and calibration. Nothing moves."""

    spec: RealRigSpec
    pictures: dict[str, Picture] = field(default_factory=dict)
    """The pictures that the checks took, by their label in the saved grid of pictures."""
    _arms_at_home: set[str] = field(default_factory=set)
    _gripping: bool = False

    def run(self) -> list[CheckResult]:
        """Run every check. Each arm and camera has a thread, so that their waits overlap."""
        spec = self.spec
        camera_checker = CameraChecker(self.spec, self.pictures)
        findings = [
            CheckResult("file", False, f"Fill in the {key}.") for key in spec.empty_settings()
        ]
        with ThreadPoolExecutor(len(spec.arms) + len(spec.cameras)) as pool:
            # The checks are generators, so `list` runs them on the pool's threads.
            arms = {name: pool.submit(list, self._check_arm(name)) for name in spec.arms}
            cameras = {
                name: pool.submit(list, camera_checker.check_camera(name)) for name in spec.cameras
            }
            for name, future in (*arms.items(), *cameras.items()):
                findings += [
                    replace(finding, name=f"{name}: {finding.name}") for finding in future.result()
                ]
        findings += camera_checker.check_unused_devices()
        if missing := spec.missing_calibration():
            fix = f"Run `showharness rig calibrate` for: {'; '.join(missing)}."
            return [*findings, CheckResult("calibration", False, fix)]
        all_at_home = self._arms_at_home == spec.arms.keys()
        view_findings = camera_checker.compare_with_calibration(all_at_home, self._gripping)
        return [
            *findings,
            CheckResult("calibration", True, str(spec.calibration_folder)),
            *view_findings,
        ]

    def write_snapshot(self, path: Path) -> None:
        """Save the pictures that `run` took as one labelled image."""
        write_picture_grid(self.pictures, path)

    def _check_arm(self, name: str) -> Iterator[CheckResult]:
        settings = self.spec.arms[name]
        prerequisites = list(find_driver("arms", settings.driver).prerequisites(settings))
        yield from prerequisites
        # A failed latency check is reported, but it does not prevent the connection.
        can_connect = all(result.ok or result.name == "latency" for result in prerequisites)
        if not settings.address or not can_connect:
            return
        try:
            with connect(self.spec, name) as arm:
                yield CheckResult("connection", True, settings.address)
                driver_findings = list(arm.driver.findings())
                yield from driver_findings
                if not any(finding.name == "force" for finding in driver_findings):
                    yield _check_force(arm.driver)
                yield from self._check_reflex(name)
                yield from self._check_limits(name, arm)
                arm.driver.check()
                yield CheckResult("state", True, "ready to move")
        except ShowHarnessError as error:
            yield CheckResult("state", False, str(error))

    def _check_reflex(self, name: str) -> Iterator[CheckResult]:
        """Warn if a Franka's own collision stop (its reflex) is set too near `max_force`."""
        settings = self.spec.arms[name]
        limit = self.spec.limits.max_force
        if (
            isinstance(settings, FrankaSettings)
            and settings.collision_force < limit + IMPACT_OVERSHOOT_N
        ):
            needed = limit + IMPACT_OVERSHOOT_N
            advice = f"Raise collision_force to {needed:g}, or an impact can trigger the reflex"
            yield CheckResult("reflex", True, f"at {settings.collision_force:g} N. {advice}")

    def _check_limits(self, name: str, arm: RealArm) -> Iterator[CheckResult]:
        """Check the home pose and the present pose against the limits.

        This also notes whether the arm is at home and gripping, which the camera check needs.
        """
        calibration = self.spec.read_calibration(name)
        pose = arm.pose_at(arm.driver.joints())
        if not (calibration.workspace and calibration.home):
            return
        limits = make_envelope(arm, calibration.workspace, self.spec.limits)
        home = arm.pose_at(np.array(calibration.home))
        if np.less(home.distance_to(pose), HOME_TOLERANCE).all():
            self._arms_at_home.add(name)
        if arm.state().gripper_closed:
            self._gripping = True
        if refusal := limits.find_violation(home, by=0):
            fix = "Change [limits], or run `showharness rig calibrate --again`."
            yield CheckResult("limits", False, f"At home, {refusal.reason}. {fix}")
        elif limits.find_violation(pose):
            yield CheckResult(
                "limits", True, "the arm is outside them: `rig home` moves it back inside"
            )
        else:
            yield CheckResult("limits", True, "the arm is inside them")


def _check_force(driver: Driver) -> CheckResult:
    if (force := driver.force()) is None:
        return CheckResult(
            "force", True, "the driver reports none, so max_force cannot stop the arm"
        )
    source = "measured" if force.measured else "estimated"
    return CheckResult("force", True, f"{source}, and {force.newtons:.1f} N now")
