"""Experts for things on a hinge or a rail: doors, drawers, windows, faucets, a dial, a lever.

Each expert returns the next unit (one discrete action, such as `MV_UP`). It is built from the
skills of `ExpertScene`. Each skill returns the next unit, or None when it is finished. So
`a or b or c` means "do a until it is finished, then b, then c".

Numbers are in metres, and are tuned for each task's objects. Index 0 of a position is x (right),
1 is y (forward, away from the robot) and 2 is z (up), in Meta-World's world frame. "The tool" is
the point between the fingertips. `slack` is extra position tolerance.

Most of these experts have two phases, and the code tests for the second phase first: if the tool is
already in position at the handle, push or pull. Otherwise, bring the tool to that position.
"""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import ExpertScene, offset


def door_open(scene: ExpertScene) -> Unit:
    """Lower the closed fingers behind the handle, and pull the handle left and back."""
    hook = offset(scene.item, x=0.01, y=0.02, z=-0.02)
    if scene.distance_to(hook, "xy") < 0.06 and scene.tool[2] < hook[2] + 0.025:
        return scene.move_to(offset(scene.item, x=-0.05, y=-0.02), "xy") or Unit.MV_LEFT
    return (
        scene.close_gripper()
        or scene.descend_to(hook, hover_height=0.09, slack=0.005)
        or Unit.MV_BACK
    )


def drawer_open(scene: ExpertScene) -> Unit:
    """Lower the open fingers at the handle, and pull the handle back."""
    hook = offset(scene.item, z=-0.045)
    over_handle = scene.distance_to(hook, "x") < 0.04 and scene.distance_to(hook, "y") < 0.035
    if over_handle and scene.tool[2] < hook[2] + 0.02:
        return Unit.MV_BACK
    return (
        scene.open_gripper()
        or scene.descend_to(hook, hover_height=0.09, low_radius=0.025)
        or Unit.MV_BACK
    )


def drawer_close(scene: ExpertScene) -> Unit:
    """Go down in front of the drawer, and push it forward."""
    front = offset(scene.item, y=-0.07, z=-0.06)
    if scene.tool[2] < front[2] + 0.025 and scene.tool[1] < scene.item[1] + 0.02:
        return scene.move_to(front, "x", slack=0.03) or Unit.MV_FWD
    return scene.descend_to(front, hover_height=0.09, slack=0.015) or Unit.MV_FWD


def window_open(scene: ExpertScene) -> Unit:
    """Push the window's handle to the right."""
    return _slide_window(scene, +1) or Unit.MV_RIGHT


def window_close(scene: ExpertScene) -> Unit:
    """Push the window's handle to the left."""
    return _slide_window(scene, -1) or Unit.MV_LEFT


def _slide_window(scene: ExpertScene, direction: int) -> Unit | None:
    """Go beside the handle, ready to push it to the right (`direction` +1) or the left (-1)."""
    beside = offset(scene.item, x=-0.05 * direction, y=-0.03, z=-0.08)
    handle_ahead = direction * (scene.item[0] - scene.tool[0])  # along the direction of the push
    if scene.distance_to(beside, "y") < 0.03 and handle_ahead > -0.015:
        return scene.move_to(beside, "yz", slack=0.005)
    return scene.move_to(beside, "xz", slack=0.005) or scene.move_to(beside, "y")


def door_close(scene: ExpertScene) -> Unit:
    """Push the door toward its closed position. The hand starts behind the open door."""
    return scene.close_gripper() or scene.reduce_error(scene.goal - scene.item, "xy") or Unit.MV_FWD


def door_lock(scene: ExpertScene) -> Unit:
    """Lower the tool onto the lock's knob, and push the knob down and to the left."""
    knob = offset(scene.item, x=-0.01, y=-0.02, z=-0.02)
    if scene.distance_to(knob, "xy") < 0.03 and scene.tool[2] < knob[2] + 0.04:
        return scene.move_to(offset(knob, x=-0.03, z=-0.05), "xz") or Unit.MV_DOWN
    return scene.open_gripper() or scene.descend_to(knob, hover_height=0.07) or Unit.MV_DOWN


def door_unlock(scene: ExpertScene) -> Unit:
    """Go to the left of the lock's knob, and push it to the right."""
    beside = offset(scene.item, x=-0.04, y=-0.02, z=-0.05)
    if scene.distance_to(beside, "y") < 0.02 and scene.tool[0] < scene.item[0] + 0.01:
        return scene.move_to(offset(scene.item, x=0.03, y=-0.02, z=-0.03), "xz") or Unit.MV_RIGHT
    return (
        scene.close_gripper()
        or scene.move_to(beside, "xz")
        or scene.move_to(beside, "y")
        or Unit.MV_RIGHT
    )


def faucet_open(scene: ExpertScene) -> Unit:
    """Push the faucet's handle to the right."""
    return _turn_faucet(scene, +1) or Unit.MV_RIGHT


def faucet_close(scene: ExpertScene) -> Unit:
    """Push the faucet's handle to the left."""
    return _turn_faucet(scene, -1) or Unit.MV_LEFT


def _turn_faucet(scene: ExpertScene, direction: int) -> Unit | None:
    """Go beside the handle, and push it to the right (`direction` +1) or the left (-1)."""
    beside = offset(scene.item, x=-0.04 * direction, y=0.01, z=-0.01)
    handle_ahead = direction * (scene.item[0] - scene.tool[0])  # along the direction of the push
    if scene.distance_to(beside, "yz") < 0.035 and -0.01 < handle_ahead < 0.06:
        return scene.move_to(offset(scene.item, x=0.04 * direction, y=0.02, z=-0.01))
    return scene.close_gripper() or scene.descend_to(beside, hover_height=0.05)


def dial_turn(scene: ExpertScene) -> Unit:
    """Put the closed fingers on the dial's rim, and drag the rim to the left."""
    rim = offset(scene.item, x=0.04, y=0.02, z=0.05)
    if scene.distance_to(rim, "xy") < 0.05 and scene.tool[2] < rim[2] + 0.015:
        return scene.move_to(offset(rim, x=-0.06, y=0.005), "xy") or Unit.MV_LEFT
    return scene.close_gripper() or scene.descend_to(rim, hover_height=0.06) or Unit.MV_LEFT


def lever_pull(scene: ExpertScene) -> Unit:
    """Lift the ball at the end of the lever, and follow the ball forward while it rises.

    The fingers do not grasp the ball. It rests on the ledge of the hand, above the fingers.
    """
    _, ball_ahead, ball_above = scene.item - scene.tool  # from the tool, along y and z
    prepare = scene.close_gripper() or scene.move_to(scene.item, "x")
    if prepare:
        return prepare
    if ball_ahead > 0.1 and ball_above < 0.14:  # the hand is not yet low enough to go under it
        return Unit.MV_DOWN
    return Unit.MV_FWD if ball_ahead > 0.07 else Unit.MV_UP
