"""Detects a camera that was bumped or swapped, by comparison with its picture from calibration.

Objects and the arm move around, but some corners of the picture always stay in place, unless the
camera has moved. That is certain only at the home pose, where the arm itself is a landmark. At
other poses, missing corners do not show that the camera has moved. A *drift* (a changed view) is
then reported only if the corners are found in another camera's picture, or at another position.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from showharness.interpreters.cameras.corners import ReferenceCorners
from showharness.types import Picture

MIN_FRACTION_IN_PLACE = 0.08
"""A camera has lost its reference view if a smaller fraction of the corners is in place."""
CLEAR_MATCH_FRACTION = 2 * MIN_FRACTION_IN_PLACE
"""If more than this fraction of the corners match, the match is not a coincidence."""
MOVED = "has moved since calibration"
RESIZED = "has another size or rotation than at calibration"


@dataclass(frozen=True)
class CameraDrift:
    """A camera whose view differs from the one at calibration."""

    camera: str
    problem: str
    """What is wrong, in words that follow the camera's name."""
    overlay: Picture
    """An even blend of the calibration picture and the current one."""

    @property
    def swapped(self) -> bool:
        """Whether the camera shows the view that another camera had at calibration."""
        return self.problem not in (MOVED, RESIZED)

    @property
    def fix(self) -> str:
        """A sentence that tells the user how to fix the problem."""
        if self.swapped:
            return "Exchange the two cameras' `device` keys in the rig file."
        return "Put it back, or run `showharness rig calibrate --cameras`."

    def __str__(self) -> str:
        return f"The camera {self.camera} {self.problem}."


def find_drifts(
    pictures: Mapping[str, Picture],
    references: Mapping[str, Picture],
    settled: Collection[str],
    fixed: Collection[str] = (),
) -> list[CameraDrift]:
    """Return the cameras that were moved, swapped or reconfigured since calibration.

    Args:
        pictures: The current picture of each camera, by name.
        references: The picture that each camera took at calibration.
        settled: The cameras that see the arms in the same poses as at calibration.
        fixed: The cameras that are not mounted on an arm.
    """
    corners = {name: ReferenceCorners(reference) for name, reference in references.items()}
    # in_place[a][b] is the fraction of camera b's reference corners that camera a shows in place.
    in_place: dict[str, dict[str, float]] = {}
    for name, picture in pictures.items():
        in_place[name] = {other: corners[other].fraction_in_place(picture) for other in references}

    def find_problem(name: str) -> str | None:
        picture = pictures[name]
        lost_view = in_place[name][name] < MIN_FRACTION_IN_PLACE
        for other in sorted(references.keys() - {name}):
            if _match_each_other_better(name, other, in_place) or (
                lost_view and _matches_in_any_rotation(picture, corners[other])
            ):
                return f"shows what {other} did at calibration: they are swapped"
        if picture.shape != references[name].shape:
            return RESIZED
        if not lost_view or len(corners[name]) == 0:
            return None
        has_shifted = (
            name in fixed and corners[name].fraction_moved_together(picture) > CLEAR_MATCH_FRACTION
        )
        return MOVED if name in settled or has_shifted else None

    drifts = []
    for name, picture in pictures.items():
        if problem := find_problem(name):
            drifts.append(CameraDrift(name, problem, _blend(picture, references[name])))
    return drifts


def _matches_in_any_rotation(picture: Picture, corners: ReferenceCorners) -> bool:
    """Try all four rotations, because a swapped camera gets the wrong `rotation` setting."""
    return any(
        corners.fraction_in_place(np.rot90(picture, quarter_turns)) > CLEAR_MATCH_FRACTION
        for quarter_turns in range(4)
    )


def _match_each_other_better(a: str, b: str, in_place: Mapping[str, Mapping[str, float]]) -> bool:
    """Return whether each of two references is matched clearly better by the other camera.

    Two wrist cameras see the same fingers, so even when swapped, each camera partly matches its own
    reference.
    """
    if b not in in_place:
        return False
    advantage_on_b = in_place[a][b] - in_place[b][b]
    advantage_on_a = in_place[b][a] - in_place[a][a]
    return min(advantage_on_b, advantage_on_a) > CLEAR_MATCH_FRACTION


def _blend(picture: Picture, reference: Picture) -> Picture:
    return picture // 2 + reference // 2 if picture.shape == reference.shape else picture
