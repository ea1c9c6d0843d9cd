"""`rig calibrate`: asks for each measurement that is missing, and saves after each."""

import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from showharness.asking import Operator
from showharness.errors import ShowHarnessError
from showharness.interpreters.arms import Motion, Refusal, Vector
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.stream import Stream
from showharness.interpreters.limits import Envelope, Workspace, place
from showharness.interpreters.rig.apart import check_apart
from showharness.interpreters.rig.arms import Arms
from showharness.interpreters.rig.calibration import FILE, Calibration, write_picture
from showharness.interpreters.rig.hardware import connect, envelope, interpreter_for, open_cameras
from showharness.interpreters.rig.real_spec import REFERENCE, RealSpec
from showharness.interpreters.setup.directions import find_heading
from showharness.interpreters.setup.jog import HELP, SIZES, Jog, jogs_of
from showharness.progress import say

ANYWHERE = Envelope(Workspace((-9, -9, -9), (9, 9, 9)))
PREVIOUS = "previous"
LEAST_SPAN_M = 0.04
"""Of the workspace, on each axis."""
MARKS_APART_M, MARKS_AGREE_M = 0.1, 0.01


class Bench(Arms):
    """A rig's arms and cameras, with no limits yet. Forward is away from each arm's base."""

    def __init__(self, spec: RealSpec, arms: Mapping[str, RealArm], cameras: Mapping[str, Stream]):
        super().__init__([interpreter_for(arm, ANYWHERE, heading=0) for arm in arms.values()])
        self.spec, self.arms, self.cameras = spec, arms, cameras

    def check_apart(self, motions: dict[str, Motion]) -> Refusal | None:
        """From the moment that both bases are known."""
        measured = {name: self.spec.measured(name) for name in self.arms}
        known = all(arm.marks for arm in measured.values())
        return check_apart(measured, self.arms, motions) if known else None


@contextmanager
def open_bench(spec: RealSpec, any_identity: bool = False, cameras: bool = True) -> Iterator[Bench]:
    """`any_identity` is for when the arms are about to be identified, or measured anew."""
    spec.require(calibrated=False, cameras=cameras)
    with ExitStack() as stack:
        arms = {n: stack.enter_context(connect(spec, n, False, any_identity)) for n in spec.arms}
        first, *others = (arm.driver.identity() for arm in arms.values())
        if first is not None and first in others:
            raise ShowHarnessError(
                f"Both arms report the identity {first}, so they cannot be told apart. "
                "Check that the addresses lead to two arms, or replace one adapter."
            )
        streams = open_cameras(spec, stack) if cameras else {}
        for camera in streams.values():
            camera.read()
        yield Bench(spec, arms, streams)


def forget(spec: RealSpec, everything: bool) -> None:
    """Take out what depends on the cameras, or all. The last whole calibration is kept."""
    if not spec.uncalibrated():
        for file in (spec.folder / FILE, *map(spec.picture_path, spec.cameras)):
            (spec.folder / PREVIOUS).mkdir(exist_ok=True)
            shutil.copy(file, spec.folder / PREVIOUS)
        say(f"To go back, copy the files in {spec.folder / PREVIOUS} one folder up.")
    before = Calibration.read(spec.folder)
    arms = {name: arm.model_copy(update={"heading": None}) for name, arm in before.arms.items()}
    if arms:
        Calibration(arms={} if everything else arms).write(spec.folder)
    for camera in spec.cameras:
        spec.picture_path(camera).unlink(missing_ok=True)


def calibrate(bench: Bench, operator: Operator) -> None:
    say(f"{HELP}\nUntil the directions are found, W is away from the arm's base, and A its left.")
    guides = [_Guide(bench.spec, name, jog) for name, jog in jogs_of(bench, operator).items()]
    for guide in guides:
        guide.measure()
    for guide in guides:
        guide.walk_home()
    for guide in guides:
        guide.directions(bench.cameras[REFERENCE])
    for name, camera in bench.cameras.items():
        if not (path := bench.spec.picture_path(name)).exists():
            camera.outdate()
            write_picture(path, camera.read())


@dataclass
class _Guide:
    spec: RealSpec
    name: str
    jog: Jog

    def measure(self) -> None:
        known = self.spec.measured(self.name)
        self.jog.table_known = known.table_z is not None
        if known.park is None:
            self._park()
        if known.table_z is None:
            self._table()
        if known.marks is None and self.spec.paired:
            self._marks()
        workspace = known.workspace or self._workspace()
        self.jog.interpreter.envelope = envelope(self.jog.arm, workspace, self.spec.limits)
        if known.home is None:
            self._home()

    def walk_home(self) -> None:
        self.jog.walk(np.array(self.spec.measured(self.name).home), f"{self.name}'s home")
        if self.jog.arm.state().gripper_closed:
            self.jog.ask(f"Open {self.name}'s gripper?")
            self.jog.grip(closed=False)

    def directions(self, camera: Stream) -> None:
        if self.spec.measured(self.name).heading is None:
            self.jog.ask(
                f"To find the directions, {self.name} goes 4 cm each way, and closes and opens its "
                "gripper. Keep the way clear, and keep out of the picture. Go?"
            )
            self.jog.interpreter.sync()
            self._save(heading=(heading := find_heading(self.jog, camera)))
            turn = f"{abs(math.degrees(heading)):.0f}° {'left' if heading > 0 else 'right'}"
            say(f"Forward is {turn} of where {self.name}'s base faces.")

    def _park(self) -> None:
        """An arm with no brakes can be left in one posture only."""
        rest = self.jog.arm.driver.rest
        joints = self._steer("to where it should wait between uses.") if rest is None else rest
        self._save(park=joints.tolist())

    def _table(self) -> None:
        arm = self.jog.arm
        joints = self.jog.steer(
            f"Move {self.name} until a fingertip just touches the table. No limit stops it "
            "above the table yet, so steps are 5 mm until you choose.",
            SIZES["2"],
        )
        arm.table_z += float(self._tips(joints)[:, 2].min())
        self.jog.table_known = True
        self.jog.interpreter.sync()
        self._save(table_z=arm.table_z)

    def _marks(self) -> None:
        say("Make two marks on the table, A and B, at least 10 cm apart, that both arms reach.")
        others = (self.spec.measured(name).marks for name in self.spec.arms if name != self.name)
        theirs = next(others)
        poses = (self.jog.arm.pose_at(self._steer(f"to just above mark {m}.")) for m in "AB")
        marks = [pose.position[:2].tolist() for pose in poses]
        if (span := math.dist(*marks)) < MARKS_APART_M:
            raise ShowHarnessError("The marks are under 10 cm apart. Move one, and run this again.")
        if theirs and abs(math.dist(*theirs) - span) > MARKS_AGREE_M:
            raise ShowHarnessError(
                f"One arm finds the marks {span:.3f} m apart, and the other "
                f"{math.dist(*theirs):.3f} m. Try again; if the first was off, with --again."
            )
        self._save(marks=marks)

    def _workspace(self) -> Workspace:
        """The box around the fingertips at two corners. It reaches down to the table."""
        while True:
            first = self._steer("to one corner of the workspace, low down.")
            second = self._steer("to the opposite corner, as high as it should ever go.")
            tips = np.vstack([self._tips(first), self._tips(second)])
            ends = [self.jog.arm.pose_at(joints).position for joints in (first, second)]
            if min(*np.abs(ends[0] - ends[1])[:2], tips[:, 2].max()) >= LEAST_SPAN_M:
                x, y, _ = tips.min(axis=0).tolist()
                self._save(
                    workspace=(box := Workspace((x, y, 0), tuple(tips.max(axis=0).tolist())))
                )
                return box
            say("The corners must be at least 4 cm apart along both sides, and one that high.")

    def _home(self) -> None:
        request = "to where episodes start: fingers down, in the scene camera's view."
        while refusal := self.jog.interpreter.envelope.outside(
            self.jog.arm.pose_at(joints := self._steer(request)), by=0
        ):
            say(f"Home must be inside the limits, but {refusal.reason}.")
        self._save(home=joints.tolist())

    def _steer(self, where: str) -> Vector:
        return self.jog.steer(f"Move {self.name} {where}")

    def _tips(self, joints: Vector) -> Vector:
        arm = self.jog.arm
        return np.asarray(place(arm.pose_at(joints).matrix[None], arm.hand.tips)[0])

    def _save(self, **measured: object) -> None:
        self.spec.remember(self.name, identity=self.jog.arm.driver.identity(), **measured)
