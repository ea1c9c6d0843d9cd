"""Finds arms, cameras, simulators, tasks and plugins: ours, and those of other packages."""

from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract
from typing import Any, Literal

from showharness.errors import ShowHarnessError, reason

Group = Literal["arms", "cameras", "simulators", "tasks", "plugins"]


def installed(group: Group) -> dict[str, EntryPoint]:
    """The entry points of `showharness.GROUP`, by lower-case name. On a clash, ours is taken."""
    points = sorted(entry_points(group=f"showharness.{group}"), key=is_ours)
    return dict(sorted({point.name.lower(): point for point in points}.items()))


def is_ours(point: EntryPoint) -> bool:
    """Whether it names code of this package, and not of another."""
    return point.module.partition(".")[0] == "showharness"


def load(point: EntryPoint, base: type = object) -> Any:
    """Import the class that an entry point names, which must be a subclass of `base`."""
    named = f"{point.name} in {point.group}"
    try:
        found = point.load()
    except (ImportError, AttributeError) as error:
        raise ShowHarnessError(
            f"The entry point {named} does not load: {reason(error)}. Install its package again."
        ) from error
    if base is not object and not (isinstance(found, type) and issubclass(found, base)):
        raise ShowHarnessError(
            f"{point.value}, the entry point {named}, is not a subclass of {base.__name__}."
        )
    if base is not object and isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise ShowHarnessError(f"{point.value}, the entry point {named}, must define: {missing}.")
    return found
