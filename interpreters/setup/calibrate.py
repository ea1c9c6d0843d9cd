"""`rig calibrate`: asks for each measurement that is missing, and saves after each.

The *park pose* is where an arm waits between uses, and the *home pose* is where an episode starts.
The *marks* are two points on the table that both arms of a pair visit, to locate their bases.
"""

import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.files import require_writable
from showharness.interpreters.arms import Vector
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.limits import Workspace, transform_points
from showharness.interpreters.rig.calibration import CALIBRATION_FILE, Calibration, write_picture
from showharness.interpreters.rig.hardware import connect, make_envelope, open_cameras
from showharness.interpreters.rig.real_spec import REFERENCE_CAMERA, RealRigSpec
from showharness.interpreters.setup.calibration_rig import CalibrationRig
from showharness.interpreters.setup.directions import find_heading
from showharness.interpreters.setup.jog import JOG_HELP, STEP_SIZES, ArmJogger, prepare_joggers
from showharness.operator_input import Operator
from showharness.progress import print_status

BACKUP_FOLDER = "previous"
"""The subfolder of the calibration folder that keeps the last complete calibration."""
MIN_WORKSPACE_SIZE_M = 0.04
"""The smallest size of the workspace along each axis."""
MIN_MARK_DISTANCE_M = 0.1
"""The smallest distance between the two marks. Nearer marks give an inexact angle."""
MARK_TOLERANCE_M = 0.01
"""The most by which the two arms may disagree on the distance between the marks."""


@contextmanager
def open_calibration_rig(
    spec: RealRigSpec, any_identity: bool = False, cameras: bool = True
) -> Iterator[CalibrationRig]:
    """Connect to a rig that may not be calibrated yet. Nothing moves.

    Args:
        any_identity: If true, do not check that these are the arms that were calibrated. Use it
            when the arms are about to be identified or measured again.
        cameras: Whether to open the cameras too.
    """
    spec.require_complete(calibrated=False, cameras=cameras)
    require_writable(spec.calibration_folder)
    with ExitStack() as stack:
        arms = {
            name: stack.enter_context(connect(spec, name, False, any_identity))
            for name in spec.arms
        }
        first, *others = (arm.driver.identity() for arm in arms.values())
        if first is not None and first in others:
            raise ShowHarnessError(
                f"Both arms report the identity {first}, so they cannot be told apart. "
                "Check that the addresses lead to two arms, or replace one adapter."
            )
        streams = open_cameras(spec, stack) if cameras else {}
        for camera in streams.values():
            camera.read()  # report a camera that fails before any arm moves
        yield CalibrationRig(spec, arms, streams)


def clear_calibration(spec: RealRigSpec, everything: bool) -> None:
    """Delete the directions, the geometry and the pictures, or with `everything` all measurements.

    If the calibration is complete, a copy of it is saved first.
    """
    if not spec.missing_calibration():
        for file in (
            spec.calibration_folder / CALIBRATION_FILE,
            *map(spec.picture_path, spec.cameras),
        ):
            (spec.calibration_folder / BACKUP_FOLDER).mkdir(exist_ok=True)
            shutil.copyfile(file, spec.calibration_folder / BACKUP_FOLDER / file.name)
        print_status(
            f"To go back, copy the files in {spec.calibration_folder / BACKUP_FOLDER} "
            "one folder up."
        )
    before = Calibration.read(spec.calibration_folder)
    cleared: dict[str, object] = {"heading": None, "cameras": {}}
    arms = {name: arm.model_copy(update=cleared) for name, arm in before.arms.items()}
    if arms:
        Calibration(arms={} if everything else arms).write(spec.calibration_folder)
    for camera in spec.cameras:
        spec.picture_path(camera).unlink(missing_ok=True)


def calibrate(rig: CalibrationRig, operator: Operator) -> None:
    """Guide the operator through every measurement that is missing. The arms move."""
    print_status(JOG_HELP)
    print_status(
        "Until the directions are found, W moves away from the arm's base, and A moves to the "
        "arm's left."
    )
    calibrators = [
        _ArmCalibrator(rig.spec, name, jogger)
        for name, jogger in prepare_joggers(rig, operator).items()
    ]
    for calibrator in calibrators:
        calibrator.measure()
    for calibrator in calibrators:
        calibrator.walk_home()
    for calibrator in calibrators:
        calibrator.measure_directions(rig.cameras[REFERENCE_CAMERA])
    for name, camera in rig.cameras.items():
        path = rig.spec.picture_path(name)
        if not path.exists():
            rig.spec.forget_geometry(name)  # without the old picture, a move cannot be detected
            camera.discard_earlier_pictures()
            write_picture(path, camera.read())


@dataclass
class _ArmCalibrator:
    """Takes the measurements of the arm called `name`, with the operator's help."""

    spec: RealRigSpec
    name: str
    jogger: ArmJogger

    def measure(self) -> None:
        """Measure the park pose, table height, marks, workspace and home pose, if not yet known."""
        calibration = self.spec.read_calibration(self.name)
        self.jogger.table_known = calibration.table_z is not None
        if calibration.park is None:
            self._measure_park()
        if calibration.table_z is None:
            self._measure_table()
        if calibration.marks is None and self.spec.has_two_arms:
            self._measure_marks()
        workspace = calibration.workspace or self._measure_workspace()
        self.jogger.interpreter.envelope = make_envelope(
            self.jogger.arm, workspace, self.spec.limits
        )
        if calibration.home is None:
            self._measure_home()

    def walk_home(self) -> None:
        """Move to the home pose in confirmed steps, and open the gripper."""
        self.jogger.walk(
            np.array(self.spec.read_calibration(self.name).home), f"{self.name}'s home"
        )
        if self.jogger.arm.state().gripper_closed:
            self.jogger.require_confirmation(f"Open {self.name}'s gripper?")
            self.jogger.grip(closed=False)

    def measure_directions(self, camera: CameraStream) -> None:
        """Find which way is forward in the scene camera's picture, unless that is known."""
        if self.spec.read_calibration(self.name).heading is None:
            self.jogger.require_confirmation(
                f"To find the directions, {self.name} goes 4 cm each way, and closes and opens its "
                "gripper. Keep the way clear, and keep out of the picture. Go?"
            )
            self.jogger.interpreter.sync()
            heading = find_heading(self.jogger, camera)
            self._save(heading=heading)
            turn = f"{abs(math.degrees(heading)):.0f}° {'left' if heading > 0 else 'right'}"
            print_status(f"Forward is {turn} of where {self.name}'s base faces.")

    def _measure_park(self) -> None:
        """Ask for the park pose, unless the arm has no brakes and so must park at its rest pose."""
        rest = self.jogger.arm.driver.rest
        joints = self._steer("to where it should wait between uses.") if rest is None else rest
        self._save(park=joints.tolist())

    def _measure_table(self) -> None:
        arm = self.jogger.arm
        joints = self.jogger.steer(
            f"Move {self.name} until a fingertip just touches the table. No limit stops the arm "
            "above the table yet, so steps are 5 mm until you choose another size.",
            STEP_SIZES["2"],
        )
        # The fingertips' z is measured from the present `table_z`, so it is a correction to it.
        arm.table_z += float(self._fingertips(joints)[:, 2].min())
        self.jogger.table_known = True
        self.jogger.interpreter.sync()
        self._save(table_z=arm.table_z)

    def _measure_marks(self) -> None:
        print_status(
            "Make two marks on the table, A and B, at least 10 cm apart, that both arms reach."
        )
        others = (
            self.spec.read_calibration(name).marks for name in self.spec.arms if name != self.name
        )
        other_arm_marks = next(others)
        poses = (
            self.jogger.arm.pose_at(self._steer(f"to just above mark {label}.")) for label in "AB"
        )
        marks = [pose.position[:2].tolist() for pose in poses]
        span = math.dist(*marks)
        if span < MIN_MARK_DISTANCE_M:
            raise ShowHarnessError("The marks are under 10 cm apart. Move one, and run this again.")
        if other_arm_marks and abs(math.dist(*other_arm_marks) - span) > MARK_TOLERANCE_M:
            raise ShowHarnessError(
                f"One arm finds the marks {span:.3f} m apart, and the other "
                f"{math.dist(*other_arm_marks):.3f} m. Run this again. If the first arm's "
                "measurement was wrong, add --again."
            )
        self._save(marks=marks)

    def _measure_workspace(self) -> Workspace:
        """Ask for two corners, and return the box around the fingertips, down to the table."""
        while True:
            first = self._steer("to one corner of the workspace, low down.")
            second = self._steer("to the opposite corner, as high as it should ever go.")
            tips = np.vstack([self._fingertips(first), self._fingertips(second)])
            corners = [self.jogger.arm.pose_at(joints).position for joints in (first, second)]
            size_x, size_y = np.abs(corners[0] - corners[1])[:2]
            height = tips[:, 2].max()
            if min(size_x, size_y, height) >= MIN_WORKSPACE_SIZE_M:
                x, y, _ = tips.min(axis=0).tolist()
                workspace = Workspace((x, y, 0), tuple(tips.max(axis=0).tolist()))
                self._save(workspace=workspace)
                return workspace
            print_status(
                "The corners must be at least 4 cm apart along both sides, and one must be at "
                "least 4 cm above the table."
            )

    def _measure_home(self) -> None:
        request = "to where episodes start: fingers down, in the scene camera's view."
        while True:
            joints = self._steer(request)
            pose = self.jogger.arm.pose_at(joints)
            refusal = self.jogger.interpreter.envelope.find_violation(pose, by=0)
            if not refusal:
                break
            print_status(f"Home must be inside the limits, but {refusal.reason}.")
        self._save(home=joints.tolist())

    def _steer(self, where: str) -> Vector:
        return self.jogger.steer(f"Move {self.name} {where}")

    def _fingertips(self, joints: Vector) -> Vector:
        """Return the positions of the fingertips at these joint angles, in metres: (points, 3)."""
        arm = self.jogger.arm
        return np.asarray(transform_points(arm.pose_at(joints).matrix[None], arm.hand.tips)[0])

    def _save(self, **measurements: object) -> None:
        self.spec.update_calibration(
            self.name, identity=self.jogger.arm.driver.identity(), **measurements
        )
