"""The folder of an evaluation. Each trial is written to it as soon as the trial has ended.

An outage is a failure of a server or a camera. A trial that an outage ends is "lost": it is not
counted, and `--resume` runs it again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from showharness.deploy.evaluation.page import render_trials_page
from showharness.deploy.evaluation.plan import TRIAL_NAME_PATTERN, EvaluationPlan, TrialCondition
from showharness.deploy.evaluation.report import EvaluationReport
from showharness.deploy.evaluation.runs import EvaluationRun, StoredTrial, report_runs
from showharness.deploy.evaluation.summaries import RUN_FILE, SUMMARY_FILES, write_summaries
from showharness.deploy.evaluation.trial_recorder import TrialFiles, TrialRecord
from showharness.errors import ShowHarnessError
from showharness.files import read_json, write_text_atomically
from showharness.folders import lock_folder
from showharness.run_file import require_replaceable_run_file
from showharness.text import read_text

PLAN_FILE = "evaluation.json"
TRIALS_FOLDER = "trials"
OUTAGE_SUFFIX = ".outage"
"""The suffix of the file that says why a trial was lost. It replaces the trial's JSON file."""
DIGEST_CHANGES = {
    "weights": "other weights or code",
    "task_digests": "another version of the task file",
    "rig_digest": "another version of the rig file",
}
"""How to describe a change in each field of the plan that does not come from a flag."""
_PLAN_ADAPTER = TypeAdapter(EvaluationPlan)
_RECORD_ADAPTER = TypeAdapter(TrialRecord)


@dataclass
class TrialStore:
    """The trials of an evaluation, in memory and in the evaluation's folder."""

    plan: EvaluationPlan
    out: Path | None
    """The folder. With None, the trials are kept only in memory."""
    records: dict[tuple[TrialCondition, int], TrialRecord] = field(default_factory=dict)
    """The finished trials, by condition and seed."""
    outages: dict[str, str] = field(default_factory=dict)
    """The cause of each outage that ended a trial, by the trial's name."""

    @classmethod
    def read(cls, out: Path) -> Self:
        """Read the plan and the trials that are in the folder `out`."""
        if not (out / PLAN_FILE).is_file():
            raise ShowHarnessError(f"{out} holds no evaluation. Give a folder of `eval --out`.")
        store = cls(read_json(_PLAN_ADAPTER, out / PLAN_FILE), out)
        for file in (out / TRIALS_FOLDER).glob("[!.]*.json"):
            record = read_json(_RECORD_ADAPTER, file, "Restore it, delete it to repeat that trial")
            condition, seed = _condition_and_seed(record)
            if condition not in store.plan.conditions:
                raise ShowHarnessError(f"{file} belongs to another evaluation. Move it away.")
            store.records[condition, seed] = record
        outage_files = sorted((out / TRIALS_FOLDER).glob(f"[!.]*{OUTAGE_SUFFIX}"))
        store.outages = {file.stem: read_text(file).strip() for file in outage_files}
        return store

    @classmethod
    @contextmanager
    def open(
        cls,
        plan: EvaluationPlan,
        out: Path | None,
        seeds: Sequence[int],
        resume: bool,
        overwrite: bool,
        run_file: str = "",
    ) -> Iterator[Self]:
        """Lock the folder `out`, and start or resume an evaluation in it.

        When the block ends, even with an error, the report of the trials so far is written.

        Args:
            run_file: The text of the file that repeats the evaluation, if there is one.
        """
        if resume and overwrite:
            raise ShowHarnessError(
                "--resume keeps trials and --overwrite replaces them. Give only one of the two."
            )
        if out is None:
            if resume:
                raise ShowHarnessError("--resume needs the --out of the earlier evaluation.")
            yield cls(plan, None)
            return
        require_replaceable_run_file(out / RUN_FILE)
        with lock_folder(out, "eval"):
            store = cls._start_or_resume(plan, out, seeds, resume, overwrite)
            if run_file:
                write_text_atomically(out / RUN_FILE, run_file)
            try:
                yield store
            finally:
                store._write_report(out)

    @classmethod
    def _start_or_resume(
        cls, plan: EvaluationPlan, out: Path, seeds: Sequence[int], resume: bool, overwrite: bool
    ) -> Self:
        old_files = _result_files(out)
        if (out / PLAN_FILE).exists():
            earlier = cls.read(out)
            if earlier.records:
                if earlier.plan.physical and not resume:
                    raise ShowHarnessError(
                        f"{out} holds trials on a real rig. Add --resume, or choose another --out."
                    )
                if not overwrite:
                    earlier._require_same_evaluation(plan, seeds, resume)
                if resume:
                    return earlier
        else:
            # With no plan beside them, these files belong to the user or to an offline evaluation.
            foreign_files = [*old_files, *out.glob("episode-*.mp4")]
            if foreign_files:
                raise ShowHarnessError(
                    f"{out} has no {PLAN_FILE}, and {foreign_files[0]} would be replaced. "
                    "Move it away, or choose another --out."
                )
        (out / TRIALS_FOLDER).mkdir(exist_ok=True)
        for file in old_files:
            file.unlink()
        write_text_atomically(out / PLAN_FILE, plan.model_dump_json(indent=2))
        return cls(plan, out)

    def files_of(self, condition: TrialCondition, seed: int) -> TrialFiles | None:
        """Return the paths of a trial's files, or None if there is no folder."""
        if self.out is None:
            return None
        name = self.plan.trial_name(condition, seed)
        record = self.out / TRIALS_FOLDER / f"{name}.json"
        return TrialFiles(record, self.out / f"{name}.mp4", record.with_suffix(".mp4"))

    def add(self, record: TrialRecord) -> None:
        """Store a finished trial, and forget any outage that ended an earlier attempt at it."""
        condition, seed = _condition_and_seed(record)
        name = self.plan.trial_name(condition, seed)
        self.records[condition, seed] = record
        self.outages.pop(name, None)
        if files := self.files_of(condition, seed):
            files.record.with_suffix(OUTAGE_SUFFIX).unlink(missing_ok=True)
            write_text_atomically(files.record, _RECORD_ADAPTER.dump_json(record).decode())

    def add_outage(self, condition: TrialCondition, seed: int, cause: str) -> None:
        """Store why a trial was lost, and delete its videos."""
        name = self.plan.trial_name(condition, seed)
        self.outages[name] = cause
        if files := self.files_of(condition, seed):
            write_text_atomically(files.record.with_suffix(OUTAGE_SUFFIX), cause)
            files.video.unlink(missing_ok=True)
            files.model_video.unlink(missing_ok=True)

    def report(self) -> EvaluationReport:
        """Return the report of the trials so far. It is an error if there are none to score."""
        self.require_scores()
        return replace(report_runs(*self.runs()), outages=list(self.outages.values()))

    def require_scores(self) -> None:
        """Raise an error if there is no trial yet, or if a policy lost all its trials."""
        if self._outages_left_a_policy_unscored():
            cause = next(iter(self.outages.values()))
            raise ShowHarnessError(
                f"Every trial of a policy was lost to an outage, so it has no score. {cause}"
            )
        if not self.records:
            raise ShowHarnessError(f"{self.out} has no trial yet. Continue with `eval --resume`.")

    def runs(self, folder_name: str = "") -> list[EvaluationRun]:
        """Return a run for each policy that has trials, in the plan's order and then by seed.

        A run is named by its policy, unless `folder_name` is given.
        """
        order = {condition: index for index, condition in enumerate(self.plan.conditions)}
        trials: dict[str, list[StoredTrial]] = {}
        for condition, seed in sorted(self.records, key=lambda key: (order[key[0]], key[1])):
            trial = StoredTrial(self.records[condition, seed], self.files_of(condition, seed))
            trials.setdefault(condition.policy, []).append(trial)
        runs = []
        for policy, policy_trials in trials.items():
            name = folder_name or policy
            if folder_name and len(self.plan.policy) > 1:
                name += f" ({policy})"
            runs.append(EvaluationRun(name, policy, self.plan, self.out, policy_trials))
        return runs

    def _outages_left_a_policy_unscored(self) -> bool:
        scored_policies = {condition.policy for condition, _ in self.records}
        return bool(self.outages) and len(scored_policies) < len(self.plan.policy)

    def _write_report(self, out: Path) -> None:
        """Replace the trials in memory with those in the folder, and write their summaries."""
        stored = self.read(out)  # the folder also has the trials that worker processes added
        self.records, self.outages = stored.records, stored.outages
        if self.records and not self._outages_left_a_policy_unscored():
            runs = self.runs()
            rows = [_csv_row(trial) for run in runs for trial in run.trials]
            page = render_trials_page(runs, len(self.outages))
            write_summaries(out, asdict(self.report()), rows, page)

    def _require_same_evaluation(
        self, plan: EvaluationPlan, seeds: Sequence[int], resume: bool
    ) -> None:
        """Raise an error unless the new evaluation continues or exactly repeats the stored one."""
        changed_field = plan.first_difference(self.plan)
        if changed_field:
            flag = "--" + changed_field.replace("_", "-")
            problem = "began with " + DIGEST_CHANGES.get(changed_field, f"another {flag}")
            if changed_field == "policy":
                problem += f" ({' against '.join(self.plan.policy)})"
        elif not {seed for _, seed in self.records} <= set(seeds):
            problem = "has other seeds too"
        elif not resume and any(record.trial.requests for record in self.records.values()):
            problem = "asked a hosted model, which may answer differently a second time"
        else:
            return
        overwrite_advice = "" if plan.physical else "add --overwrite to replace it, "
        raise ShowHarnessError(
            f"The evaluation in {self.out} {problem}. Use --resume with the flags that it began "
            f"with, {overwrite_advice}or choose another --out."
        )


def stored_policy_names(out: Path) -> tuple[str, ...]:
    """Return the policies of the evaluation in `out`, as they were typed, or none."""
    return read_json(_PLAN_ADAPTER, out / PLAN_FILE).policy if (out / PLAN_FILE).is_file() else ()


def _result_files(out: Path) -> list[Path]:
    """Return the files in `out` whose names an evaluation uses, except for the plan's file."""
    summaries = [out / name for name in (*SUMMARY_FILES, RUN_FILE) if (out / name).exists()]
    candidates = [
        *out.glob("*.mp4"),
        *out.glob(f"{TRIALS_FOLDER}/*.mp4"),
        *out.glob(f"{TRIALS_FOLDER}/*.json"),
        *out.glob(f"{TRIALS_FOLDER}/*{OUTAGE_SUFFIX}"),
    ]
    trial_files = [file for file in candidates if TRIAL_NAME_PATTERN.fullmatch(file.stem)]
    return summaries + trial_files


def _csv_row(trial: StoredTrial) -> dict[str, object]:
    # A trial that ended before its first step has no video.
    video = trial.files.video.name if trial.files and trial.record.beats else None
    return asdict(trial.record.trial) | {"video": video, "replay": trial.replay_command}


def _condition_and_seed(record: TrialRecord) -> tuple[TrialCondition, int]:
    trial = record.trial
    return TrialCondition(trial.policy, trial.task, trial.shift), trial.seed
