"""What the flags that are left out come to."""

from typing import Any, Literal

Recipe = Literal["paper", "small"]

RECIPES: dict[Recipe, dict[str, Any]] = {
    "paper": {
        "batch_size": 32,
        "learning_rate": 1e-4,
        "optimiser": "adamw",
        "picture_size": 256,
        "history": 5,
        "prompt": "chat",
        "vision_layers": 0,
        "language_layers": 0,
    },
    "small": {
        "batch_size": 64,
        "learning_rate": 2e-3,
        "optimiser": "muon",
        "picture_size": 128,
        "history": 0,
        "prompt": "compact",
        "vision_layers": 1,
        "language_layers": 4,
    },
}
BY_FAMILY: dict[str, Recipe] = {"idefics3": "small"}


class UnsaidInt(int):
    """A default that reads as the paper's number, and can be told from that number typed."""


class UnsaidFloat(float):
    """As `UnsaidInt`."""


def is_unsaid(value: object) -> bool:
    return value is None or isinstance(value, UnsaidInt | UnsaidFloat)
