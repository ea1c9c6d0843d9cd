"""Makes a task class from a TOML task file. docs/own-task.md describes the format."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.sim.tabletop.task_file.checks import check_hollows
from showharness.sim.tabletop.task_file.objects import FileObject
from showharness.sim.tabletop.task_file.spec import TaskSpec
from showharness.sim.tabletop.task_file.task import FileTask


def task_from_file(path: Path, arm_count: int) -> type[FileTask]:
    """Read a task file, and return a new subclass of `FileTask` for `arm_count` arms."""
    spec = TaskSpec.read(path)
    try:
        objects = {name: FileObject.load(name, spec, path.parent) for name in spec.objects}
        item = objects[spec.success.item]
        target = objects[spec.success.target] if spec.success.target else None
        check_hollows(item, target, inside=spec.success.inside is not None)
    except ShowHarnessError as error:
        raise ShowHarnessError(f"In {path}: {error}") from error
    # The simulator reads a task's objects and limits from its class, so each file needs a class.
    class_attributes = {
        "spec": spec,
        "arms": arm_count,
        "instruction": spec.instruction,
        "max_steps": spec.max_steps,
        "props": tuple(objects.values()),
        "item": item,
        "target": target,
        "digest": _task_digest(spec, objects.values()),
    }
    return type(FileTask.__name__, (FileTask,), class_attributes)


def _task_digest(spec: TaskSpec, objects: Iterable[FileObject]) -> str:
    """Return a hash that changes when a value in the file, or the shape of an object, changes."""
    digest = hashlib.sha256(spec.model_dump_json().encode())
    for prop in objects:
        digest.update(prop.collision_shape.points.round(5).tobytes())
    return digest.hexdigest()[:16]
