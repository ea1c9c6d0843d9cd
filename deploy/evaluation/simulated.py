"""Closed-loop evaluation in simulation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from showharness.data.video import Video
from showharness.deploy.batches import Batch, dealt
from showharness.deploy.drivers import Driver, models_kept
from showharness.deploy.evaluation.plan import Condition, Plan
from showharness.deploy.evaluation.report import Report
from showharness.deploy.evaluation.results import Results
from showharness.deploy.evaluation.witness import Witness
from showharness.deploy.recorders import Recorder
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.deploy.workers import in_processes


@models_kept()
def evaluate_simulated(
    rig: str | Path,
    tasks: Sequence[str],
    shifts: Sequence[str],
    drivers: Sequence[Driver],
    seeds: range,
    out: Path | None = None,
    max_steps: int | None = None,
    resume: bool = False,
    processes: int | None = None,
) -> Report:
    """Run each policy on each task, under each shift, on each seed."""
    conditions = {(b.task_name, b.shift): b for b in dealt([str(rig)], tasks, shifts, range(0))}
    plan = Plan.of_batches(list(conditions.values()), drivers, max_steps)
    with conditions[plan.task[0], plan.shift[0]].open() as opened:
        for camera in opened.cameras.values():  # what can fail does so before anything is replaced
            camera.read()
        loaded = ((driver, driver.load(opened)) for driver in reversed(drivers))
        plan = plan.with_weights({d.name: d.digest(own) if out else "" for d, own in loaded})
    results, jobs = Results.begin(plan, out, seeds, resume), []
    for condition in plan.conditions:
        missing = tuple(seed for seed in seeds if (condition, seed) not in results.played)
        driver = drivers[plan.policy.index(condition.policy)]
        for batch in replace(conditions[condition.task, condition.shift], seeds=missing).split():
            jobs.append(partial(_play, driver, batch, Results(plan, out)))

    def score() -> str:
        successes = sum(played.trial.success for played in results.played.values())
        return f"{successes} of {len(results.played)} succeeded"

    processes = 1 if drivers[0].harness.in_order else processes
    with results.reported():
        for part in in_processes(jobs, processes, "Evaluating", score):
            results.played |= part.played
    return results.report()


def _play(driver: Driver, batch: Batch, folder: Results) -> Results:
    def keep(seed: int, witness: Witness) -> None:
        folder.add(witness.account(seed, driver.name, batch.task_name))

    condition = Condition(driver.name, batch.task_name, batch.shift)
    for loaded, seats in driver.seated(batch):
        sessions, witnesses = [], []
        for rig, seed in seats:
            video = [Video(path)] if (path := folder.video(condition, seed)) else []
            witnesses.append(Witness(rig, partial(keep, seed)))
            recorders: list[Recorder] = [*video, witnesses[-1]]
            sessions.append(Session(rig, seed, loaded.step_size, recorders=recorders))
        policy = loaded.driving(sessions)
        for witness, chain in zip(witnesses, policy.chains, strict=True):
            witness.attend(chain)
        rollout(sessions, policy, folder.plan.max_steps)
    return folder
