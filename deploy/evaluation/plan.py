"""The plan of an evaluation: which policies it tries, on which tasks, and with which settings.

A shift is a change to the scene's look, such as lighting. A digest is a short hash, which shows
whether a policy or a file has changed.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from showharness.config import parse_toml
from showharness.deploy.batches import MAX_CONDITIONS, SeedBatch
from showharness.deploy.policy_spec import PolicySpec
from showharness.errors import ShowHarnessError, require_range
from showharness.hub import split_revision
from showharness.interpreters.rig.simulators import simulator_name
from showharness.text import read_text
from showharness.vlm.manifest import Manifest

TRIAL_NAME_PATTERN = re.compile(r"(run-\d+-)?seed-\d+")
"""Matches every name that `EvaluationPlan.trial_name` can return."""


class TrialCondition(NamedTuple):
    """One policy on one task under one shift. Each condition is tried on every seed."""

    policy: str
    task: str
    shift: str


class EvaluationPlan(BaseModel):
    """The settings that must be the same for a resumed evaluation to add to the earlier trials."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2
    rig: str
    physical: bool
    """Whether the rig is real."""
    policy: tuple[str, ...]
    """The name of each policy."""
    weights: tuple[str, ...]
    """The digest of each policy's weights or code."""
    task: tuple[str, ...]
    shift: tuple[str, ...]
    step_size: float | None
    """The length of a move in metres, or None for the policy's own."""
    max_steps: int | None
    greedy: bool
    harness: str = ""
    """The names of the harness file's sections, and its digest."""
    task_digests: dict[str, str] = {}
    """The digest of each task file, so that trials from before and after an edit never mix."""
    rig_digest: str = ""
    """The digest of a simulated rig's file, for the same reason."""
    training: dict[str, dict[str, str]] = {}
    """The settings and the data of each tuned policy, as text, so that `compare` can show them."""

    @classmethod
    def create(
        cls,
        rig: str | Path,
        specs: Sequence[PolicySpec],
        tasks: Iterable[str],
        shifts: Iterable[str],
        max_steps: int | None,
        physical: bool = False,
    ) -> Self:
        """Return a plan without digests. Once the policies are loaded, call `with_policy`."""
        names = tuple(spec.name for spec in specs)
        if len(set(names)) < len(names):
            raise ShowHarnessError("--against names the same policy as --policy. Give another.")
        plan = cls(
            rig=Path(rig).name,
            physical=physical,
            policy=names,
            weights=("",) * len(names),
            task=tuple(dict.fromkeys(tasks)),  # without duplicates, and in order
            shift=tuple(dict.fromkeys(shifts)),
            step_size=specs[0].step_m,
            max_steps=max_steps,
            greedy=specs[0].greedy,
            harness=str(specs[0].harness),
        )
        require_range("Policies x tasks x shifts", len(plan.conditions), 1, MAX_CONDITIONS)
        return plan

    @classmethod
    def from_batches(
        cls, batches: Sequence[SeedBatch], specs: Sequence[PolicySpec], max_steps: int | None
    ) -> Self:
        """Return the plan for batches of one simulated rig, with the digests of its files."""
        rig = batches[0].rig
        tasks = [batch.task_name for batch in batches]
        shifts = [batch.shift for batch in batches]
        digests = {batch.task_name: batch.task_digest for batch in batches if batch.task_digest}
        plan = cls.create(rig, specs, tasks, shifts, max_steps)
        return plan.model_copy(update={"task_digests": digests, "rig_digest": _rig_digest(rig)})

    def first_difference(self, earlier: "EvaluationPlan") -> str | None:
        """Return the name of the first field that differs from an earlier plan's, or None."""
        for name, earlier_value in earlier:
            if name in ("version", "training"):
                continue  # neither is a setting, and `weights` tells if a policy has changed
            if name == "rig_digest" and not earlier_value:
                continue  # showharness 0.1.0 did not store it
            if earlier_value != getattr(self, name):
                return name
        return None

    def with_policy(self, name: str, digest: str, manifest: Manifest | None) -> Self:
        """Return a copy with one policy's digest and, for a tuned model, how it was trained."""
        digests = zip(self.policy, self.weights, strict=True)
        weights = tuple(digest if policy == name else old for policy, old in digests)
        training = {name: _describe_training(manifest)} if manifest else {}
        return self.model_copy(update={"weights": weights, "training": self.training | training})

    @property
    def conditions(self) -> list[TrialCondition]:
        """Every combination of a policy, a task and a shift."""
        return [TrialCondition(*names) for names in product(self.policy, self.task, self.shift)]

    def trial_name(self, condition: TrialCondition, seed: int) -> str:
        """Return the name of a trial's files, without a suffix.

        The condition appears as a number, so that text from the user never becomes part of a path.
        """
        conditions = self.conditions
        number = conditions.index(condition) + 1
        return f"run-{number}-seed-{seed}" if len(conditions) > 1 else f"seed-{seed}"


def _describe_training(manifest: Manifest) -> dict[str, str]:
    """Return what made a tuned model, by the names of the trainer's flags."""
    folder = Path(manifest.base_model)
    facts = {
        "model": folder.name if folder.is_absolute() else split_revision(manifest.base_model)[0],
        "model's commit": (manifest.base_revision or "")[:16],
        "from-adapter": (manifest.parent or "")[:16],
        "training episodes": len(manifest.episodes.get("training", ())),
        "data fingerprint": (manifest.data_digest or "unknown")[:16],
        "steps taken": manifest.training.get("steps", "unknown"),
        **{name.replace("_", "-"): value for name, value in manifest.settings.items()},
    }
    return {name: "none" if value in (None, "") else str(value) for name, value in facts.items()}


def _rig_digest(rig: str) -> str:
    """Return a digest of a rig file's settings, or "" for a rig that is given by name."""
    if simulator_name(rig):
        return ""
    # The parsed settings are hashed, so that a new comment does not change the digest.
    settings = parse_toml(read_text(Path(rig).expanduser()))
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
