"""Closed-loop evaluation in simulation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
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
from showharness.interpreters.rig import Rig
from showharness.progress import say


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
    overwrite: bool = False,
    only_unseen: bool = False,
) -> Report:
    """Run each policy on each task, under each shift, on each seed.

    With `only_unseen`, later seeds take the place of those that a policy was trained on.
    """
    conditions = {(b.task_name, b.shift): b for b in dealt([str(rig)], tasks, shifts, range(0))}
    plan = Plan.of_batches(list(conditions.values()), drivers, max_steps)
    with conditions[plan.task[0], plan.shift[0]].open() as opened:
        for camera in opened.cameras.values():  # what can fail does so before anything is replaced
            camera.read()
        found = {d.name: _inspect(d, opened, digest=bool(out)) for d in reversed(drivers)}
    plan = plan.with_weights({name: digest for name, (digest, _) in found.items()})
    layouts = _layouts(seeds, set().union(*(seen for _, seen in found.values())), only_unseen)

    def score() -> str:
        successes = sum(played.trial.success for played in results.played.values())
        return f"{successes} of {len(results.played)} succeeded"

    with Results.open(plan, out, layouts, resume, overwrite) as results:
        jobs = []
        for condition in plan.conditions:
            missing = tuple(seed for seed in layouts if (condition, seed) not in results.played)
            driver = drivers[plan.policy.index(condition.policy)]
            batch = replace(conditions[condition.task, condition.shift], seeds=missing)
            jobs += [partial(_play, driver, part, Results(plan, out)) for part in batch.split()]
        processes = 1 if drivers[0].harness.in_order else processes
        for part in in_processes(jobs, processes, "Evaluating", score):
            results.played |= part.played
            results.outages |= part.outages
    return results.report()


def _inspect(driver: Driver, rig: Rig, digest: bool) -> tuple[str, set[int]]:
    """The policy's digest if it is wanted, and the seeds that it was trained on."""
    loaded = driver.load(rig)
    return driver.digest(loaded) if digest else "", loaded.seen_seeds


def _layouts(seeds: range, seen: set[int], only_unseen: bool) -> Sequence[int]:
    if not (overlap := len(seen.intersection(seeds))):
        return seeds
    if not only_unseen:
        say(f"The adapter was trained on {overlap} of these layouts, which flatters it.")
        return seeds
    say("Layouts that the adapter was trained on are passed over.")
    return list(islice((seed for seed in count(seeds.start) if seed not in seen), len(seeds)))


def _play(driver: Driver, batch: Batch, folder: Results) -> Results:
    def keep(seed: int, witness: Witness) -> None:
        if witness.outage:
            say(f"Seed {seed} is lost to an outage. {witness.outage}")
            folder.lose(condition, seed, witness.outage)
        else:
            folder.add(witness.account(seed, driver.name, batch.task_name))

    condition = Condition(driver.name, batch.task_name, batch.shift)
    for loaded, seats in driver.seated(batch):
        sessions, witnesses = [], []
        for rig, seed in seats:
            video = [Video(path)] if (path := folder.video(condition, seed)) else []
            witnesses.append(Witness(rig, partial(keep, seed)))
            recorders: list[Recorder] = [*video, witnesses[-1]]
            sessions.append(Session(rig, seed, loaded.asked_size, recorders=recorders))
        policy = loaded.driving(sessions)
        for witness, chain in zip(witnesses, policy.chains, strict=True):
            witness.attend(chain)
        rollout(sessions, policy, folder.plan.max_steps)
    return folder
