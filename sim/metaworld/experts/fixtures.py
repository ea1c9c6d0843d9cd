"""Experts for what turns or slides: doors, drawers, windows, faucets, the dial and the lever."""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import Scene, at


def door_open(s: Scene) -> Unit:
    hook = at(s.item, 0.01, 0.02, -0.02)
    if s.gap(hook, "xy") < 0.06 and s.tool[2] < hook[2] + 0.025:
        return s.move(at(s.item, -0.05, -0.02), "xy") or Unit.MV_LEFT
    return s.close() or s.land(hook, 0.09, 0.005) or Unit.MV_BACK


def drawer_open(s: Scene) -> Unit:
    hook = at(s.item, z=-0.045)
    if s.gap(hook, "x") < 0.04 and s.gap(hook, "y") < 0.035 and s.tool[2] < hook[2] + 0.02:
        return Unit.MV_BACK
    return s.open() or s.land(hook, 0.09, near=0.025) or Unit.MV_BACK


def drawer_close(s: Scene) -> Unit:
    front = at(s.item, y=-0.07, z=-0.06)
    if s.tool[2] < front[2] + 0.025 and s.tool[1] < s.item[1] + 0.02:
        return s.move(front, "x", 0.03) or Unit.MV_FWD
    return s.land(front, 0.09, 0.015) or Unit.MV_FWD


def window_open(s: Scene) -> Unit:
    return _slide_window(s, +1) or Unit.MV_RIGHT


def window_close(s: Scene) -> Unit:
    return _slide_window(s, -1) or Unit.MV_LEFT


def _slide_window(s: Scene, side: int) -> Unit | None:
    beside = at(s.item, -0.05 * side, -0.03, -0.08)
    if s.gap(beside, "y") < 0.03 and side * (s.item[0] - s.tool[0]) > -0.015:
        return s.move(beside, "yz", 0.005)
    return s.move(beside, "xz", 0.005) or s.move(beside, "y")


def door_close(s: Scene) -> Unit:
    """The hand starts behind the open door."""
    return s.close() or s.shift(s.goal - s.item, "xy") or Unit.MV_FWD


def door_lock(s: Scene) -> Unit:
    knob = at(s.item, -0.01, -0.02, -0.02)
    if s.gap(knob, "xy") < 0.03 and s.tool[2] < knob[2] + 0.04:
        return s.move(at(knob, -0.03, 0, -0.05), "xz") or Unit.MV_DOWN
    return s.open() or s.land(knob, 0.07) or Unit.MV_DOWN


def door_unlock(s: Scene) -> Unit:
    beside = at(s.item, -0.04, -0.02, -0.05)
    if s.gap(beside, "y") < 0.02 and s.tool[0] < s.item[0] + 0.01:
        return s.move(at(s.item, 0.03, -0.02, -0.03), "xz") or Unit.MV_RIGHT
    return s.close() or s.move(beside, "xz") or s.move(beside, "y") or Unit.MV_RIGHT


def faucet_open(s: Scene) -> Unit:
    return _turn_faucet(s, +1) or Unit.MV_RIGHT


def faucet_close(s: Scene) -> Unit:
    return _turn_faucet(s, -1) or Unit.MV_LEFT


def _turn_faucet(s: Scene, side: int) -> Unit | None:
    beside = at(s.item, -0.04 * side, 0.01, -0.01)
    if s.gap(beside, "yz") < 0.035 and -0.01 < side * (s.item[0] - s.tool[0]) < 0.06:
        return s.move(at(s.item, 0.04 * side, 0.02, -0.01))
    return s.close() or s.land(beside, 0.05)


def dial_turn(s: Scene) -> Unit:
    rim = at(s.item, 0.04, 0.02, 0.05)
    if s.gap(rim, "xy") < 0.05 and s.tool[2] < rim[2] + 0.015:
        return s.move(at(rim, -0.06, 0.005), "xy") or Unit.MV_LEFT
    return s.close() or s.land(rim, 0.06) or Unit.MV_LEFT


def lever_pull(s: Scene) -> Unit:
    """Lift the lever's ball on the ledge above the fingers, and follow it forward as it rises."""
    _, ahead, above = s.item - s.tool
    if unit := s.close() or s.move(s.item, "x"):
        return unit
    if ahead > 0.1 and above < 0.14:
        return Unit.MV_DOWN
    return Unit.MV_FWD if ahead > 0.07 else Unit.MV_UP
