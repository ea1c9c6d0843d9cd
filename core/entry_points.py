"""Finds the arms, cameras, simulators, tasks and plugins that installed packages register.

The built-in ones are registered in the same way as those of other packages: as Python entry points.
"""

from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract
from typing import Any, Literal

from showharness.errors import ShowHarnessError, one_line

EntryPointGroup = Literal["arms", "cameras", "simulators", "tasks", "plugins"]


def find_entry_points(group: EntryPointGroup) -> dict[str, EntryPoint]:
    """Return the entry points of the group `showharness.GROUP`, sorted by lower-case name.

    If another package uses one of our names, the built-in entry point is returned.
    """
    # Built-in entry points sort last, so they overwrite the others in the dictionary.
    points = sorted(entry_points(group=f"showharness.{group}"), key=is_built_in)
    by_name = {point.name.lower(): point for point in points}
    return dict(sorted(by_name.items()))


def is_built_in(point: EntryPoint) -> bool:
    """Return True if the entry point names code in showharness itself."""
    return point.module.partition(".")[0] == "showharness"


def load_entry_point(point: EntryPoint, base: type = object) -> Any:
    """Import and return what an entry point names.

    If `base` is given, the result must be a subclass of `base` that defines every abstract method.
    """
    label = f"{point.name} in {point.group}"
    try:
        loaded = point.load()
    except (ImportError, AttributeError) as error:
        raise ShowHarnessError(
            f"The entry point {label} does not load: {one_line(error)}. Install its package again."
        ) from error
    if base is not object and not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise ShowHarnessError(
            f"{point.value}, the entry point {label}, is not a subclass of {base.__name__}."
        )
    if base is not object and isabstract(loaded):
        missing = ", ".join(sorted(loaded.__abstractmethods__))
        raise ShowHarnessError(f"{point.value}, the entry point {label}, must define: {missing}.")
    return loaded
