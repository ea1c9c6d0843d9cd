"""Closed-loop evaluation in simulation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from showharness.data.video import Video
from showharness.deploy.batches import Batch, Driver, in_processes, models_kept
from showharness.deploy.evaluation.plan import Condition, Plan
from showharness.deploy.evaluation.report import Report
from showharness.deploy.evaluation.results import Results
from showharness.deploy.evaluation.witness import Played, Witness
from showharness.deploy.recorders import Recorder
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig
from showharness.interpreters.sim.shifts import Shift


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
    names = (task.strip().lower() for task in tasks), (str(Shift.named(s)) for s in shifts)
    plan = Plan.of(rig, drivers, *names, max_steps)
    for task in plan.task:  # what can fail does so before anything is replaced
        open_rig(rig, task).close()
    with open_rig(rig, plan.task[0]) as opened:
        for driver in reversed(drivers):
            driver.load(opened)
    results, jobs = Results.begin(plan, out, seeds, resume), []
    for condition in plan.conditions:
        missing = tuple(seed for seed in seeds if (condition, seed) not in results.played)
        driver = drivers[plan.policy.index(condition.policy)]
        for batch in Batch(str(rig), condition.task, condition.shift, missing).split():
            jobs.append(partial(_play, driver, batch, Results(plan, out)))

    def score() -> str:
        successes = sum(played.trial.success for played in results.played.values())
        return f"{successes} of {len(results.played)} succeeded"

    with results.reported():
        for accounts in in_processes(jobs, processes, "Evaluating", score):
            for played in accounts:
                results.add(played)
    return results.report()


def _play(driver: Driver, batch: Batch, folder: Results) -> list[Played]:
    condition, accounts = Condition(driver.name, batch.task, batch.shift), []
    for loaded, seats in driver.seated(batch):
        witnesses, sessions = {seed: Witness(rig) for rig, seed in seats}, []
        for rig, seed in seats:
            video = [Video(path)] if (path := folder.video(condition, seed)) else []
            recorders: list[Recorder] = [witnesses[seed], *video]
            sessions.append(Session(rig, seed, loaded.step_size, recorders=recorders))
        rollout(sessions, loaded.policy, folder.plan.max_steps)
        accounts += [w.account(seed, driver.name, batch.task) for seed, w in witnesses.items()]
    return accounts
