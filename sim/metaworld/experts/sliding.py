"""Scripted policies, called experts, that slide something over the table.

Each skill of the scene, such as `pick`, returns the next unit, or None when it is finished. So
`a or b` means: do a until it is finished, and then do b. An expert must always return a unit, so
the last one in a chain is what it does until Meta-World reports success.

Lengths are in metres. +x is right, +y is forward and +z is up.
"""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import ExpertScene, offset

PUSH_AIM_Y_M = 0.73
"""In `push`, the arm goes straight forward until here, and only then corrects sideways."""
PAST_WALL_Y_M = 0.81
"""In `push_wall`, the tool has passed the wall from here on."""
LEFT_OF_WALL_X_M = -0.06
"""In `push_wall`, the tool can pass the wall's left end here."""
PLATE_CONTACT_RADIUS_M = 0.04
"""The fingers press on the plate if they are this near to the contact point, horizontally."""
PLATE_CONTACT_HEIGHT_M = 0.022
"""The fingers press on the plate if the tool is less than this above the plate's position."""


def push(scene: ExpertScene) -> Unit:
    """Grasp the puck and move it forward.

    The sideways error is corrected only near the goal, where the pictures show it clearly.
    """
    approach = Unit.MV_FWD if scene.tool[1] < PUSH_AIM_Y_M else None
    aim = scene.carry_to(scene.goal, "x", slack=0.002) or scene.carry_to(scene.goal, "y")
    return scene.pick(scene.item) or approach or aim or Unit.MV_DOWN


def push_back(scene: ExpertScene) -> Unit:
    """Grasp the puck, and slide it back to the goal."""
    return scene.pick(scene.item) or scene.carry_to(scene.goal, "xy") or Unit.MV_DOWN


def push_wall(scene: ExpertScene) -> Unit:
    """Grasp the puck, and slide it around the left end of the wall to the goal."""
    avoid_wall = None
    if scene.tool[1] < PAST_WALL_Y_M:
        avoid_wall = Unit.MV_LEFT if scene.tool[0] > LEFT_OF_WALL_X_M else Unit.MV_FWD
    return scene.pick(scene.item) or avoid_wall or scene.carry_to(scene.goal, "xy") or Unit.MV_DOWN


def sweep(scene: ExpertScene) -> Unit:
    """Grasp the block, and slide it to the edge of the table."""
    return scene.pick(scene.item) or scene.carry_to(scene.goal, "xy") or Unit.RELEASE


def sweep_into(scene: ExpertScene) -> Unit:
    """Grasp the block, slide it to the hole, and lower it in."""
    return scene.pick(scene.item) or scene.carry_to(scene.goal, "xy") or Unit.MV_DOWN


def soccer(scene: ExpertScene) -> Unit:
    """Grasp the ball, line it up with the goal, and move forward."""
    return (
        scene.pick(offset(scene.item, z=-0.012), hover_height=0.07)
        or scene.carry_to(scene.goal, "x")
        or Unit.MV_FWD
    )


def coffee_pull(scene: ExpertScene) -> Unit:
    """Grasp the mug, and slide it to the goal."""
    return (
        scene.pick(offset(scene.item, z=0.04), hover_height=0.07)
        or scene.carry_to(scene.goal, "xy")
        or Unit.MV_DOWN
    )


def coffee_push(scene: ExpertScene) -> Unit:
    """Use the same moves as `coffee_pull`, which slides the mug to any goal."""
    return coffee_pull(scene)


def plate_slide(scene: ExpertScene) -> Unit:
    """Press on the plate, line it up with the cabinet, and slide it forward."""
    return _press_plate(scene) or scene.carry_to(scene.goal, "x") or Unit.MV_FWD


def plate_slide_side(scene: ExpertScene) -> Unit:
    """Press on the plate, line it up with the cabinet, and slide it to the left."""
    return _press_plate(scene) or scene.carry_to(scene.goal, "y") or Unit.MV_LEFT


def plate_slide_back(scene: ExpertScene) -> Unit:
    """Press on the near side of the plate, and slide it back to the goal."""
    return (
        _press_plate(scene, y=-0.03)
        or scene.carry_to(scene.goal, "y")
        or scene.carry_to(scene.goal, "x")
        or Unit.STILL
    )


def plate_slide_back_side(scene: ExpertScene) -> Unit:
    """Press on the right side of the plate, and slide it to the right."""
    return _press_plate(scene, x=0.025) or Unit.MV_RIGHT


def _press_plate(scene: ExpertScene, x: float = 0, y: float = 0) -> Unit | None:
    """Press the closed fingers on the plate, so that the plate moves with them.

    They press at (x, y) from its centre. Return None once they do.
    """
    contact = offset(scene.item, x=x, y=y, z=-0.01)
    is_over_contact = scene.distance_to(contact, "xy") < PLATE_CONTACT_RADIUS_M
    if is_over_contact and scene.tool[2] < scene.item[2] + PLATE_CONTACT_HEIGHT_M:
        return None
    return scene.close_gripper() or scene.descend_to(contact, hover_height=0.05) or Unit.MV_DOWN
