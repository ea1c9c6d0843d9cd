"""Trials in which a lab's arm touches something, for the contact tests and benchmarks.

The arm is moved through its real driver, and MuJoCo measures the true forces.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness import Fault, Unit
from showharness.interpreters.arms import PlannedMotion, Refusal
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.limits import Workspace
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import Calibration
from showharness.interpreters.rig.real import RealRig
from stand_ins.board import TRAIL_INTERVAL_MS, TRAIL_LENGTH
from stand_ins.physics import OUT_OF_SCENE_POSE, StandInPhysics

STEP = StepSize()


@dataclass(frozen=True)
class ContactMeasurement:
    """What MuJoCo measured during one step."""

    result: str
    """One of "ok", "blocked", "refused" and "reflex"."""
    peak: float
    """The largest contact force, in newtons."""
    remaining: float
    """The contact force half a second after the step ended, in newtons."""
    path_deviation: float
    """The tool's greatest distance from the path that was checked, in metres."""


@contextmanager
def open_with_default_limits(lab, keys=""):
    """Yield the lab's rig, with the default speed and force limits and a wide workspace.

    Args:
        keys: More lines for the rig file's `[limits]` table.
    """
    tables, _ = lab.file.read_text().split("[limits]")
    lab.file.write_text(f"{tables}[limits]\nmin_radius = 0.12\n{keys}")
    spec = read_rig(lab.file)
    calibration = Calibration.read(spec.calibration_folder)
    ((name, arm),) = calibration.arms.items()
    widened = arm.model_copy(update={"workspace": Workspace((0, -0.3, 0), (0.8, 0.3, 0.3))})
    calibration.model_copy(update={"arms": {name: widened}}).write(spec.calibration_folder)
    with RealRig(spec, cameras=False) as rig:
        yield rig


def _reset_scene(lab, rig, seed=None):
    lab.lay_out(seed)
    lab.wait(150)
    rig.recover()


def _execute_plan(lab, rig, plan):
    if isinstance(plan, Refusal):
        return "refused"
    try:
        return "ok" if rig.execute(plan, STEP) else "blocked"
    except Fault:
        if not lab.board["reflex"]:
            raise
        return "reflex"


def execute_unit(lab, rig, unit):
    """Execute one unit, and return "ok", "blocked", "refused" or "reflex"."""
    return _execute_plan(lab, rig, rig.plan((unit,), STEP))


def measure_contact(lab, rig, motion):
    """Execute a planned motion, and return the forces and the deviation that MuJoCo measured."""
    first_row = int(lab.board["ticks"]) // TRAIL_INTERVAL_MS
    lab.board["peak"] = 0
    result = _execute_plan(lab, rig, [motion])
    lab.wait(500)
    remaining_force = float(lab.board["force"])
    arm = rig.interpreters[0].arm
    rows = np.arange(first_row, int(lab.board["ticks"]) // TRAIL_INTERVAL_MS) % TRAIL_LENGTH
    trail = lab.board["trail"][rows, : len(motion.joints)]
    positions = np.array([arm.pose_at(joints).position for joints in trail])
    waypoints = motion.poses[:, :3, 3]
    path = np.linspace(waypoints[:-1], waypoints[1:], 50).reshape(-1, 3)
    deviation = np.linalg.norm(positions[:, None] - path, axis=-1).min(axis=1).max()
    return ContactMeasurement(result, float(lab.board["peak"]), remaining_force, float(deviation))


def play_expert(lab, rig, seed):
    """Run one episode of the task's expert.

    Returns:
        Whether it succeeded, each step's result, and each step's simulated time in milliseconds.
    """
    _reset_scene(lab, rig, seed)
    while rig.interpreters[0].setpoint.closed:
        execute_unit(lab, rig, Unit.RELEASE)
    lab.board["peak"] = 0
    results, durations_ms = [], []
    while len(results) < lab.mirror.rig.max_steps and "reflex" not in results:
        (unit,) = lab.mirror.update().expert(STEP)
        start_ms = int(lab.board["ticks"])
        if unit is Unit.DONE:
            return lab.mirror.rig.succeeded(), results, durations_ms
        results.append(execute_unit(lab, rig, unit))
        durations_ms.append(int(lab.board["ticks"]) - start_ms)
    return False, results, durations_ms


def set_cube_down(lab, rig, seed):
    """Grasp a cube by its top, lift it, and measure a step that ends 1 to 18 mm into the table."""
    rng = np.random.default_rng(seed)
    (interpreter,) = rig.interpreters
    _reset_scene(lab, rig)
    execute_unit(lab, rig, Unit.RELEASE)
    simulator = lab.mirror.rig.simulator
    simulator.arms[0].place(np.array([0.04, -0.04, 0.034]))
    lab.put(simulator.world.data)
    lab.wait(150)
    rig.recover()
    execute_unit(lab, rig, Unit.GRASP)
    lift = StepSize(rng.uniform(0.002, 0.019))
    rig.execute(rig.plan((Unit.MV_UP,), lift), lift)
    return measure_contact(lab, rig, interpreter.plan(Unit.MV_DOWN, STEP))


class ObstacleTrials:
    """Puts a rigid 5 cm cube, rotated at random, in the way of a step in a random direction."""

    def __init__(self, lab):
        self.lab = lab
        # A second world with a copy of the board, in which to search for the obstacle's pose.
        self.physics = StandInPhysics(lab.simulated_rig, "lift", np.array(lab.board))
        model = self.physics.model
        self.cube = model.geom("obstacle").id
        self.arm_geoms = np.flatnonzero(self.physics.is_first_arm_geom & (model.geom_contype > 0))

    def run_trial(self, rig, seed):
        """Drive the arm into the obstacle once, and return what MuJoCo measured."""
        rng = np.random.default_rng(seed)
        board = self.lab.board
        _reset_scene(self.lab, rig)
        pose = None
        while not pose:
            motion = self._sample_motion(rig, rng)
            if motion:
                pose = self._sample_obstacle_pose(motion, rng)
        board["fixtures"][-1] = pose
        contact = measure_contact(self.lab, rig, motion)
        board["fixtures"][-1] = OUT_OF_SCENE_POSE
        return contact

    def _sample_motion(self, rig, rng):
        """Plan a random step, or return `None` if it is refused. One in five is a rotation."""
        (interpreter,) = rig.interpreters
        direction = Rotation.random(rng=rng).apply((0, 0, 1))
        start = interpreter.setpoint
        if rng.random() < 0.2:
            turn = Rotation.from_rotvec(STEP.radians * direction)
            target = replace(start, rotation=turn * start.rotation)
        else:
            target = replace(start, position=start.position + STEP.metres * direction)
        plan = interpreter.plan_to(target)
        return plan if isinstance(plan, PlannedMotion) else None

    def _sample_obstacle_pose(self, motion, rng):
        """Return a pose in which the hand hits the obstacle during the motion, or `None`.

        The arm is posed part of the way through the motion. The obstacle then approaches one part
        of the hand, against that part's direction of travel, until it touches.
        """
        data = self.physics.data
        start_joints = np.array(self.lab.board["qpos"][: self.physics.joint_count])
        hand_geom = rng.choice(self.arm_geoms[-5:])
        fraction = rng.uniform(0.1, 0.95)
        self._set_joints(start_joints)
        start = data.geom_xpos[hand_geom].copy()
        contact_joints = start_joints + fraction * (motion.joints - start_joints)
        self._set_joints(contact_joints)
        end = data.geom_xpos[hand_geom].copy()
        direction = (end - start) / np.linalg.norm(end - start)
        data.mocap_quat[-1] = Rotation.random(rng=rng).as_quat()
        distance = 0.25
        while distance > 0:
            data.mocap_pos[-1] = end + distance * direction
            gap = self._gap(contact_joints)
            if gap < 1e-5:
                # The arm must start clear of the obstacle, and its target must be inside it.
                is_usable = self._gap(start_joints) > 0.001 and self._gap(motion.joints) < -0.0002
                return [*data.mocap_pos[-1], *data.mocap_quat[-1]] if is_usable else None
            distance -= gap
        return None

    def _set_joints(self, joints):
        self.physics.data.qpos[: len(joints)] = joints
        mujoco.mj_kinematics(self.physics.model, self.physics.data)

    def _gap(self, joints):
        """Return the distance in metres from the arm to the obstacle, negative if they overlap."""
        self._set_joints(joints)
        model, data = self.physics.model, self.physics.data
        return min(
            mujoco.mj_geomDistance(model, data, geom, self.cube, 1, None) for geom in self.arm_geoms
        )
