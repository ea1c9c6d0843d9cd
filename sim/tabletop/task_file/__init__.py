"""Tasks that a TOML file describes. docs/own-task.md has the format."""

import hashlib
from pathlib import Path

from showharness.errors import ShowHarnessError
from showharness.sim.tabletop.task_file.checks import check_hollows
from showharness.sim.tabletop.task_file.objects import FileObject
from showharness.sim.tabletop.task_file.spec import TaskSpec
from showharness.sim.tabletop.task_file.task import FileTask


def task_from_file(path: Path, arms: int) -> type[FileTask]:
    spec = TaskSpec.read(path)
    try:
        objects = {name: FileObject.load(name, spec, path.parent) for name in spec.objects}
        item, target = objects[spec.success.item], objects.get(spec.success.target or "")
        check_hollows(item, target, inside=spec.success.inside is not None)
    except ShowHarnessError as error:
        raise ShowHarnessError(f"In {path}: {error}") from error
    digest = hashlib.sha256(spec.model_dump_json().encode())
    for own in objects.values():
        digest.update(own.solid.points.round(5).tobytes())
    attributes = {
        "spec": spec,
        "arms": arms,
        "instruction": spec.instruction,
        "max_steps": spec.max_steps,
        "props": tuple(objects.values()),
        "item": item,
        "target": target,
        "digest": digest.hexdigest()[:16],
    }
    return type(FileTask.__name__, (FileTask,), attributes)
