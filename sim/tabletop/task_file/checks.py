"""What would make a task file impossible, or its success misleading."""

import itertools
import multiprocessing
from collections.abc import Sequence
from functools import cache

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.progress import say
from showharness.sim.tabletop.hand import Hand
from showharness.sim.tabletop.task_file.models import TRAY_WALL_M
from showharness.sim.tabletop.task_file.objects import HOLLOW_M, FileObject

FINGER_ROOM_M = 0.004
"""The open fingers must be this much wider than an item."""


def check_hollows(item: FileObject, target: FileObject | None, inside: bool) -> None:
    if target and target.hollow:
        raise ShowHarnessError(
            f"{target.name.capitalize()} is hollow, but MuJoCo collides a mesh as its convex hull, "
            'so things would rest on an invisible lid. Use shape = "tray", or an mjcf with one '
            "geom for each convex part."
        )
    if target and inside and target.solid.top_at(0, 0) > target.half[2] - HOLLOW_M / 2:
        raise ShowHarnessError(
            f"{target.name.capitalize()} has no hollow in its middle that is "
            f'{1000 * HOLLOW_M / 2:g} mm deep or more. Use on, or a deeper shape = "tray".'
        )
    if target and inside and item.grip_width > 2 * (min(target.half[:2]) - TRAY_WALL_M):
        raise ShowHarnessError(f"{item.name.capitalize()} is too wide to go in {target.name}.")
    if item.hollow and not multiprocessing.parent_process():
        _say_once(
            f"{item.name.capitalize()} is hollow, but it collides as its convex hull. Grip it "
            "from the outside, as a finger cannot go into it."
        )


def check_width(item: FileObject, hands: Sequence[Hand]) -> None:
    opening = max(hand.arm.opening for hand in hands)
    if item.grip_width > opening - FINGER_ROOM_M:
        raise ShowHarnessError(
            f"{item.name.capitalize()} is too wide for the gripper. It is "
            f"{1000 * item.grip_width:.0f} mm at its narrowest, and the fingers open to "
            f"{1000 * opening:.0f} mm. Make it smaller with scale."
        )


def check_lift(item: FileObject, grip_z: float, held: float, hands: Sequence[Hand]) -> None:
    ceiling = max(hand.arm.spec.workspace.high[2] for hand in hands) - grip_z
    if held > ceiling:
        raise ShowHarnessError(
            f"held = {held:g} is out of reach. It is in metres, and this rig "
            f"lifts {item.name} by at most {ceiling:.2f}."
        )


def reaching(own: FileObject, heights: Sequence[float], hands: Sequence[Hand]) -> set[int]:
    """The arms that can point down, at these heights, on all of the object's `place`."""
    place = own.spec.place
    corners = np.array(list(itertools.product(place.x, place.y, heights)))
    if arms := {i for i, hand in enumerate(hands) if all(map(hand.arm.can_point_down_at, corners))}:
        return arms
    boxes = (hand.arm.spec.workspace for hand in hands)
    limits = ", or ".join(_ranges(*zip(box.low, box.high, strict=True)) for box in boxes)
    raise ShowHarnessError(
        f"The place of {own.name} is out of reach. The tool point would have to cover "
        f"{_ranges(place.x, place.y, (min(heights), max(heights)))}, and the workspace is "
        f"{limits}. The joints may not reach its corners. Narrow the range, or use lower objects."
    )


def _ranges(*spans: tuple[float, float]) -> str:
    return ", ".join(
        f"{axis} {low:.3g} to {high:.3g}" for axis, (low, high) in zip("xyz", spans, strict=True)
    )


@cache
def _say_once(text: str) -> None:
    say(text)
