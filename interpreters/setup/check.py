"""`rig check`: tests all that can be tested without moving."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.driver import Driver
from showharness.interpreters.arms.franka import IMPACT_N, FrankaSettings
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.plugins import Finding, find_driver
from showharness.interpreters.rig.base import AT_HOME
from showharness.interpreters.rig.hardware import connect, envelope
from showharness.interpreters.rig.real_spec import RealSpec
from showharness.interpreters.setup.check_cameras import CameraInspection, write_sheet
from showharness.types import Picture


@dataclass
class Inspection:
    spec: RealSpec
    pictures: dict[str, Picture] = field(default_factory=dict)
    """By the label that each has in the snapshot."""
    _home: set[str] = field(default_factory=set)
    _gripping: bool = False

    def run(self) -> list[Finding]:
        """Each arm and camera on a thread, so that their waits do not add up."""
        spec, camera = self.spec, CameraInspection(self.spec, self.pictures)
        findings = [Finding("file", False, f"Fill in the {what}.") for what in spec.unfilled()]
        with ThreadPoolExecutor(len(spec.arms) + len(spec.cameras)) as pool:
            arms = {name: pool.submit(list, self._arm(name)) for name in spec.arms}
            cameras = {name: pool.submit(list, camera.named(name)) for name in spec.cameras}
            for name, found in (*arms.items(), *cameras.items()):
                findings += [replace(f, name=f"{name}: {f.name}") for f in found.result()]
        findings += camera.unnamed()
        if gaps := spec.uncalibrated():
            mend = f"Run `showharness rig calibrate` for: {'; '.join(gaps)}."
            return [*findings, Finding("calibration", False, mend)]
        views = camera.compared(self._home == spec.arms.keys(), self._gripping)
        return [*findings, Finding("calibration", True, str(spec.folder)), *views]

    def write_snapshot(self, path: Path) -> None:
        write_sheet(self.pictures, path)

    def _arm(self, name: str) -> Iterator[Finding]:
        settings = self.spec.arms[name]
        needs = list(find_driver("arms", settings.driver).prerequisites(settings))
        yield from needs
        if not settings.address or not all(need.ok or need.name == "latency" for need in needs):
            return
        try:
            with connect(self.spec, name) as arm:
                yield Finding("connection", True, settings.address)
                yield from (own := list(arm.driver.findings()))
                if not any(finding.name == "force" for finding in own):
                    yield _force(arm.driver)
                yield from self._reflex(name)
                yield from self._limits(name, arm)
                arm.driver.check()
                yield Finding("state", True, "ready to move")
        except ShowHarnessError as error:
            yield Finding("state", False, str(error))

    def _reflex(self, name: str) -> Iterator[Finding]:
        settings, limit = self.spec.arms[name], self.spec.limits.max_force
        if isinstance(settings, FrankaSettings) and settings.collision_force < limit + IMPACT_N:
            advice = f"Raise collision_force to {limit + IMPACT_N:g}, or an impact can be a reflex"
            yield Finding("reflex", True, f"at {settings.collision_force:g} N. {advice}")

    def _limits(self, name: str, arm: RealArm) -> Iterator[Finding]:
        known, now = self.spec.measured(name), arm.pose_at(arm.driver.joints())
        if not (known.workspace and known.home):
            return
        limits = envelope(arm, known.workspace, self.spec.limits)
        home = arm.pose_at(np.array(known.home))
        if np.less(home.gap(now), AT_HOME).all():
            self._home.add(name)
        if arm.state().gripper_closed:
            self._gripping = True
        if refusal := limits.outside(home, by=0):
            mend = "Change [limits], or run `showharness rig calibrate --again`."
            yield Finding("limits", False, f"At home, {refusal.reason}. {mend}")
        elif limits.outside(now):
            yield Finding("limits", True, "the arm is outside them: `rig home` brings it in")
        else:
            yield Finding("limits", True, "the arm is inside them")


def _force(driver: Driver) -> Finding:
    if (force := driver.force()) is None:
        return Finding("force", True, "the driver reports none, so max_force cannot act")
    how = "measured" if force.measured else "estimated"
    return Finding("force", True, f"{how}, and {force.newtons:.1f} N now")
