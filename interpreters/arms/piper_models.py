"""The geometry of each model of Piper, from AgileX's Denavit-Hartenberg tables and URDF files."""

from dataclasses import dataclass
from typing import Literal

from showharness.interpreters.arms.chain import Chain, Link

ModelName = Literal["piper", "piper-h", "piper-l", "piper-x"]
NEW_GEOMETRY_FIRMWARE = (1, 6, 3)
"""The firmware version that shifted the zero of joints 2 and 3 by 2°, or 1 cm at the hand."""


@dataclass(frozen=True)
class PiperModel:
    """The kinematics and motor data of one model of Piper."""

    links: tuple[Link, ...]
    """The last link's offset is the rotation from the maker's flange to the chain's last frame."""
    ready: tuple[float, ...] = (0, 85, -55, 0, 65, 0)
    """Joint angles in degrees that hold the hand well above the table, pointing down."""
    shoulder_torque_ratio: float = 0.875
    """The torque per ampere of joint 2, relative to that of joints 1 and 3."""


def _make_links(
    upper_arm: float, elbow: float, forearm: float, wrist: float, ranges: tuple[float, float]
) -> tuple[Link, ...]:
    """Build the links from four lengths in metres, and the ± ranges of joints 4 and 5 (degrees)."""
    joint4_range, joint5_range = ranges
    return (
        Link(0, 0, 0.123, 0, -150, 150),
        Link(-90, 0, 0, -172.22, 0, 180),
        Link(0, upper_arm, 0, -102.78, -170, 0),
        Link(90, -elbow, forearm, 0, -joint4_range, joint4_range),
        Link(-90, 0, 0, 0, -joint5_range, joint5_range),
        Link(90, 0, wrist, 180, -120, 120),
    )


MODELS: dict[ModelName, PiperModel] = {
    "piper": PiperModel(
        _make_links(0.28503, 0.02198, 0.25075, 0.091, (100, 70)), shoulder_torque_ratio=1
    ),
    "piper-h": PiperModel(_make_links(0.28503, 0.02198, 0.25575, 0.0963, (135, 89.5))),
    "piper-l": PiperModel(_make_links(0.33823, 0.02301, 0.32075, 0.091, (127, 89.5))),
    "piper-x": PiperModel(
        (
            Link(0, 0, 0.123, 180, -150, 150),
            Link(90, 0, 0, 7.78, 0, 180),
            Link(0, 0.28503, 0, 162.61, -170, 0),
            Link(0, 0.27364, 0, 4.62, -89, 89),
            Link(-90, 0.07466, 0, 90, -89, 89),
            Link(90, 0, 0.03526, -90, -120, 120),
        ),
        ready=(0, 85, -55, 65, 0, 0),
    ),
}


def piper_chain(firmware: tuple[int, ...], model: ModelName = "piper") -> Chain:
    """Return the kinematics of a model with a firmware version, such as (1, 6, 3)."""
    links = list(MODELS[model].links)
    if firmware < NEW_GEOMETRY_FIRMWARE and model == "piper":
        links[1] = links[1]._replace(offset=links[1].offset - 2)
        links[2] = links[2]._replace(offset=links[2].offset + 2)
    return Chain(links, MODELS[model].ready)
