"""Experts that slide something over the table."""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import ExpertScene, offset


def push(scene: ExpertScene) -> Unit:
    """Grasp the puck and move it forward. Aim only near the goal, where a camera can judge it."""
    approach = Unit.MV_FWD if scene.tool[1] < 0.73 else None
    aim = scene.carry_to(scene.goal, "x", slack=0.002) or scene.carry_to(scene.goal, "y")
    return scene.pick(scene.item) or approach or aim or Unit.MV_DOWN


def push_back(scene: ExpertScene) -> Unit:
    """Grasp the puck, and slide it back to the goal."""
    return scene.pick(scene.item) or scene.carry_to(scene.goal, "xy") or Unit.MV_DOWN


def push_wall(scene: ExpertScene) -> Unit:
    """Grasp the puck, and slide it around the left end of the wall to the goal."""
    avoid_wall = None
    if scene.tool[1] < 0.81:
        avoid_wall = Unit.MV_LEFT if scene.tool[0] > -0.06 else Unit.MV_FWD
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
    """Press the closed fingers on the plate, at (x, y) from its centre, so that it follows."""
    contact = offset(scene.item, x=x, y=y, z=-0.01)
    if scene.distance_to(contact, "xy") < 0.04 and scene.tool[2] < scene.item[2] + 0.022:
        return None
    return scene.close_gripper() or scene.descend_to(contact, hover_height=0.05) or Unit.MV_DOWN
