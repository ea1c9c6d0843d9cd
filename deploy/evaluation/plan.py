"""What an evaluation is to try."""

import hashlib
import json
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from showharness.deploy.batches import MAX_CONDITIONS, Batch
from showharness.deploy.drivers import Driver
from showharness.errors import ShowHarnessError, require_range
from showharness.interpreters.rig.simulators import simulator_name
from showharness.text import read_text


class Condition(NamedTuple):
    policy: str
    task: str
    shift: str


class Plan(BaseModel):
    """All that two sittings must agree on for their trials to be counted together."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    rig: str
    physical: bool
    policy: tuple[str, ...]
    weights: tuple[str, ...]
    """Each policy's digest."""
    task: tuple[str, ...]
    shift: tuple[str, ...]
    step_size: float | None
    max_steps: int | None
    greedy: bool
    harness: str = Field(default="", exclude_if=lambda digest: not digest)
    """Its tables and its digest."""
    task_digests: dict[str, str] = Field(default={}, exclude_if=lambda digests: not digests)
    """Of each task file, so that trials from before and after an edit are not counted together."""
    rig_digest: str = Field(default="", exclude_if=lambda digest: not digest)
    """The same, of a simulated rig's file."""

    @classmethod
    def of(
        cls,
        rig: str | Path,
        drivers: Sequence[Driver],
        tasks: Iterable[str],
        shifts: Iterable[str],
        max_steps: int | None,
        physical: bool = False,
    ) -> Self:
        names = tuple(driver.name for driver in drivers)
        if len(set(names)) < len(names):
            raise ShowHarnessError("--against names the same policy as --policy. Give another.")
        plan = cls(
            rig=Path(rig).name,
            physical=physical,
            policy=names,
            weights=(),
            task=tuple(dict.fromkeys(tasks)),
            shift=tuple(dict.fromkeys(shifts)),
            step_size=drivers[0].step_m,
            max_steps=max_steps,
            greedy=drivers[0].greedy,
            harness=str(drivers[0].harness),
        )
        require_range("Policies x tasks x shifts", len(plan.conditions), 1, MAX_CONDITIONS)
        return plan

    @classmethod
    def of_batches(
        cls, batches: Sequence[Batch], drivers: Sequence[Driver], max_steps: int | None
    ) -> Self:
        """In simulation, on one rig."""
        tasks, shifts = [b.task_name for b in batches], [b.shift for b in batches]
        digests = {batch.task_name: batch.task_digest for batch in batches if batch.task_digest}
        plan = cls.of(batches[0].rig, drivers, tasks, shifts, max_steps)
        return plan.model_copy(
            update={"task_digests": digests, "rig_digest": _rig_digest(batches[0].rig)}
        )

    def difference(self, earlier: "Plan") -> str | None:
        """The first field that has changed. A plan of 0.1.0 does not know its rig file's digest."""
        known = ((name, then) for name, then in earlier if then or name != "rig_digest")
        return next((name for name, then in known if then != getattr(self, name)), None)

    def with_weights(self, digests: Mapping[str, str]) -> Self:
        return self.model_copy(update={"weights": tuple(digests[name] for name in self.policy)})

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(*parts) for parts in product(self.policy, self.task, self.shift)]

    def name(self, condition: Condition, seed: int) -> str:
        """Of a trial's files. A user's text stays out of it."""
        several = len(conditions := self.conditions) > 1
        return f"run-{conditions.index(condition) + 1}-" * several + f"seed-{seed}"


def _rig_digest(rig: str) -> str:
    if simulator_name(rig):
        return ""
    settings = json.dumps(tomllib.loads(read_text(Path(rig).expanduser())), sort_keys=True)
    return hashlib.sha256(settings.encode()).hexdigest()[:16]
