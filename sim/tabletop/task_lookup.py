"""Finds the task that `--task` names: a class by its entry point, or a task file."""

from pathlib import Path

from showharness.entry_points import installed, is_ours, load
from showharness.errors import ShowHarnessError, unknown
from showharness.sim.tabletop.tasks import Task


def our_tasks() -> dict[str, type[Task]]:
    return {name: load(point, Task) for name, point in installed("tasks").items() if is_ours(point)}


def find_task(typed: str, arms: int) -> tuple[str, type[Task]]:
    """A task's name in datasets and reports, and its class, for a rig with so many arms."""
    name, points = typed.lower(), installed("tasks")
    if name.endswith(".toml"):
        from showharness.sim.tabletop.task_file import task_from_file  # trimesh is slow to import

        path = Path(typed).expanduser()
        return path.name, task_from_file(path, arms)
    if name not in points:
        raise unknown("task", typed, [*points, "the path of a task file that ends in .toml"])
    task: type[Task] = load(points[name], Task)
    if not hasattr(task, "props"):
        raise ShowHarnessError(f"{task.__name__} must set props, a tuple of what is on the table.")
    if task.arms != arms:
        fitting = [other for other, kind in our_tasks().items() if kind.arms == arms]
        raise ShowHarnessError(
            f"The task {name} is for {task.arms} arm(s) and this rig has {arms}. Choose another "
            f"rig, or one of: {', '.join(fitting)}."
        )
    return name, task
