"""Units against the simulator's own state and pictures."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from showharness import Decision, Unit
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.props import CUBE
from showharness.sim.tabletop.spec import BUILT_IN_RIGS

RIGS = [("sim-franka", "lift"), ("sim-piper", "lift"), ("sim-piper-dual", "handover")]
# The built-in rigs' cameras look along +x, so forward is +x and left is +y.
SHIFTS = {
    Unit.MV_FWD: (1, 0, 0),
    Unit.MV_BACK: (-1, 0, 0),
    Unit.MV_LEFT: (0, 1, 0),
    Unit.MV_RIGHT: (0, -1, 0),
    Unit.MV_UP: (0, 0, 1),
    Unit.MV_DOWN: (0, 0, -1),
}
# Where fingertips that point down swing to, and the way a turn goes as seen from above.
SWINGS = {
    Unit.RT_ROLL_LEFT: (0, 1, 0),
    Unit.RT_ROLL_RIGHT: (0, -1, 0),
    Unit.RT_PITCH_FWD: (1, 0, 0),
    Unit.RT_PITCH_BACK: (-1, 0, 0),
}
AXES = {unit: np.cross((0, 0, -1), swing) for unit, swing in SWINGS.items()}
AXES |= {Unit.RT_YAW_CCW: (0, 0, 1), Unit.RT_YAW_CW: (0, 0, -1)}


def tools(rig):
    sites = [rig.simulator.world.data.site(f"{arm.name}/tool") for arm in rig.simulator.arms]
    return [(site.xpos.copy(), Rotation.from_matrix(site.xmat.reshape(3, 3))) for site in sites]


def press(session, *units):
    return [session.step(Decision((unit,))) for unit in units][-1]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "task"), RIGS)
@pytest.mark.parametrize("metres", [0.01, 0.02, 0.04])
def test_a_random_walk_stays_within_2_mm_and_1_degree_of_its_units(name, task, metres):
    """Both for each move and added up since the start, and a refusal moves nothing."""
    units, rng, made = [*SHIFTS, *AXES], np.random.default_rng(0), set()
    with open_rig(name, task) as rig:
        rig.cameras.clear()
        for seed in range(8):
            session = Session(rig, seed, StepSize(metres))
            ideal = tools(rig)
            for _ in range(20):
                before = tools(rig)
                action = tuple(units[rng.integers(len(units))] for _ in before)
                if min(position[2] for position, _ in before) < 0.1 + metres:  # keep off the props
                    action = tuple(Unit.STILL if u is Unit.MV_DOWN else u for u in action)
                move = session.step(Decision(action))
                if move.result == "blocked" and len(action) == 2:  # the hands have met
                    break
                assert move.result in ("ok", "refused")
                made |= set(move.executed)
                for arm, (unit, now) in enumerate(zip(move.executed, tools(rig), strict=True)):
                    shift = metres * np.array(SHIFTS.get(unit, (0, 0, 0)))
                    turn = Rotation.from_rotvec(15 * np.array(AXES.get(unit, (0, 0, 0))), True)
                    for position, rotation in (before[arm], ideal[arm]):
                        assert np.linalg.norm(now[0] - position - shift) < 0.002
                        assert np.degrees((now[1].inv() * turn * rotation).magnitude()) < 1
                    ideal[arm] = ideal[arm][0] + shift, turn * ideal[arm][1]
    assert made >= set(units)


def red_blob(picture):
    """The column, row and area of the cube."""
    red, green = picture[..., 0].astype(int), picture[..., 1].astype(int)
    rows, columns = np.nonzero(red > 3 * green + 20)
    return columns.mean(), rows.mean(), len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sim-franka", "sim-piper"])
@pytest.mark.parametrize("camera", ["[-0.46, 0.0, 0.42]", "[0.03, 0.5, 0.42]"])
def test_left_is_left_and_forward_is_away_in_the_pictures(name, camera, tmp_path):
    file = tmp_path / "rig.toml"
    file.write_text(BUILT_IN_RIGS[name].read_text().replace("[-0.46, 0.0, 0.42]", camera))
    with open_rig(file, "lift") as rig:
        session = Session(rig, seed=2)
        rig.simulator.world.place(CUBE, rig.interpreters[0].setpoint.position[:2])
        rig.simulator.world.refresh()

        def travel(view, unit, back):
            start = red_blob(session.observe().images[view])
            press(session, unit, unit)
            end = red_blob(session.observe().images[view])
            press(session, back, back)
            return np.subtract(end, start)

        # The table slides the other way under the wrist camera.
        right, down, _ = travel("wrist", Unit.MV_LEFT, Unit.MV_RIGHT)
        assert right > 3 * abs(down)
        right, down, _ = travel("wrist", Unit.MV_FWD, Unit.MV_BACK)
        assert down > 3 * abs(right)
        while not rig.succeeded():
            press(session, *rig.expert(StepSize()))
        # The cube in the hand goes with it.
        right, down, _ = travel("scene", Unit.MV_LEFT, Unit.MV_RIGHT)
        assert -right > 3 * abs(down)
        right, down, growth = travel("scene", Unit.MV_FWD, Unit.MV_BACK)
        assert -down > 3 * abs(right)
        if camera.startswith("[-"):  # from the side, a finger hides part of the cube
            assert growth < 0


def test_a_move_out_of_the_workspace_is_refused_with_its_reason(franka):
    session = Session(franka)
    move = press(session, *[Unit.MV_LEFT] * 15)
    assert (move.result, move.executed) == ("refused", (Unit.STILL,))
    assert "MV_LEFT: y = " in move.reason
    assert "outside the workspace" in move.reason
    assert 0.23 < tools(franka)[0][0][1] <= 0.2501
    assert press(session, Unit.MV_RIGHT).result == "ok"


def test_a_pose_beyond_the_joint_limits_is_refused():
    with open_rig("sim-piper", "lift") as rig:
        move = press(Session(rig), *[Unit.RT_YAW_CW] * 10)
        assert move.result == "refused"
        assert "joints cannot reach" in move.reason
        assert abs(np.degrees(rig.interpreters[0].arm.state().joints[5])) <= 120.1


def test_a_blocked_move_resyncs_the_setpoint(franka):
    session = Session(franka)
    x, y, _ = tools(franka)[0][0]
    franka.simulator.world.place(CUBE, (x, y + 0.045))  # under a finger
    assert press(session, *[Unit.MV_DOWN] * 7).result == "blocked"
    low = tools(franka)[0][0][2]
    assert press(session, Unit.MV_UP).result == "ok"
    assert tools(franka)[0][0][2] - low == pytest.approx(0.02, abs=0.002)


def test_a_grasp_holds_by_friction_alone(franka):
    session = Session(franka)
    while not franka.succeeded():
        press(session, *franka.expert(StepSize()))
    assert 0.034 < session.observe().arm_states[0].gripper_width < 0.043  # the cube, turned or not
    franka.simulator.world.model.geom_friction[:] = 1e-5
    press(session, Unit.STILL, Unit.STILL)
    assert franka.simulator.world.position(CUBE)[2] < 0.02
