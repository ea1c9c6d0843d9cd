"""A whole evolution: the search, and then one test."""

from pathlib import Path

from showharness.deploy.drivers import models_kept
from showharness.deploy.harness_file import Harness
from showharness.deploy.hosted.chat import require_server
from showharness.deploy.hosted.settings import model_name
from showharness.deploy.intervals import wilson_interval
from showharness.deploy.workers import Workers
from showharness.errors import ShowHarnessError, unknown
from showharness.files import exclusive, write_file
from showharness.improve.evolve.arena import Arena
from showharness.improve.evolve.bench import Bench, Proposer
from showharness.improve.evolve.builtin import BuiltIn
from showharness.improve.evolve.edits import moved, require_evolvable
from showharness.improve.evolve.folder import ENDING, Ending, Story, Terms
from showharness.improve.evolve.history import HARNESS, Candidate, History
from showharness.improve.evolve.hosted import Hosted
from showharness.improve.evolve.lab import Costs, Lab
from showharness.improve.evolve.promotion import paired_wins
from showharness.improve.evolve.search import SEEDS_APART, Search
from showharness.progress import say
from showharness.text import read_text

CLOSED = "closed.txt"
"""Written before the held-out seeds are played, so that no search follows a sight of them."""


def proposer_named(name: str, timeout: float) -> Proposer:
    if name.strip().lower() == "built-in":
        return BuiltIn()
    try:
        require_server(model := model_name(name))
    except ValueError:
        raise unknown("proposer", name, ["built-in", "openai:MODEL"]) from None
    return Hosted(model, timeout)


@models_kept()
def evolve(
    arena: Arena,
    start: Harness,
    terms: Terms,
    budget: Costs,
    rounds: int,
    proposer: Proposer,
    out: Path,
    processes: int | None = None,
) -> Story:
    require_evolvable(start)
    with arena.open() as rig:
        loaded = arena.load(start, rig)
        plan = terms.plan.with_weights({arena.driver.name: arena.driver.digest(loaded)})
    held_out = range(terms.seed + SEEDS_APART, terms.seed + SEEDS_APART + terms.held_out)
    if loaded.seen_seeds.intersection(held_out):
        raise ShowHarnessError(
            "The adapter was trained on held-out layouts. Choose another --seed."
        )
    del loaded  # only the workers keep a model
    with exclusive(out, "evolve"), Workers(processes) as workers:
        terms.model_copy(update={"plan": plan}).begin(out)
        lab, history = Lab(arena, out, budget, workers), History(out)
        bench = Bench(
            lab, start, range(terms.seed, terms.seed + terms.development), history.candidates
        )
        if (out / CLOSED).exists():
            say("This search is closed. To go on, start another from its winner, on other seeds.")
        else:
            why = Search(bench, history, terms.confirmation).run(proposer, rounds)
            if not history.candidates:
                raise ShowHarnessError(f"Not even the start was scored. {why} Raise it.")
            write_file(out / CLOSED, why)
        if not (out / ENDING).exists():
            ending = _tested(bench, history.champion, held_out)
            write_file(out / HARNESS, moved(bench.harness(history.champion), out))
            write_file(out / ENDING, ending.model_dump_json(indent=2))
    return Story.read(out)


def _tested(bench: Bench, champion: Candidate, seeds: range) -> Ending:
    lab, pair = bench.lab, (bench.harness(champion), bench.start)
    say(f"{(why := read_text(lab.folder / CLOSED).strip())} Testing on the held-out seeds.")
    wins, before = ([result.success for result in lab.test(harness, seeds)] for harness in pair)
    return Ending(
        why=why,
        champion=champion.number,
        episodes=len(wins),
        successes=sum(wins),
        interval=wilson_interval(sum(wins), len(wins)),
        start_successes=sum(before),
        paired=paired_wins(wins, before),
        spent=lab.spent,
    )
