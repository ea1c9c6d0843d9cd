"""Experts for buttons and handles.

Each expert returns the next unit (one discrete action, such as `MV_UP`). It is built from the
skills of `ExpertScene`. Each skill returns the next unit, or None when it is finished. So
`a or b or c` means "do a until it is finished, then b, then c".

Numbers are in metres, and are tuned for each task's objects. Index 0 of a position is x (right),
1 is y (forward, away from the robot) and 2 is z (up), in Meta-World's world frame. "The tool" is
the point between the fingertips. `slack` is extra position tolerance.
"""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import ExpertScene, Vector, offset

ABOVE_BUTTON_Z_M = 0.305
"""The tool rises to this height before it moves over a button that faces up."""
ABOVE_WALL_Z_M = 0.2
"""The tool passes over the wall at this height or above."""


def button_press_topdown(scene: ExpertScene) -> Unit:
    """Move the closed fingers above the button, and press down."""
    top = offset(scene.item, y=-0.02)  # the arm can barely reach the middle of a far button
    if scene.distance_to(top, "xy") > 0.025:
        return (
            scene.close_gripper()
            or scene.rise_to(ABOVE_BUTTON_Z_M)
            or scene.move_to(top, "xy")
            or Unit.MV_DOWN
        )
    return scene.close_gripper() or Unit.MV_DOWN


def button_press_topdown_wall(scene: ExpertScene) -> Unit:
    """Use the same moves as in the task without the wall."""
    return button_press_topdown(scene)


def button_press(scene: ExpertScene) -> Unit:
    """Line up with the button, and press forward."""
    return _press_forward(scene, scene.item)


def coffee_button(scene: ExpertScene) -> Unit:
    """Line up with the coffee machine's button, and press forward."""
    return _press_forward(scene, offset(scene.item, z=-0.08))


def button_press_wall(scene: ExpertScene) -> Unit:
    """Pass over the wall, go down in front of the button, and press forward."""
    front = offset(scene.item, y=-0.03)
    # The gripper opens only after the wall. From then on, the tool may be further from `front`.
    margin = 0.015 if scene.arm.gripper_closed else 0.05
    if scene.tool[1] < front[1] - margin:  # the hand has not yet passed the wall
        return (
            scene.close_gripper()
            or scene.rise_to(ABOVE_WALL_Z_M)
            or scene.move_to(front, "x")
            or Unit.MV_FWD
        )
    return (
        scene.move_to(front, "x")
        or scene.move_to(front, "z")
        or scene.open_gripper()
        or Unit.MV_FWD
    )


def handle_press(scene: ExpertScene) -> Unit:
    """Press the handle down from above."""
    return _press_down(scene, offset(scene.item, y=-0.01))


def handle_press_side(scene: ExpertScene) -> Unit:
    """Press the sideways handle down from above."""
    return _press_down(scene, scene.item)


def handle_pull(scene: ExpertScene) -> Unit:
    """Grasp the handle, and pull it up."""
    return scene.pick(offset(scene.item, x=0.01, z=-0.04), hover_height=0.08) or Unit.MV_UP


def handle_pull_side(scene: ExpertScene) -> Unit:
    """Grasp the sideways handle, and pull it up."""
    return scene.pick(offset(scene.item, x=-0.012, z=-0.025), hover_height=0.07) or Unit.MV_UP


def _press_forward(scene: ExpertScene, button: Vector) -> Unit:
    """Line up with the button in x and z, and then move forward."""
    return scene.move_to(button, "xz") or Unit.MV_FWD


def _press_down(scene: ExpertScene, handle: Vector) -> Unit:
    """Move the closed fingers to within 3 cm of the handle, seen from above, and then go down."""
    if scene.distance_to(handle, "xy") < 0.03:
        return scene.close_gripper() or Unit.MV_DOWN
    return (
        scene.close_gripper()
        or scene.rise_to(handle[2] + 0.03)
        or scene.move_to(handle, "xy")
        or Unit.MV_DOWN
    )
