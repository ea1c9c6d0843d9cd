"""The figures by which LeRobot normalises a feature."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
QUANTILES = (1, 10, 50, 90, 99)
JITTER = 0.1
"""A standard deviation under this share of a dimension's scale is an arm's tracking error."""


def statistics(values: Array, frames: int, scale: Array | float) -> dict[str, Any]:
    """`scale` is the size of a real change in each dimension.

    LeRobot divides by the standard deviation, or by the width of a range, however small it is. So a
    dimension that does not vary gets `scale` as its spread, and a pair of quantiles that is too
    close, as when the gripper seldom turns, gets the range around it.
    """
    figures = {name: getattr(np, name)(values, axis=0) for name in ("min", "max", "mean", "std")}
    figures |= {f"q{q:02}": np.percentile(values, q, axis=0) for q in QUANTILES}
    still, mean = figures["std"] < JITTER * scale, figures["mean"]
    figures["std"] = np.where(still, scale, figures["std"])
    figures["min"] = np.where(still, np.minimum(figures["min"], mean - scale), figures["min"])
    figures["max"] = np.where(still, np.maximum(figures["max"], mean + scale), figures["max"])
    for inner, outer in ((("q01", "q99"), ("min", "max")), (("q10", "q90"), ("q01", "q99"))):
        narrow = still | (figures[inner[1]] - figures[inner[0]] < scale / 2)
        for name, wider in zip(inner, outer, strict=True):
            figures[name] = np.where(narrow, figures[wider], figures[name])
    return {name: figure.tolist() for name, figure in figures.items()} | {"count": [frames]}
