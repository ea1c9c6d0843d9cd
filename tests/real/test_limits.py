"""The safety layer, over arms that move only in memory."""

import math
from collections import Counter
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from showharness import Unit
from showharness.interpreters.arms import Refusal
from showharness.interpreters.arms.dry_run import DryRunDriver
from showharness.interpreters.arms.franka import FrankaSettings
from showharness.interpreters.arms.piper import PiperSettings, piper_chain
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.interpreter import Interpreter, StepSize
from showharness.interpreters.limits import SafetyLimits, Workspace
from showharness.interpreters.rig.hardware import make_envelope
from showharness.sim.tabletop.scene import MJCF_FOLDER

FRANKA, PIPER = FrankaSettings(driver="franky"), PiperSettings(driver="piper")
UNITS = [unit for unit in Unit if unit is not Unit.DONE]
REASONS = ("x =", "y =", "z =", "min_radius", "max_tilt", "max_step", "max_joint", "cannot reach")
OF_THE_HAND = ("base_radius", "hand's body")
"""test_hand.py reaches these."""


def ghost(settings, chain, limits, table_z=0.0):
    start = SimpleNamespace(chain=chain, joints=lambda: chain.ready, width=lambda: 0.08)
    start.impossible_units, start.force = frozenset(), lambda: None
    return RealArm(DryRunDriver(settings, start), settings, limits, table_z)


def margins(target, settings, box, limits):
    """How far inside each limit a setpoint is, worked out without the product's code."""
    half = settings.opening / 2 + 0.012
    corners = [(x, y, 0.01) for x in (-0.012, 0.012) for y in (-half, half)]
    *tips, down = target.rotation.apply([*corners, (0, 0, 1)])
    tips = tips + target.position
    low = tips.min(axis=0) - (*box.low[:2], limits.table_clearance)
    radius = math.hypot(*target.position[:2]) - limits.min_radius
    tilt = math.radians(limits.max_tilt_degrees) - math.acos(min(1, -down[2]))
    return np.array([*low, *(box.high - tips.max(axis=0)), radius, tilt / 10])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "chain", "table_z", "box", "radius"),
    [
        (FRANKA, FRANKA.chain(), 0.1, Workspace((0.33, -0.2, 0), (0.6, 0.2, 0.35)), 0.4),
        (PIPER, piper_chain((1, 8, 2)), -0.08, Workspace((0.15, -0.2, 0), (0.4, 0.2, 0.22)), 0.22),
    ],
    ids=["franka", "piper"],
)
def test_100_000_random_units_stay_inside_every_limit_and_reach_each(
    settings, chain, table_z, box, radius
):
    """Half on each arm."""
    limits = SafetyLimits(min_radius=radius, max_step=0.035, max_joint_change_degrees=30)
    arm, rng = ghost(settings, chain, limits, table_z), np.random.default_rng(0)
    interpreter = Interpreter(arm, make_envelope(arm, box, limits), heading=0.3)
    nearest, refusals, made = np.full(8, np.inf), Counter(), 0
    assert margins(interpreter.setpoint, settings, box, limits).min() > 0
    for unit, scale in zip(
        rng.choice(len(UNITS), 50_000), rng.choice([0.5, 1, 1, 2], 50_000), strict=True
    ):
        unit, step, before = UNITS[unit], StepSize().scaled(scale), arm.driver.joints()
        plan = interpreter.plan(unit, step)
        target = interpreter.target(unit, step) if isinstance(plan, Refusal) else plan.target
        room = margins(target, settings, box, limits)
        if isinstance(plan, Refusal):
            (why,) = (reason for reason in REASONS + OF_THE_HAND if reason in plan.reason)
            refusals[why] += 1
            assert why not in REASONS[:5] or room.min() < 0.015  # what the path can bulge by
            assert why != "max_step" or scale == 2
            continue
        interpreter.start(plan)
        made, nearest, joints = made + 1, np.minimum(nearest, room), arm.driver.joints()
        assert room.min() > -1e-8
        assert np.abs(joints - before).max() <= math.radians(30)
        assert ((chain.low - 1e-6 <= joints) & (joints <= chain.high + 1e-6)).all()
        assert not (unit.translation and scale == 2)
    assert nearest.max() < 0.002
    assert refusals.keys() >= set(REASONS)
    assert made > 30_000


@pytest.mark.parametrize(
    ("name", "settings", "chain"),
    [("franka", FRANKA, FRANKA.chain()), ("piper", PIPER, piper_chain((1, 6, 3)))],
)
def test_the_tool_is_where_mujoco_has_it_and_no_part_exceeds_the_speed(name, settings, chain):
    model = mujoco.MjModel.from_xml_path(str(MJCF_FOLDER / f"{name}.xml"))
    data, rng, arm = (
        mujoco.MjData(model),
        np.random.default_rng(0),
        ghost(settings, chain, SafetyLimits()),
    )

    def tool(joints):
        data.qpos[: len(joints)] = joints
        mujoco.mj_kinematics(model, data)
        return data.site("tool").xpos.copy(), Rotation.from_matrix(
            data.site("tool").xmat.reshape(3, 3)
        )

    for joints in rng.uniform(chain.low, chain.high, (50, len(chain.low))):
        (position, rotation), ours = tool(joints), arm.pose_at(joints)
        assert ours.position == pytest.approx(position, abs=1e-6)
        assert (ours.rotation.inv() * rotation).magnitude() < 1e-5
        change = (joints - chain.ready) / 10
        path = [tool(chain.ready + share * change)[0] for share in np.linspace(0, 1, 51)]
        seconds = arm.plan_joints(chain.ready + change).seconds
        assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() * 50 / seconds < 0.102
        assert np.degrees(np.abs(change).max()) / seconds <= 45.001


@pytest.mark.hardware
@pytest.mark.parametrize(("firmware", "flag"), [((1, 6, 2), 0), ((1, 6, 3), 1)])
def test_each_firmwares_table_is_the_sdks(firmware, flag):
    from piper_sdk import C_PiperForwardKinematics

    chain, theirs = piper_chain(firmware), C_PiperForwardKinematics(flag)
    for joints in np.random.default_rng(0).uniform(chain.low, chain.high, (50, 6)):
        flange = theirs.CalFK(joints.tolist())[-1][:3]
        assert 1000 * chain.frames(joints)[-1, :3, 3] == pytest.approx(flange, abs=0.01)


def test_a_turn_whose_ends_are_clear_is_refused_if_its_middle_is_not():
    arm = ghost(FRANKA, FRANKA.chain(), SafetyLimits())
    free = Interpreter(
        arm, make_envelope(arm, Workspace((-1, -1, 0), (1, 1, 1)), SafetyLimits()), 0
    )
    free.start(free.plan(Unit.RT_YAW_CW, StepSize(radians=0.49)))  # 15° short of widest, at 13°
    widest = math.hypot(0.052, 0.012)
    ends = widest * math.cos(math.radians(15))
    box = Workspace((-1, -1, 0), (1, (ends + widest) / 2, 1))
    plan = Interpreter(arm, make_envelope(arm, box, SafetyLimits()), 0).plan(
        Unit.RT_YAW_CCW, StepSize(radians=0.52)
    )
    assert "y = " in plan.reason


def test_an_arm_that_skids_along_an_obstacle_has_stopped_short():
    arm = ghost(FRANKA, FRANKA.chain(), SafetyLimits())
    arm.driver.move = lambda *_: None
    arm.start(arm.plan_joints(arm.driver.joints() + np.eye(7)[1] / 20))
    while arm.moving():  # if stirring counted as progress, this would end in a Fault
        arm.driver._joints = arm.driver.joints() + np.eye(7)[5] / 1000
    assert arm.driver.joints()[1] == arm.driver.chain.ready[1]
