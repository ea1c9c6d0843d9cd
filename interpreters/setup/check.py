"""`rig check`: tests all that can be tested without moving."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from showharness.errors import ShowHarnessError
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.stream import Stream
from showharness.interpreters.plugins import Finding, find_driver
from showharness.interpreters.rig.base import AT_HOME
from showharness.interpreters.rig.hardware import connect, envelope
from showharness.interpreters.rig.real_spec import RealSpec
from showharness.interpreters.rig.views import Views
from showharness.types import Picture

TILE = 480, 360


@dataclass
class Inspection:
    spec: RealSpec
    pictures: dict[str, Picture] = field(default_factory=dict)
    """By the label that each has in the snapshot."""
    _home: set[str] = field(default_factory=set)
    _gripping: bool = False

    def run(self) -> list[Finding]:
        """Each arm and camera on a thread, so that their waits do not add up."""
        spec = self.spec
        findings = [Finding("file", False, f"Fill in the {what}.") for what in spec.unfilled()]
        with ThreadPoolExecutor(len(spec.arms) + len(spec.cameras)) as pool:
            arms = {name: pool.submit(list, self._arm(name)) for name in spec.arms}
            cameras = {name: pool.submit(list, self._camera(name)) for name in spec.cameras}
            for name, found in (*arms.items(), *cameras.items()):
                findings += [replace(f, name=f"{name}: {f.name}") for f in found.result()]
        if gaps := spec.uncalibrated():
            mend = f"Run `showharness rig calibrate` for: {'; '.join(gaps)}."
            return [*findings, Finding("calibration", False, mend)]
        return [*findings, Finding("calibration", True, str(spec.folder)), *self._drifts()]

    def write_snapshot(self, path: Path) -> None:
        sheet = Image.new("RGB", (TILE[0] * len(self.pictures), TILE[1]))
        for i, (label, picture) in enumerate(sorted(self.pictures.items())):
            tile = ImageOps.pad(Image.fromarray(picture), TILE)
            ImageDraw.Draw(tile).text(
                (8, 6), label, "white", font_size=22, stroke_width=2, stroke_fill="black"
            )
            sheet.paste(tile, (i * TILE[0], 0))
        sheet.save(path)

    def _arm(self, name: str) -> Iterator[Finding]:
        settings = self.spec.arms[name]
        needs = list(find_driver("arms", settings.driver).prerequisites(settings))
        yield from needs
        if not settings.address or not all(need.ok or need.name == "latency" for need in needs):
            return
        try:
            with connect(self.spec, name) as arm:
                yield Finding("connection", True, settings.address)
                yield from arm.driver.findings()
                yield from self._limits(name, arm)
                arm.driver.check()
                yield Finding("state", True, "ready to move")
        except ShowHarnessError as error:
            yield Finding("state", False, str(error))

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

    def _camera(self, name: str) -> Iterator[Finding]:
        if not (settings := self.spec.cameras[name]).device:
            return
        try:
            with closing(Stream(name, settings)) as stream:
                stream.read()
                stream.outdate()
                self.pictures[name] = picture = stream.read()
        except ShowHarnessError as error:
            yield Finding("camera", False, str(error))
        else:
            yield Finding("camera", True, "{1}x{0}".format(*picture.shape))

    def _drifts(self) -> Iterator[Finding]:
        views, now = Views(self.spec), dict(self.pictures)
        settled = views.settled(self._home == self.spec.arms.keys(), self._gripping)
        drifts = {drift.camera: drift for drift in views.compare(now, settled)}
        for name in sorted(now):
            if drift := drifts.get(name):
                self.pictures[f"{name}, then and now"] = drift.overlay
                again = "" if name in settled else " Then go home, and check again."
                yield Finding(f"{name}: view", False, f"{drift} {drift.mend}{again}")
            elif name in settled:
                yield Finding(f"{name}: view", True, "as at calibration")
            else:
                partly = "compared only in part, as the arm is not home with its gripper open"
                yield Finding(f"{name}: view", True, partly)
