"""The folder of an evaluation. Each trial is on the disk as soon as it has ended."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from showharness.deploy.evaluation.files import SUMMARIES, write_summaries
from showharness.deploy.evaluation.page import Run, trials_page
from showharness.deploy.evaluation.plan import Condition, Plan
from showharness.deploy.evaluation.report import Report
from showharness.deploy.evaluation.witness import Played
from showharness.errors import ShowHarnessError
from showharness.files import exclusive, read_file, write_file
from showharness.text import read_text

PLAN, TRIALS, OUTAGE = "evaluation.json", "trials", ".outage"
NOT_FLAGS = {
    "weights": "other weights or code",
    "task_digests": "another version of the task file",
    "rig_digest": "another version of the rig file",
}
_PLAN, _PLAYED = TypeAdapter(Plan), TypeAdapter(Played)


@dataclass
class Results:
    """With no folder, they are kept in memory alone."""

    plan: Plan
    out: Path | None
    played: dict[tuple[Condition, int], Played] = field(default_factory=dict)
    outages: dict[str, str] = field(default_factory=dict)
    """Why each trial that a server's outage cut short was lost, by its name. --resume plays it."""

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
        lost = sorted((out / TRIALS).glob(f"[!.]*{OUTAGE}"))
        results.outages = {file.stem: read_text(file).strip() for file in lost}
        return results

    @classmethod
    @contextmanager
    def open(
        cls, plan: Plan, out: Path | None, seeds: Sequence[int], resume: bool, overwrite: bool
    ) -> Iterator[Self]:
        """However the block ends, the folder then has the report of the trials so far."""
        if resume and overwrite:
            raise ShowHarnessError("--resume keeps trials and --overwrite replaces them. Give one.")
        if out is None:
            if resume:
                raise ShowHarnessError("--resume needs the --out of the earlier evaluation.")
            yield cls(plan, None)
            return
        with exclusive(out, "eval"):
            results = cls._begin(plan, out, seeds, resume, overwrite)
            try:
                yield results
            finally:
                results._write_report(out)

    @classmethod
    def _begin(
        cls, plan: Plan, out: Path, seeds: Sequence[int], resume: bool, overwrite: bool
    ) -> Self:
        files = _result_files(out)
        if not (out / PLAN).exists():
            if strangers := [*files, *out.glob("episode-*.mp4")]:
                raise ShowHarnessError(
                    f"{out} has no {PLAN}, and {strangers[0]} would be replaced. Move it away, "
                    "or choose another --out."
                )
        elif (earlier := cls.read(out)).played:
            if earlier.plan.physical and not resume:
                raise ShowHarnessError(
                    f"{out} holds trials on a real rig. Add --resume, or choose another --out."
                )
            if not overwrite:
                earlier._require_same(plan, seeds, resume)
            if resume:
                return earlier
        (out / TRIALS).mkdir(exist_ok=True)
        for file in files:
            file.unlink()
        write_file(out / PLAN, plan.model_dump_json(indent=2))
        return cls(plan, out)

    def video(self, condition: Condition, seed: int) -> Path | None:
        return self.out and self.out / f"{self.plan.name(condition, seed)}.mp4"

    def add(self, played: Played) -> None:
        self.played[key := _key(played)] = played
        self.outages.pop(self.plan.name(*key), None)
        if self.out:
            path = self.out / TRIALS / f"{self.plan.name(*key)}.json"
            path.with_suffix(OUTAGE).unlink(missing_ok=True)
            write_file(path, _PLAYED.dump_json(played).decode())

    def lose(self, condition: Condition, seed: int, cause: str) -> None:
        self.outages[name := self.plan.name(condition, seed)] = cause
        if self.out:
            write_file(self.out / TRIALS / f"{name}{OUTAGE}", cause)
        if video := self.video(condition, seed):
            video.unlink(missing_ok=True)

    def report(self) -> Report:
        if self._lost_a_policy():
            cause = next(iter(self.outages.values()))
            raise ShowHarnessError(
                f"An outage took every trial of a policy, so it has no score. {cause}"
            )
        if not self.played:
            raise ShowHarnessError(f"{self.out} has no trial yet. Go on with `eval --resume`.")
        report = Report.of([played.trial for played, _ in self.run().trials])
        return replace(report, outages=[*self.outages.values()])

    def run(self) -> Run:
        """In the plan's order, whichever ended first."""
        conditions = self.plan.conditions
        keys = sorted(self.played, key=lambda key: (conditions.index(key[0]), key[1]))
        trials = ((self.played[key], self.video(*key)) for key in keys)
        return Run(
            self.plan,
            [(one, video if one.beats else None) for one, video in trials],
            len(self.outages),
        )

    def _lost_a_policy(self) -> bool:
        scored = {condition.policy for condition, _ in self.played}
        return bool(self.outages) and len(scored) < len(self.plan.policy)

    def _write_report(self, out: Path) -> None:
        stored = self.read(out)  # with what the worker processes have added
        self.played, self.outages = stored.played, stored.outages
        if self.played and not self._lost_a_policy():
            run = self.run()
            rows = [asdict(p.trial) | {"video": video and video.name} for p, video in run.trials]
            write_summaries(out, asdict(self.report()), rows, trials_page([run]))

    def _require_same(self, plan: Plan, seeds: Sequence[int], resume: bool) -> None:
        """Without --resume or --overwrite, trials are replaced only by their own repetition."""
        if name := plan.difference(self.plan):
            what = NOT_FLAGS.get(name, f"another --{name.replace('_', '-')}")
            fault = f"began with {what}"
        elif not {seed for _, seed in self.played} <= set(seeds):
            fault = "has other seeds too"
        elif not resume and any(played.trial.requests for played in self.played.values()):
            fault = "asked a hosted model, which may not answer alike again"
        else:
            return
        replacing = "" if plan.physical else "add --overwrite to replace it, "
        raise ShowHarnessError(
            f"The evaluation in {self.out} {fault}. Use --resume with the flags that it began "
            f"with, {replacing}or choose another --out."
        )


def _result_files(out: Path) -> list[Path]:
    """Those that have a name which an evaluation writes, but for its plan."""
    trials = (*out.glob("*.mp4"), *out.glob(f"{TRIALS}/*.json"), *out.glob(f"{TRIALS}/*{OUTAGE}"))
    summaries = (out / name for name in SUMMARIES if (out / name).exists())
    return [*summaries, *(f for f in trials if re.fullmatch(r"(run-\d+-)?seed-\d+", f.stem))]


def _key(played: Played) -> tuple[Condition, int]:
    trial = played.trial
    return Condition(trial.policy, trial.task, trial.shift), trial.seed
