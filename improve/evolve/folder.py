"""The files in a run's folder that say how the run began and how it ended.

The docstring of the `evolve` package defines *candidate*, *champion* and the three sets of seeds.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter

from showharness.deploy.evaluation.plan import EvaluationPlan
from showharness.deploy.intervals import McNemarResult
from showharness.errors import ShowHarnessError
from showharness.files import read_json, write_text_atomically
from showharness.folders import has_visible_entries
from showharness.improve.evolve.cached_scorer import SearchCosts
from showharness.improve.evolve.history import Candidate, CandidateHistory

PLAN_FILE = "evolution.json"
RESULT_FILE = "result.json"
CLOSED_FILE = "closed.txt"
"""Says why the search ended. Once this file exists, the run never searches again.

It is written before the held-out test, so that the results on the held-out seeds can never
influence which candidate is chosen.
"""


class EvolutionPlan(BaseModel):
    """The settings that must be the same for a run to resume. The budgets may change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2
    plan: EvaluationPlan
    """The rig, the task, the shift (a change of the scene), the policy and the initial harness."""
    seed: int
    """The first development seed."""
    development: int
    """The number of development seeds."""
    confirmation: int
    """The number of seeds in each block of confirmation seeds."""
    held_out: int
    """The number of held-out seeds."""

    def start_or_resume(self, out: Path) -> None:
        """Write this plan into `out`, which must be empty or hold a run with the same plan."""
        if (out / PLAN_FILE).exists():
            earlier = read_json(TypeAdapter(EvolutionPlan), out / PLAN_FILE)
            changed_field = self._first_difference(earlier)
            if changed_field:
                raise ShowHarnessError(
                    f"The run in {out} began with a different {changed_field.replace('_', '-')}. "
                    "Resume it with the flags that it began with, or choose another --out."
                )
        elif has_visible_entries(out):
            raise ShowHarnessError(f"{out} holds other files. Choose an empty --out.")
        write_text_atomically(out / PLAN_FILE, self.model_dump_json(indent=2))

    def _first_difference(self, earlier: "EvolutionPlan") -> str | None:
        changed_field = self.plan.first_difference(earlier.plan)
        if changed_field:
            return changed_field
        for name, earlier_value in earlier:
            if name not in ("version", "plan") and earlier_value != getattr(self, name):
                return name
        return None


class HeldOutResult(BaseModel):
    """The results of the champion and of the initial harness on the held-out seeds."""

    why: str
    """Why the search ended."""
    champion: int
    """The champion's number among the candidates."""
    episodes: int
    """The number of held-out seeds."""
    successes: int
    """The champion's successes on the held-out seeds."""
    interval: tuple[float, float]
    """The 95% Wilson confidence interval of the champion's success rate."""
    start_successes: int
    """The successes of the initial harness on the same seeds."""
    paired: McNemarResult
    """The paired test of the champion against the initial harness."""
    spent: SearchCosts
    """What the search cost."""


@dataclass(frozen=True)
class EvolutionSummary:
    """A run's candidates, and its result if it has ended."""

    candidates: list[Candidate]
    result: HeldOutResult | None

    @classmethod
    def read(cls, out: Path) -> Self:
        """Read the run in the folder `out`."""
        if not (out / PLAN_FILE).is_file():
            raise ShowHarnessError(f"{out} holds no run. Give a folder of `evolve --out`.")
        result = None
        if (out / RESULT_FILE).exists():
            result = read_json(TypeAdapter(HeldOutResult), out / RESULT_FILE)
        return cls(CandidateHistory(out).candidates, result)
