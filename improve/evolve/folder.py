"""A run's folder: what it began with, and how it ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter

from showharness.deploy.evaluation.plan import Plan
from showharness.deploy.intervals import Paired
from showharness.errors import ShowHarnessError
from showharness.files import read_file, write_file
from showharness.improve.evolve.history import Candidate, History
from showharness.improve.evolve.lab import Costs

TERMS, ENDING = "evolution.json", "result.json"


class Terms(BaseModel):
    """All that a resumed run must share with its beginning. Until it closes, budgets may change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1, 2] = 2
    plan: Plan
    seed: int
    development: int
    confirmation: int
    held_out: int

    def begin(self, out: Path) -> None:
        if (out / TERMS).exists():
            then = read_file(TypeAdapter(Terms), out / TERMS)
            own = (n for n, old in then if n not in ("version", "plan") and old != getattr(self, n))
            if name := self.plan.difference(then.plan) or next(own, None):
                raise ShowHarnessError(
                    f"The run in {out} began with a different {name.replace('_', '-')}. Resume it "
                    "as it began, or choose another --out."
                )
        elif any(out.glob("[!.]*")):
            raise ShowHarnessError(f"{out} holds other files. Choose an empty --out.")
        write_file(out / TERMS, self.model_dump_json(indent=2))


class Ending(BaseModel):
    """The winner on the held-out seeds, beside the harness that the run began with."""

    why: str
    champion: int
    episodes: int
    successes: int
    interval: tuple[float, float]
    start_successes: int
    paired: Paired
    spent: Costs


@dataclass(frozen=True)
class Story:
    candidates: list[Candidate]
    ending: Ending | None

    @classmethod
    def read(cls, out: Path) -> Self:
        if not (out / TERMS).is_file():
            raise ShowHarnessError(f"{out} holds no run. Give a folder of `evolve --out`.")
        ended = (out / ENDING).exists()
        ending = read_file(TypeAdapter(Ending), out / ENDING) if ended else None
        return cls(History(out).candidates, ending)
