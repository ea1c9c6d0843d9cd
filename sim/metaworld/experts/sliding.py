"""Experts that slide something over the table."""

from showharness import Unit
from showharness.sim.metaworld.experts.scene import Scene, at


def push(s: Scene) -> Unit:
    """The aim is taken near the goal, where a camera can judge it."""
    approach = Unit.MV_FWD if s.tool[1] < 0.73 else None
    aim = s.carry(s.goal, "x", 0.002) or s.carry(s.goal, "y")
    return s.pick(s.item) or approach or aim or Unit.MV_DOWN


def push_back(s: Scene) -> Unit:
    return s.pick(s.item) or s.carry(s.goal, "xy") or Unit.MV_DOWN


def push_wall(s: Scene) -> Unit:
    """The way is round the wall's left end."""
    round_wall = None
    if s.tool[1] < 0.81:
        round_wall = Unit.MV_LEFT if s.tool[0] > -0.06 else Unit.MV_FWD
    return s.pick(s.item) or round_wall or s.carry(s.goal, "xy") or Unit.MV_DOWN


def sweep(s: Scene) -> Unit:
    return s.pick(s.item) or s.carry(s.goal, "xy") or Unit.RELEASE


def sweep_into(s: Scene) -> Unit:
    return s.pick(s.item) or s.carry(s.goal, "xy") or Unit.MV_DOWN


def soccer(s: Scene) -> Unit:
    return s.pick(at(s.item, z=-0.012), 0.07) or s.carry(s.goal, "x") or Unit.MV_FWD


def coffee_pull(s: Scene) -> Unit:
    return s.pick(at(s.item, z=0.04), 0.07) or s.carry(s.goal, "xy") or Unit.MV_DOWN


def coffee_push(s: Scene) -> Unit:
    return coffee_pull(s)


def plate_slide(s: Scene) -> Unit:
    return _press_plate(s) or s.carry(s.goal, "x") or Unit.MV_FWD


def plate_slide_side(s: Scene) -> Unit:
    return _press_plate(s) or s.carry(s.goal, "y") or Unit.MV_LEFT


def plate_slide_back(s: Scene) -> Unit:
    return _press_plate(s, y=-0.03) or s.carry(s.goal, "y") or s.carry(s.goal, "x") or Unit.STILL


def plate_slide_back_side(s: Scene) -> Unit:
    return _press_plate(s, x=0.025) or Unit.MV_RIGHT


def _press_plate(s: Scene, x: float = 0, y: float = 0) -> Unit | None:
    """Put the closed fingers down on the plate, so that it follows them."""
    spot = at(s.item, x, y, -0.01)
    if s.gap(spot, "xy") < 0.04 and s.tool[2] < s.item[2] + 0.022:
        return None
    return s.close() or s.land(spot, 0.05) or Unit.MV_DOWN
