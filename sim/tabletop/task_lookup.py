"""Finds the task that `--task` names: a task file, or a class in the entry point group
`showharness.tasks`.
"""

from pathlib import Path

from showharness.entry_points import find_entry_points, is_built_in, load_entry_point
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.sim.tabletop.tasks import Task


def built_in_tasks() -> dict[str, type[Task]]:
    """Return the task classes that come with showharness, by name."""
    return {
        name: load_entry_point(entry_point, Task)
        for name, entry_point in find_entry_points("tasks").items()
        if is_built_in(entry_point)
    }


def find_task(name_or_path: str, arm_count: int) -> tuple[str, type[Task]]:
    """Return a task's name in datasets and reports, and its class.

    Args:
        name_or_path: The value of `--task`. A name may be in any letter case.
        arm_count: The number of arms that the rig has.
    """
    name = name_or_path.lower()
    entry_points = find_entry_points("tasks")
    if name.endswith(".toml"):
        from showharness.sim.tabletop.task_file import task_from_file  # trimesh is slow to import

        path = Path(name_or_path).expanduser()
        return path.name, task_from_file(path, arm_count)
    if name not in entry_points:
        choices = [*entry_points, "the path of a task file that ends in .toml"]
        raise unknown_name_error("task", name_or_path, choices)
    task: type[Task] = load_entry_point(entry_points[name], Task)
    if not hasattr(task, "props"):
        raise ShowHarnessError(
            f"{task.__name__} must set props, a tuple of the objects on the table."
        )
    if task.arms != arm_count:  # `arms` is the number of arms that the task needs
        suitable = [key for key, other in built_in_tasks().items() if other.arms == arm_count]
        raise ShowHarnessError(
            f"The task {name} is for {task.arms} arm(s) and this rig has {arm_count}. Choose "
            f"another rig, or one of: {', '.join(suitable)}."
        )
    return name, task
