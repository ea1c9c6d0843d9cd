"""Trials of contact on a stand-in, through its real driver, judged by MuJoCo."""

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
from stand_ins.board import TRAIL, TRAIL_MS
from stand_ins.physics import AWAY, Physics

STEP = StepSize()


@dataclass(frozen=True)
class Touch:
    result: str
    peak: float
    remaining: float
    """Newtons, half a second after the step ended."""
    astray: float
    """The tool's greatest distance from the path that was checked, in metres."""


@contextmanager
def open_with_default_limits(lab, keys=""):
    tables, _ = lab.file.read_text().split("[limits]")
    lab.file.write_text(f"{tables}[limits]\nmin_radius = 0.12\n{keys}")
    spec = read_rig(lab.file)
    ((name, arm),) = (calibration := Calibration.read(spec.calibration_folder)).arms.items()
    wide = arm.model_copy(update={"workspace": Workspace((0, -0.3, 0), (0.8, 0.3, 0.3))})
    calibration.model_copy(update={"arms": {name: wide}}).write(spec.calibration_folder)
    with RealRig(spec, cameras=False) as rig:
        yield rig


def restart(lab, rig, seed=None):
    lab.lay_out(seed)
    lab.wait(150)
    rig.recover()


def execute(lab, rig, plan):
    """The result, which may be a reflex."""
    if isinstance(plan, Refusal):
        return "refused"
    try:
        return "ok" if rig.execute(plan, STEP) else "blocked"
    except Fault:
        if not lab.board["reflex"]:
            raise
        return "reflex"


def step(lab, rig, unit):
    return execute(lab, rig, rig.plan((unit,), STEP))


def watched(lab, rig, motion):
    first, lab.board["peak"] = int(lab.board["ticks"]) // TRAIL_MS, 0
    result = execute(lab, rig, [motion])
    lab.wait(500)
    remaining, arm = float(lab.board["force"]), rig.interpreters[0].arm
    rows = np.arange(first, int(lab.board["ticks"]) // TRAIL_MS) % TRAIL
    trail = lab.board["trail"][rows, : len(motion.joints)]
    places = np.array([arm.pose_at(joints).position for joints in trail])
    stages = motion.poses[:, :3, 3]
    path = np.linspace(stages[:-1], stages[1:], 50).reshape(-1, 3)
    astray = np.linalg.norm(places[:, None] - path, axis=-1).min(axis=1).max()
    return Touch(result, float(lab.board["peak"]), remaining, float(astray))


def play_expert(lab, rig, seed):
    """Whether it succeeded, each step's result, and its milliseconds in the stand-in's time."""
    restart(lab, rig, seed)
    while rig.interpreters[0].setpoint.closed:
        step(lab, rig, Unit.RELEASE)
    results, times, lab.board["peak"] = [], [], 0
    while len(results) < lab.mirror.rig.max_steps and "reflex" not in results:
        (unit,), started = lab.mirror.update().expert(STEP), int(lab.board["ticks"])
        if unit is Unit.DONE:
            return lab.mirror.rig.succeeded(), results, times
        results.append(step(lab, rig, unit))
        times.append(int(lab.board["ticks"]) - started)
    return False, results, times


def set_down(lab, rig, seed):
    """The hand takes a cube by its top, lifts it, and lowers it 1 to 18 mm into the table."""
    dice, (interpreter,) = np.random.default_rng(seed), rig.interpreters
    restart(lab, rig)
    step(lab, rig, Unit.RELEASE)
    simulator = lab.mirror.rig.simulator
    simulator.arms[0].place(np.array([0.04, -0.04, 0.034]))
    lab.put(simulator.world.data)
    lab.wait(150)
    rig.recover()
    step(lab, rig, Unit.GRASP)
    rig.execute(rig.plan((Unit.MV_UP,), lift := StepSize(dice.uniform(0.002, 0.019))), lift)
    return watched(lab, rig, interpreter.plan(Unit.MV_DOWN, STEP))


class Obstacles:
    """Sets a rigid 5 cm cube, turned at random, in the way of a step in a random direction."""

    def __init__(self, lab):
        self.lab, self.physics = lab, Physics(lab.simulated, "lift", np.array(lab.board))
        model = self.physics.model
        self.cube = model.geom("obstacle").id
        self.parts = np.flatnonzero(self.physics.own_geoms & (model.geom_contype > 0))

    def meet(self, rig, seed):
        dice, board = np.random.default_rng(seed), self.lab.board
        restart(self.lab, rig)
        while not (motion := self._motion(rig, dice)) or not (pose := self._place(motion, dice)):
            pass
        board["fixtures"][-1] = pose
        touch = watched(self.lab, rig, motion)
        board["fixtures"][-1] = AWAY
        return touch

    def _motion(self, rig, dice):
        """One in five is a turn."""
        (interpreter,), way = rig.interpreters, Rotation.random(rng=dice).apply((0, 0, 1))
        now = interpreter.setpoint
        if dice.random() < 0.2:
            target = replace(now, rotation=Rotation.from_rotvec(STEP.radians * way) * now.rotation)
        else:
            target = replace(now, position=now.position + STEP.metres * way)
        plan = interpreter.plan_to(target)
        return plan if isinstance(plan, PlannedMotion) else None

    def _place(self, motion, dice):
        """It comes toward a part of the hand, against that part's way, until it touches."""
        data, start = self.physics.data, np.array(self.lab.board["qpos"][: self.physics.count])
        part, share = dice.choice(self.parts[-5:]), dice.uniform(0.1, 0.95)
        self._pose(start)
        before = data.geom_xpos[part].copy()
        self._pose(met := start + share * (motion.joints - start))
        place = data.geom_xpos[part].copy()
        way = (place - before) / np.linalg.norm(place - before)
        data.mocap_quat[-1], distance = Rotation.random(rng=dice).as_quat(), 0.25
        while distance > 0:
            data.mocap_pos[-1] = place + distance * way
            if (gap := self._gap(met)) < 1e-5:
                clear = self._gap(start) > 0.001 and self._gap(motion.joints) < -0.0002
                return [*data.mocap_pos[-1], *data.mocap_quat[-1]] if clear else None
            distance -= gap
        return None

    def _pose(self, joints):
        self.physics.data.qpos[: len(joints)] = joints
        mujoco.mj_kinematics(self.physics.model, self.physics.data)

    def _gap(self, joints):
        self._pose(joints)
        model, data = self.physics.model, self.physics.data
        return min(mujoco.mj_geomDistance(model, data, p, self.cube, 1, None) for p in self.parts)
