"""Closed-loop evaluation in simulation. The package's docstring defines the terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path

from showharness.deploy.batches import SeedBatch, assign_seeds
from showharness.deploy.evaluation.plan import EvaluationPlan, TrialCondition
from showharness.deploy.evaluation.replay_commands import RunFlags
from showharness.deploy.evaluation.report import EvaluationReport
from showharness.deploy.evaluation.results import TrialStore
from showharness.deploy.evaluation.trial_recorder import TrialRecorder
from showharness.deploy.policy_spec import PolicySpec, model_cache_scope
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.deploy.workers import run_in_processes
from showharness.interpreters.rig import Rig
from showharness.progress import print_status


@model_cache_scope()
def evaluate_simulated(
    rig: str | Path,
    tasks: Sequence[str],
    shifts: Sequence[str],
    specs: Sequence[PolicySpec],
    seeds: range,
    out: Path | None = None,
    max_steps: int | None = None,
    resume: bool = False,
    processes: int | None = None,
    overwrite: bool = False,
    only_unseen: bool = False,
    run_file: str = "",
) -> EvaluationReport:
    """Run each policy on each task, under each shift and on each seed, and return the report.

    Args:
        specs: The policy, and optionally a second one to compare it with.
        only_unseen: Skip the seeds that a policy was trained on, and use later seeds in their
            place.
        run_file: The text of `eval.toml`, if any. The other arguments are those of `evaluate`.
    """
    # Every task and shift gets all the seeds, so these batches start with none.
    empty_batches = assign_seeds([str(rig)], tasks, shifts, range(0))
    batches = {(batch.task_name, batch.shift): batch for batch in empty_batches}
    plan = EvaluationPlan.from_batches(list(batches.values()), specs, max_steps)

    # Try the cameras and load the policies first, so that an error leaves `out` as it was.
    training_seeds: set[int] = set()
    with batches[plan.task[0], plan.shift[0]].open() as opened_rig:
        for camera in opened_rig.cameras.values():
            camera.read()
        # Load in reverse, because only the last model stays in memory and `specs[0]` runs first.
        for spec in reversed(specs):
            plan, policy_seeds = _inspect_policy(plan, spec, opened_rig, bool(out))
            training_seeds |= policy_seeds
    trial_seeds = _choose_seeds(seeds, training_seeds, only_unseen)

    with TrialStore.open(plan, out, trial_seeds, resume, overwrite, run_file) as store:
        jobs = []
        for condition in plan.conditions:
            missing = tuple(seed for seed in trial_seeds if (condition, seed) not in store.records)
            spec = specs[plan.policy.index(condition.policy)]
            batch = replace(batches[condition.task, condition.shift], seeds=missing)
            # A job may run in another process, so each fills an empty store of its own.
            jobs += [
                partial(_run_batch, spec, part, TrialStore(plan, out)) for part in batch.split()
            ]
        if specs[0].harness.needs_episode_order:
            processes = 1
        status = partial(_progress_text, store)
        for job_store in run_in_processes(jobs, processes, "Evaluating", status):
            store.records |= job_store.records
            store.outages |= job_store.outages
    return store.report()


def _inspect_policy(
    plan: EvaluationPlan, spec: PolicySpec, rig: Rig, needs_digest: bool
) -> tuple[EvaluationPlan, set[int]]:
    """Load a policy, and return the plan with its facts, and the seeds that it was trained on."""
    loaded = spec.load(rig)
    digest = spec.digest(loaded) if needs_digest else ""
    return plan.with_policy(spec.name, digest, loaded.manifest), loaded.training_seeds


def _choose_seeds(seeds: range, training_seeds: set[int], only_unseen: bool) -> Sequence[int]:
    """Return the seeds to run, and tell the user if a policy was trained on any of `seeds`."""
    overlap = len(training_seeds.intersection(seeds))
    if not overlap:
        return seeds
    if not only_unseen:
        print_status(
            f"The adapter was trained on {overlap} of these layouts, so its score is optimistic."
        )
        return seeds
    print_status("Layouts that the adapter was trained on are skipped.")
    unseen_seeds = (seed for seed in count(seeds.start) if seed not in training_seeds)
    return list(islice(unseen_seeds, len(seeds)))


def _progress_text(store: TrialStore) -> str:
    successes = sum(record.trial.success for record in store.records.values())
    return f"{successes} of {len(store.records)} succeeded"


def _run_batch(spec: PolicySpec, batch: SeedBatch, store: TrialStore) -> TrialStore:
    """Run a trial for each of the batch's seeds, add each to `store`, and return `store`."""
    condition = TrialCondition(spec.name, batch.task_name, batch.shift)

    def store_trial(seed: int, recorder: TrialRecorder) -> None:
        if recorder.outage:
            print_status(f"Seed {seed} is lost to an outage. {recorder.outage}")
            store.add_outage(condition, seed, recorder.outage)
        else:
            flags = RunFlags.create(batch, seed, spec, store.plan.max_steps)
            store.add(recorder.make_record(spec.name, batch.task_name, flags))

    for loaded, rigs_and_seeds in spec.open_rigs(batch):
        sessions = [Session(rig, seed, loaded.requested_step_size) for rig, seed in rigs_and_seeds]
        policy = loaded.driving(sessions)
        for session in sessions:
            files = store.files_of(condition, session.seed)
            TrialRecorder(session, loaded, policy, files, partial(store_trial, session.seed))
        rollout(sessions, policy, store.plan.max_steps)
    return store
