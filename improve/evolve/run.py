"""Runs a whole evolution: the search, and then a single test on the held-out seeds.

`__init__.py` explains the search, and terms such as champion, proposer and probe.
"""

from showharness.deploy.batches import SeedBatch
from showharness.deploy.evaluation.plan import EvaluationPlan
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.hosted.chat import require_server
from showharness.deploy.hosted.settings import parse_model_name
from showharness.deploy.intervals import wilson_interval
from showharness.deploy.policy_spec import PolicySpec, model_cache_scope
from showharness.deploy.workers import WorkerPool
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.files import write_text_atomically
from showharness.folders import lock_folder
from showharness.improve.evolve.builtin_proposer import BuiltInProposer
from showharness.improve.evolve.cached_scorer import CachedScorer, SearchCosts
from showharness.improve.evolve.edits import relocate_text, require_evolvable
from showharness.improve.evolve.folder import (
    CLOSED_FILE,
    RESULT_FILE,
    EvolutionPlan,
    EvolutionSummary,
    HeldOutResult,
)
from showharness.improve.evolve.history import HARNESS_FILE, Candidate, CandidateHistory
from showharness.improve.evolve.hosted_proposer import HostedProposer
from showharness.improve.evolve.promotion import paired_test
from showharness.improve.evolve.proposer import Proposer, ProposerContext
from showharness.improve.evolve.search import SEED_SET_SPACING, HarnessSearch
from showharness.improve.evolve.settings import EvolutionSettings
from showharness.improve.evolve.sim_runner import SimRunner
from showharness.interpreters.rig import require_simulated
from showharness.progress import print_status
from showharness.text import read_text


@model_cache_scope()
def evolve(settings: EvolutionSettings) -> EvolutionSummary:
    """Start or resume the run in `settings.out`, and return its candidates and its result."""
    settings.check()
    require_simulated(settings.rig, "evolve", "It runs in simulation only.")
    initial_harness = HarnessFile.read(settings.harness)
    proposer = make_proposer(settings.proposer, settings.timeout)
    batch = SeedBatch.from_names(settings.rig, settings.task, settings.shift)
    spec = PolicySpec(settings.policy, timeout=settings.timeout, base_model=settings.base_model)
    runner = SimRunner(batch, spec)
    require_evolvable(initial_harness)

    # `development`, `confirmation` and `held_out` are each a number of seeds.
    development_seeds = range(settings.seed, settings.seed + settings.development)
    first_held_out = settings.seed + SEED_SET_SPACING
    held_out_seeds = range(first_held_out, first_held_out + settings.held_out)
    plan = _make_plan(settings, runner, initial_harness, held_out_seeds)
    budget = SearchCosts(
        episodes=settings.episodes,
        steps=settings.steps,
        probes=settings.probes,
        tokens=settings.tokens,
        minutes=settings.minutes,
    )

    out = settings.out
    with lock_folder(out, "evolve"), WorkerPool(settings.processes) as workers:
        plan.start_or_resume(out)
        scorer = CachedScorer(runner, out, budget, workers)
        history = CandidateHistory.open_for_writing(out)
        context = ProposerContext(scorer, initial_harness, development_seeds, history.candidates)
        if (out / CLOSED_FILE).exists():
            print_status(
                "This search has ended. To search further, start a new run from its harness.toml, "
                "with another --seed."
            )
        else:
            search = HarnessSearch(context, history, settings.confirmation)
            stop_reason = search.run(proposer, settings.rounds)
            if not history.candidates:
                raise ShowHarnessError(
                    f"The initial harness could not be scored. {stop_reason} Raise that budget."
                )
            write_text_atomically(out / CLOSED_FILE, stop_reason)
        if not (out / RESULT_FILE).exists():
            result = _test_champion(context, history.champion, held_out_seeds)
            write_text_atomically(
                out / HARNESS_FILE, relocate_text(context.harness_of(history.champion), out)
            )
            write_text_atomically(out / RESULT_FILE, result.model_dump_json(indent=2))
    return EvolutionSummary.read(out)


def make_proposer(name: str, timeout: float) -> Proposer:
    """Return the proposer "built-in" or "openai:MODEL". `timeout` is in seconds."""
    if name.strip().lower() == "built-in":
        return BuiltInProposer()
    try:
        model = parse_model_name(name)
        require_server(model)
    except ValueError:
        raise unknown_name_error("proposer", name, ["built-in", "openai:MODEL"]) from None
    return HostedProposer(model, timeout)


def _make_plan(
    settings: EvolutionSettings,
    runner: SimRunner,
    initial_harness: HarnessFile,
    held_out_seeds: range,
) -> EvolutionPlan:
    """Return the run's plan, with a hash of the policy's weights.

    It is an error if the policy was trained on a held-out seed.
    """
    initial_spec = PolicySpec(settings.policy, harness=initial_harness)
    evaluation = EvaluationPlan.from_batches([runner.batch], [initial_spec], max_steps=None)
    with runner.open_simulator() as rig:
        loaded = runner.load(initial_harness, rig)
        evaluation = evaluation.with_policy(initial_spec.name, runner.spec.digest(loaded), None)
    if loaded.training_seeds.intersection(held_out_seeds):
        raise ShowHarnessError(
            "The adapter was trained on held-out layouts. Choose another --seed."
        )
    return EvolutionPlan(
        plan=evaluation,
        seed=settings.seed,
        development=settings.development,
        confirmation=settings.confirmation,
        held_out=settings.held_out,
    )


def _test_champion(context: ProposerContext, champion: Candidate, seeds: range) -> HeldOutResult:
    """Run the champion and the initial harness on the held-out seeds."""
    scorer = context.scorer
    stop_reason = read_text(scorer.folder / CLOSED_FILE).strip()
    print_status(f"{stop_reason} Testing on the held-out seeds.")
    champion_results = scorer.test_held_out(context.harness_of(champion), seeds)
    initial_results = scorer.test_held_out(context.initial_harness, seeds)
    champion_successes = [result.success for result in champion_results]
    initial_successes = [result.success for result in initial_results]
    return HeldOutResult(
        why=stop_reason,
        champion=champion.number,
        episodes=len(seeds),
        successes=sum(champion_successes),
        interval=wilson_interval(sum(champion_successes), len(seeds)),
        start_successes=sum(initial_successes),
        paired=paired_test(champion_successes, initial_successes),
        spent=scorer.spent,
    )
