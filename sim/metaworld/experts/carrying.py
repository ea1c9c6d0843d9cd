"""Experts that reach a point, or pick something up and carry it.

Each expert returns the next unit (one discrete action, such as `MV_UP`). It is built from the
skills of `ExpertScene`. Each skill returns the next unit, or None when it is finished. So
`a or b or c` means "do a until it is finished, then b, then c".

Numbers are in metres, and are tuned for each task's objects. Index 0 of a position is x (right),
1 is y (forward, away from the robot) and 2 is z (up), in Meta-World's world frame. "The tool" is
the point between the fingertips. `slack` is extra position tolerance.
"""

import numpy as np

from showharness import Unit
from showharness.sim.metaworld.experts.scene import ExpertScene, Vector, offset

REACH_AIM_Y_M = 0.8
"""In `reach`, the tool moves straight forward to this y before it aims at the goal."""
REACH_APPROACH_Z_M = 0.28
"""In `reach`, the tool rises to this height before it moves forward."""
PICK_PLACE_AIM_Y_M = 0.83
"""In `pick_place`, the tool carries the puck straight forward to this y before it aims."""
PICK_PLACE_CARRY_Z_M = 0.045
"""In `pick_place`, the tool rises to this height before it moves forward."""
PAST_WALL_Y_M = 0.81
"""At this y, the tool has passed the wall."""
ABOVE_WALL_Z_M = 0.16
"""The tool passes over the wall at this height or above."""
ABOVE_HOLE_Z_M = 0.07
"""With the tool at this height, the puck is out of the hole."""
BIN_GRIP_MIN_Y_M = 0.685
BIN_GRIP_MAX_Y_M = 0.715
"""Between these two values of y, the open fingers fit in the bin."""
ABOVE_BINS_Z_M = 0.11
"""The cube passes over the walls of the bins at this height or above."""
HAMMER_CARRY_Z_M = 0.05
"""The tool lifts the hammer to this height before it aims at the nail."""


def reach(scene: ExpertScene) -> Unit:
    """Approach the goal from above, where both cameras on the hand can see it."""
    if scene.tool[1] < REACH_AIM_Y_M:
        return scene.rise_to(REACH_APPROACH_Z_M) or Unit.MV_FWD
    return scene.move_to(scene.goal, "xy", slack=0.004) or scene.move_to(scene.goal) or Unit.STILL


def pick_place(scene: ExpertScene) -> Unit:
    """Carry the puck one axis at a time, because that is easier to learn than the shortest path."""
    pick = scene.pick(scene.item)
    if pick:
        return pick
    if scene.tool[1] < PICK_PLACE_AIM_Y_M:
        return scene.rise_to(PICK_PLACE_CARRY_Z_M) or Unit.MV_FWD
    return (
        scene.carry_to(scene.goal, "x", slack=0.006)
        or scene.carry_to(scene.goal, "z")
        or scene.carry_to(scene.goal)
        or Unit.STILL
    )


def peg_insert_side(scene: ExpertScene) -> Unit:
    """Grasp the peg, line it up with the hole, and push it in to the left."""
    aim = scene.carry_to(scene.goal, "z") or scene.carry_to(scene.goal, "y")
    return scene.pick(offset(scene.item, z=-0.005)) or aim or Unit.MV_LEFT


def reach_wall(scene: ExpertScene) -> Unit:
    """Pass over the wall, and move to the goal."""
    return _over_wall(scene) or scene.move_to(scene.goal) or Unit.STILL


def pick_place_wall(scene: ExpertScene) -> Unit:
    """Grasp the puck, and carry it over the wall to the goal."""
    return scene.pick(scene.item) or _over_wall(scene) or scene.carry_to(scene.goal) or Unit.STILL


def _over_wall(scene: ExpertScene) -> Unit | None:
    """Rise and move forward until the tool has passed the wall."""
    if scene.tool[1] < PAST_WALL_Y_M:
        return scene.rise_to(ABOVE_WALL_Z_M) or Unit.MV_FWD
    return None


def pick_out_of_hole(scene: ExpertScene) -> Unit:
    """Grasp the puck, lift it out of the hole, and carry it to the goal."""
    return (
        scene.pick(scene.item, hover_height=0.15)
        or scene.rise_to(ABOVE_HOLE_Z_M)
        or scene.carry_to(scene.goal)
        or Unit.STILL
    )


def bin_picking(scene: ExpertScene) -> Unit:
    """Grasp the cube, and set it down in the other bin."""
    # The open fingers fit only near the middle of the bin. Closing them pulls the cube in.
    grip_y = float(np.clip(scene.item[1], BIN_GRIP_MIN_Y_M, BIN_GRIP_MAX_Y_M))
    grip = offset(scene.item, y=grip_y - scene.item[1])
    pick = scene.pick(grip, hover_height=0.1)
    return pick or _set_down(scene, scene.goal, height=ABOVE_BINS_Z_M, slack=0.01)


def basketball(scene: ExpertScene) -> Unit:
    """Grasp the ball, carry it above the hoop, and lower it through."""
    above_hoop = offset(scene.goal, z=0.06)
    return (
        scene.pick(offset(scene.item, z=-0.012), hover_height=0.07)
        or scene.rise_to(above_hoop[2])
        or scene.carry_to(above_hoop, "xy")
        or Unit.MV_DOWN
    )


def box_close(scene: ExpertScene) -> Unit:
    """Pick up the lid by its handle, and set it down on the box."""
    handle = offset(scene.item, z=0.03)
    # The handle is thinner than the gap between the closed fingers. It hangs on the fingers and
    # is not pinched, so `scene.holds_at` would be false.
    if scene.arm.gripper_closed and scene.distance_to(handle) < 0.04:
        return _set_down(scene, scene.goal, height=scene.goal[2] + 0.02)
    return scene.open_gripper() or scene.descend_to(handle, hover_height=0.06) or Unit.GRASP


def shelf_place(scene: ExpertScene) -> Unit:
    """Grasp the block, raise it to the shelf's height, and move it forward onto the shelf."""
    return (
        scene.pick(scene.item)
        or scene.carry_to(scene.goal, "x")
        or scene.rise_to(scene.goal[2] - 0.01)
        or Unit.MV_FWD
    )


def hand_insert(scene: ExpertScene) -> Unit:
    """Grasp the block, carry it over the hole, and lower it in."""
    return scene.pick(scene.item) or scene.carry_to(scene.goal, "xy") or Unit.MV_DOWN


def assembly(scene: ExpertScene) -> Unit:
    """Grasp the ring's handle, and lower the ring over the peg."""
    over_peg = offset(scene.goal, x=0.13)  # the ring is 13 cm to the left of the handle's end
    pick = scene.pick(offset(scene.item, x=-0.02))
    return pick or _set_down(scene, over_peg, height=scene.goal[2] + 0.03)


def disassemble(scene: ExpertScene) -> Unit:
    """Grasp the ring's handle, and lift the ring off the peg."""
    return scene.pick(offset(scene.item, x=-0.02), hover_height=0.1) or Unit.MV_UP


def peg_unplug_side(scene: ExpertScene) -> Unit:
    """Grasp the peg, and pull it out to the right."""
    return scene.pick(offset(scene.item, x=-0.01, z=-0.01), hover_height=0.07) or Unit.MV_RIGHT


def hammer(scene: ExpertScene) -> Unit:
    """Grasp the hammer, line its head up with the nail, and push forward."""
    # The hammer's head is 16 cm to the right of `scene.item`, so aim 16 cm left of the nail.
    before_nail = offset(scene.goal, x=-0.16)
    return (
        scene.pick(offset(scene.item, x=-0.01, z=-0.012))
        or scene.rise_to(HAMMER_CARRY_Z_M)
        or scene.carry_to(before_nail, "xz")
        or Unit.MV_FWD
    )


def stick_push(scene: ExpertScene) -> Unit:
    """Grasp the stick, line it up with the thermos, and push to the right."""
    thermos = offset(scene.second_item, z=-0.03)
    far_from_thermos = scene.second_item[0] - scene.item[0] > 0.1
    aim = scene.carry_to(thermos, "yz") if far_from_thermos else None
    return scene.pick(offset(scene.item, x=0.01)) or aim or Unit.MV_RIGHT


def stick_pull(scene: ExpertScene) -> Unit:
    """Grasp the stick, put it through the thermos's handle, and drag the thermos to the goal."""
    pick = scene.pick(offset(scene.item, x=-0.03))
    if pick:
        return pick
    if scene.second_item[0] - scene.item[0] > 0.04:  # the stick is not yet through the handle
        return scene.carry_to(offset(scene.second_item, z=-0.015), "yz") or Unit.MV_RIGHT
    return scene.reduce_error(scene.goal - scene.second_item, "xy") or Unit.MV_RIGHT


def _set_down(scene: ExpertScene, destination: Vector, height: float, slack: float = 0) -> Unit:
    """Carry the item at `height` or above until it is over `destination`, then lower it."""
    slide = scene.carry_to(destination, "xy", slack)
    if slide:
        return Unit.MV_UP if scene.item[2] < height else slide
    return Unit.MV_DOWN
