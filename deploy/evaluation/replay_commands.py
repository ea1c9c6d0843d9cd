"""The commands that repeat one simulated trial."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from showharness.deploy.batches import SeedBatch
from showharness.deploy.deadline import DEFAULT_TIMEOUT_S
from showharness.deploy.policy_spec import PolicySpec


@dataclass(frozen=True)
class RunFlags:
    """The flags of `showharness run` for one trial, with the paths that the user typed."""

    scene: tuple[str, ...]
    policy: tuple[str, ...]
    """Empty for a policy object, which no command can name."""

    @classmethod
    def create(cls, batch: SeedBatch, seed: int, spec: PolicySpec, max_steps: int | None) -> Self:
        """Return the flags of the trial of `spec` on one of the batch's seeds."""
        shift = None if batch.shift == "none" else batch.shift
        scene = _flags(rig=batch.rig, task=batch.task, shift=shift, seed=seed)
        policy = _flags(
            policy=spec.name,
            base_model=spec.base_model,
            harness=spec.harness.path if spec.harness.text else None,
            step_size=spec.step_m,
            max_steps=max_steps,
            timeout=None if spec.timeout == DEFAULT_TIMEOUT_S else spec.timeout,
        )
        if spec.greedy:
            policy += ("--greedy",)
        return cls(scene, policy if spec.policy is None else ())

    def replay_command(self, trial_file: Path, steps: int) -> str:
        """Return the command that makes the same moves again, or "" if there was no step.

        It does not ask the policy. A hosted model may answer differently a second time, and a tuned
        model rounds differently alone than in an evaluation's batch.
        """
        moves = _flags(policy=f"replay:{trial_file}", max_steps=steps)
        return self._command(moves) if steps else ""

    def rerun_command(self) -> str:
        """Return the command that lets the policy decide again on this layout, or ""."""
        return self._command(self.policy) if self.policy else ""

    def _command(self, flags: tuple[str, ...]) -> str:
        return shlex.join(("showharness", "run", *self.scene, *flags))


def _flags(**values: object) -> tuple[str, ...]:
    given = {name.replace("_", "-"): value for name, value in values.items() if value is not None}
    return tuple(word for name, value in given.items() for word in (f"--{name}", str(value)))
