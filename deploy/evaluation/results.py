"""The folder of an evaluation. Each trial is on the disk as soon as it has ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from showharness.deploy.evaluation.files import SUMMARIES, write_summaries
from showharness.deploy.evaluation.page import Run, trials_page
from showharness.deploy.evaluation.plan import Condition, Plan
from showharness.deploy.evaluation.report import Report
from showharness.deploy.evaluation.witness import Played
from showharness.errors import ShowHarnessError
from showharness.files import read_file, write_file

PLAN, TRIALS = "evaluation.json", "trials"
NOT_FLAGS = {"weights": "other weights or code", "task_digests": "another version of the task file"}
_PLAN, _PLAYED = TypeAdapter(Plan), TypeAdapter(Played)


@dataclass
class Results:
    """With no folder, they are kept in memory alone."""

    plan: Plan
    out: Path | None
    played: dict[tuple[Condition, int], Played] = field(default_factory=dict)

    @classmethod
    def read(cls, out: Path) -> Self:
        if not (out / PLAN).is_file():
            raise ShowHarnessError(f"{out} holds no evaluation. Give a folder of `eval --out`.")
        results = cls(read_file(_PLAN, out / PLAN), out)
        for file in (out / TRIALS).glob("[!.]*.json"):
            played = read_file(_PLAYED, file, "Restore it, delete it to repeat that trial")
            if (key := _key(played))[0] not in results.plan.conditions:
                raise ShowHarnessError(f"{file} is of another evaluation. Move it away.")
            results.played[key] = played
        return results

    @classmethod
    def begin(cls, plan: Plan, out: Path | None, seeds: range, resume: bool) -> Self:
        """A simulated run on the same seeds replaces an earlier one, unless it resumes."""
        if out is None:
            if resume:
                raise ShowHarnessError("--resume needs the --out of the earlier evaluation.")
            return cls(plan, None)
        earlier = cls.read(out) if (out / PLAN).exists() else None
        if not earlier and any((*out.glob(f"{TRIALS}/*.json"), *out.glob("episode-*.mp4"))):
            raise ShowHarnessError(
                f"{out} holds results, but no {PLAN}. Restore that, or choose another --out."
            )
        files = [
            *out.glob("seed-*.mp4"),
            *out.glob("run-*-seed-*.mp4"),
            *out.glob(f"{TRIALS}/*seed-*"),
        ]
        if earlier and earlier.played and (resume or earlier.plan.physical):
            earlier._require_resumable(plan, resume)
        if {f.stem for f in files} - {plan.name(*key) for key in product(plan.conditions, seeds)}:
            raise ShowHarnessError(
                f"{out} holds an evaluation of other seeds, tasks or shifts. Ask for those too, "
                "or choose another --out."
            )
        if earlier and earlier.played and resume:
            return earlier
        (out / TRIALS).mkdir(parents=True, exist_ok=True)
        for file in (*files, *(out / name for name in SUMMARIES)):
            file.unlink(missing_ok=True)
        write_file(out / PLAN, plan.model_dump_json(indent=2))
        return cls(plan, out)

    def video(self, condition: Condition, seed: int) -> Path | None:
        return self.out and self.out / f"{self.plan.name(condition, seed)}.mp4"

    def add(self, played: Played) -> None:
        self.played[key := _key(played)] = played
        if self.out:
            path = self.out / TRIALS / f"{self.plan.name(*key)}.json"
            write_file(path, _PLAYED.dump_json(played).decode())

    def report(self) -> Report:
        if not self.played:
            raise ShowHarnessError(f"{self.out} has no trial yet. Go on with `eval --resume`.")
        return Report.of([played.trial for played, _ in self.run().trials])

    def run(self) -> Run:
        """In the plan's order, whichever ended first."""
        conditions = self.plan.conditions
        keys = sorted(self.played, key=lambda key: (conditions.index(key[0]), key[1]))
        trials = ((self.played[key], self.video(*key)) for key in keys)
        return Run(self.plan, [(one, video if one.beats else None) for one, video in trials])

    @contextmanager
    def reported(self) -> Iterator[None]:
        """However the block ends, the folder then has the report of the trials so far."""
        try:
            yield
        finally:
            if self.out:
                self.played |= self.read(self.out).played  # what other processes have added
            if self.out and self.played:
                run = self.run()
                rows = [
                    asdict(p.trial) | {"video": video and video.name} for p, video in run.trials
                ]
                write_summaries(self.out, asdict(self.report()), rows, trials_page([run]))

    def _require_resumable(self, plan: Plan, resume: bool) -> None:
        if not resume:
            raise ShowHarnessError(
                f"{self.out} holds trials on a real rig. Add --resume, or choose another --out."
            )
        for name, then in self.plan:
            if then != getattr(plan, name):
                what = NOT_FLAGS.get(name, f"another --{name}")
                raise ShowHarnessError(
                    f"The evaluation in {self.out} began with {what.replace('_', '-')}. Resume "
                    "it as it began, or choose another --out."
                )


def _key(played: Played) -> tuple[Condition, int]:
    trial = played.trial
    return Condition(trial.policy, trial.task, trial.shift), trial.seed
