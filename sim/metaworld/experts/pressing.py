"""Experts for buttons and handles."""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import Scene, Vector, at


def button_press_topdown(s: Scene) -> Unit:
    top = at(s.item, y=-0.02)  # the arm can barely reach the middle of a far button
    if s.gap(top, "xy") > 0.025:
        return s.close() or s.rise(0.305) or s.move(top, "xy") or Unit.MV_DOWN
    return s.close() or Unit.MV_DOWN


def button_press_topdown_wall(s: Scene) -> Unit:
    return button_press_topdown(s)


def button_press(s: Scene) -> Unit:
    return _press_forward(s, s.item)


def coffee_button(s: Scene) -> Unit:
    return _press_forward(s, at(s.item, z=-0.08))


def button_press_wall(s: Scene) -> Unit:
    front = at(s.item, y=-0.03)
    if s.tool[1] < front[1] - (0.015 if s.arm.gripper_closed else 0.05):  # over the wall
        return s.close() or s.rise(0.2) or s.move(front, "x") or Unit.MV_FWD
    return s.move(front, "x") or s.move(front, "z") or s.open() or Unit.MV_FWD


def handle_press(s: Scene) -> Unit:
    return _press_down(s, at(s.item, y=-0.01))


def handle_press_side(s: Scene) -> Unit:
    return _press_down(s, s.item)


def handle_pull(s: Scene) -> Unit:
    return s.pick(at(s.item, 0.01, z=-0.04), 0.08) or Unit.MV_UP


def handle_pull_side(s: Scene) -> Unit:
    return s.pick(at(s.item, -0.012, z=-0.025), 0.07) or Unit.MV_UP


def _press_forward(s: Scene, button: Vector) -> Unit:
    return s.move(button, "xz") or Unit.MV_FWD


def _press_down(s: Scene, handle: Vector) -> Unit:
    if s.gap(handle, "xy") < 0.03:
        return s.close() or Unit.MV_DOWN
    return s.close() or s.rise(handle[2] + 0.03) or s.move(handle, "xy") or Unit.MV_DOWN
