"""Experts that reach, or pick something up and carry it."""

import numpy as np

from showharness import Unit
from showharness.sim.metaworld.experts.scene import Scene, Vector, at


def reach(s: Scene) -> Unit:
    """From above, where both cameras on the hand see the goal."""
    if s.tool[1] < 0.8:
        return s.rise(0.28) or Unit.MV_FWD
    return s.move(s.goal, "xy", 0.004) or s.move(s.goal) or Unit.STILL


def pick_place(s: Scene) -> Unit:
    """One axis at a time, which is easier to learn from pictures than the shortest way."""
    if unit := s.pick(s.item):
        return unit
    if s.tool[1] < 0.83:
        return s.rise(0.045) or Unit.MV_FWD
    return s.carry(s.goal, "x", 0.006) or s.carry(s.goal, "z") or s.carry(s.goal) or Unit.STILL


def peg_insert_side(s: Scene) -> Unit:
    aim = s.carry(s.goal, "z") or s.carry(s.goal, "y")
    return s.pick(at(s.item, z=-0.005)) or aim or Unit.MV_LEFT


def reach_wall(s: Scene) -> Unit:
    return _over_wall(s) or s.move(s.goal) or Unit.STILL


def pick_place_wall(s: Scene) -> Unit:
    return s.pick(s.item) or _over_wall(s) or s.carry(s.goal) or Unit.STILL


def _over_wall(s: Scene) -> Unit | None:
    return (s.rise(0.16) or Unit.MV_FWD) if s.tool[1] < 0.81 else None


def pick_out_of_hole(s: Scene) -> Unit:
    return s.pick(s.item, 0.15) or s.rise(0.07) or s.carry(s.goal) or Unit.STILL


def bin_picking(s: Scene) -> Unit:
    """The open fingers only fit near the middle of the bin, and they draw the cube in."""
    grip = at(s.item, y=float(np.clip(s.item[1], 0.685, 0.715)) - s.item[1])
    return s.pick(grip, 0.1) or _set_down(s, s.goal, 0.11, slack=0.01)


def basketball(s: Scene) -> Unit:
    hoop = at(s.goal, z=0.06)
    return (
        s.pick(at(s.item, z=-0.012), 0.07) or s.rise(hoop[2]) or s.carry(hoop, "xy") or Unit.MV_DOWN
    )


def box_close(s: Scene) -> Unit:
    """The lid's handle is thinner than the gap between the closed fingers, and hangs on them."""
    handle = at(s.item, z=0.03)
    if s.arm.gripper_closed and s.gap(handle) < 0.04:
        return _set_down(s, s.goal, s.goal[2] + 0.02)
    return s.open() or s.land(handle, 0.06) or Unit.GRASP


def shelf_place(s: Scene) -> Unit:
    return s.pick(s.item) or s.carry(s.goal, "x") or s.rise(s.goal[2] - 0.01) or Unit.MV_FWD


def hand_insert(s: Scene) -> Unit:
    return s.pick(s.item) or s.carry(s.goal, "xy") or Unit.MV_DOWN


def assembly(s: Scene) -> Unit:
    """The ring's middle is 13 cm to the left of the handle's end."""
    over_peg = at(s.goal, 0.13)
    return s.pick(at(s.item, -0.02)) or _set_down(s, over_peg, s.goal[2] + 0.03)


def disassemble(s: Scene) -> Unit:
    return s.pick(at(s.item, -0.02), 0.1) or Unit.MV_UP


def peg_unplug_side(s: Scene) -> Unit:
    return s.pick(at(s.item, -0.01, z=-0.01), 0.07) or Unit.MV_RIGHT


def hammer(s: Scene) -> Unit:
    """The head is 16 cm to the right of the point that Meta-World reports."""
    before_nail = at(s.goal, -0.16)
    return (
        s.pick(at(s.item, -0.01, z=-0.012))
        or s.rise(0.05)
        or s.carry(before_nail, "xz")
        or Unit.MV_FWD
    )


def stick_push(s: Scene) -> Unit:
    thermos = at(s.second, z=-0.03)
    aim = s.carry(thermos, "yz") if s.second[0] - s.item[0] > 0.1 else None
    return s.pick(at(s.item, 0.01)) or aim or Unit.MV_RIGHT


def stick_pull(s: Scene) -> Unit:
    if unit := s.pick(at(s.item, -0.03)):
        return unit
    if s.second[0] - s.item[0] > 0.04:  # the stick is not yet through the handle
        return s.carry(at(s.second, z=-0.015), "yz") or Unit.MV_RIGHT
    return s.shift(s.goal - s.second, "xy") or Unit.MV_RIGHT


def _set_down(s: Scene, place: Vector, height: float, slack: float = 0) -> Unit:
    """Carry the item at a height until it is over a place, and lower it there."""
    if slide := s.carry(place, "xy", slack):
        return Unit.MV_UP if s.item[2] < height else slide
    return Unit.MV_DOWN
