"""Refuses a task file whose task is impossible, or whose success would be misleading.

To refuse a task, a check raises `ShowHarnessError`. The "item" is the object to pick up, and the
"target" is the object to put it on or in.
"""

import itertools
import multiprocessing
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from showharness.errors import ShowHarnessError
from showharness.progress import print_status
from showharness.sim.tabletop.hand import Hand
from showharness.sim.tabletop.task_file.model_loading import TRAY_WALL_M
from showharness.sim.tabletop.task_file.objects import HOLLOW_DEPTH_M, FileObject

GRIP_MARGIN_M = 0.004
"""The open fingers must be this much wider than an item."""
MIN_CONTAINER_DEPTH_M = HOLLOW_DEPTH_M / 2
"""An object must be this deep in its middle for an item to go in it."""


def check_hollows(item: FileObject, target: FileObject | None, inside: bool) -> None:
    """Refuse a target that cannot hold the item, and warn if the item is a hollow mesh.

    Args:
        item: The object to pick up.
        target: The object to put it on or in, if there is one.
        inside: Whether the item must go in the target, and not on it.
    """
    if target and target.hollow:
        raise ShowHarnessError(
            f"{target.name.capitalize()} is hollow, but MuJoCo collides a mesh as its convex hull, "
            'so things would rest on an invisible lid. Use shape = "tray", or an mjcf with one '
            "geom for each convex part."
        )
    if target and inside:
        _check_container(item, target)
    is_main_process = multiprocessing.parent_process() is None  # workers would repeat the warning
    if item.hollow and is_main_process:
        _warn_once(
            f"{item.name.capitalize()} is hollow, but it collides as its convex hull. Grip it "
            "from the outside, because a finger cannot go into it."
        )


def check_item_width(item: FileObject, hands: Sequence[Hand]) -> None:
    """Refuse an item that is too wide for every gripper."""
    opening = max(hand.arm.opening for hand in hands)
    if item.grip_width > opening - GRIP_MARGIN_M:
        raise ShowHarnessError(
            f"{item.name.capitalize()} is too wide for the gripper. It is "
            f"{1000 * item.grip_width:.0f} mm at its narrowest, and the fingers open to "
            f"{1000 * opening:.0f} mm. Make it smaller with scale."
        )


def check_lift_height(
    item: FileObject, grip_height: float, held: float, hands: Sequence[Hand]
) -> None:
    """Refuse a task if no arm can lift the item by `held` metres from `grip_height`."""
    max_lift = max(hand.arm.spec.workspace.high[2] for hand in hands) - grip_height
    if held > max_lift:
        raise ShowHarnessError(
            f"held = {held:g} is out of reach. It is in metres, and this rig "
            f"lifts {item.name} by at most {max_lift:.2f}."
        )


def arms_that_reach(prop: FileObject, heights: Sequence[float], hands: Sequence[Hand]) -> set[int]:
    """Return the indices of the arms that can point down at every corner of an object's `place`.

    Args:
        prop: The object. Its `place` is the range of x and y in which it may start.
        heights: The heights of the tool point to check, in metres.
        hands: One for each arm of the rig.

    Raises:
        ShowHarnessError: If no arm can reach all the corners.
    """
    place = prop.spec.place
    corners = np.array(list(itertools.product(place.x, place.y, heights)))
    arms = set()
    for index, hand in enumerate(hands):
        if all(hand.arm.can_point_down_at(corner) for corner in corners):
            arms.add(index)
    if arms:
        return arms
    needed = _describe_ranges([place.x, place.y, (min(heights), max(heights))])
    workspaces = [hand.arm.spec.workspace for hand in hands]
    limits = [_describe_ranges(zip(box.low, box.high, strict=True)) for box in workspaces]
    raise ShowHarnessError(
        f"The place of {prop.name} is out of reach. The tool point would have to cover {needed}, "
        f"and the workspace is {', or '.join(limits)}. The joints may not reach its corners. "
        "Narrow the range, or use lower objects."
    )


def _check_container(item: FileObject, container: FileObject) -> None:
    """Refuse a container that is too shallow, or too narrow for the item."""
    rim_z = container.half[2]
    if container.collision_shape.top_at(0, 0) > rim_z - MIN_CONTAINER_DEPTH_M:
        raise ShowHarnessError(
            f"{container.name.capitalize()} has no hollow in its middle that is "
            f"{1000 * MIN_CONTAINER_DEPTH_M:g} mm deep or more. In success, write `on` in place "
            'of `in`, or use a deeper shape = "tray".'
        )
    inner_width = 2 * (min(container.half[:2]) - TRAY_WALL_M)
    if item.grip_width > inner_width:
        raise ShowHarnessError(
            f"{item.name.capitalize()} is too wide to go in {container.name}. Change the size or "
            "the scale of one of them."
        )


def _describe_ranges(ranges: Iterable[tuple[float, float]]) -> str:
    """Return three ranges as text, such as "x 0 to 1, y 0 to 1, z 0 to 1"."""
    return ", ".join(
        f"{axis} {low:.3g} to {high:.3g}" for axis, (low, high) in zip("xyz", ranges, strict=True)
    )


@cache
def _warn_once(text: str) -> None:
    """Print a warning. Because of the cache, the same text is never printed twice."""
    print_status(text)
