"""Measure the effect of each part of the harness, in simulation.

`plugins` and `slips` need the adapter that `experiments.py pick-place` trains. In `planner` and
`reviewer`, a local script takes the place of the hosted model, so they measure only the mechanism:

    python benchmarks/harness.py plugins slips --episodes 40
    python benchmarks/harness.py planner reviewer
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import tyro

from showharness import Decision, Observation, Policy, Unit
from showharness.deploy.batches import SeedBatch
from showharness.deploy.collect import Demonstrator, collect_batches
from showharness.deploy.evaluation.simulated import evaluate_simulated
from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.intervals import McNemarResult, wilson_interval
from showharness.deploy.policies import load_policy
from showharness.deploy.policy_spec import PolicySpec
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.harness.reviewer import PolicyReviewer
from showharness.interpreters.rig import open_rig
from showharness.signals import exit_on_error
from showharness.types import FIRST_EVAL_SEED

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stand_ins import hosted, planner, reviewer

RIG = "sim-franka"
TASK = "pick-place"
MODEL_FREE_PLUGINS = ("recovery", "guard", "adaptive_step", "chunking")
STAND_IN_MODEL = "openai:stand-in"
CHAIN_LENGTH = 20
"""The number of episodes in a chain, which is a series that shares one reviewer's memory."""


def format_successes(successes: Sequence[bool]) -> str:
    """Return the successes, their rate and its 95% interval, as in "45 of 50: 90% (79 to 96)"."""
    low, high = (round(100 * bound) for bound in wilson_interval(sum(successes), len(successes)))
    return f"{sum(successes)} of {len(successes)}: {mean(successes):.0%} ({low} to {high})"


# The plugins that need no model


@dataclass
class DecisionCounter:
    """Wraps a policy, and counts the decisions that it is asked for."""

    policy: Policy
    count: int = 0

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        self.count += len(batch)
        return self.policy.decide(batch)


class SlipInjector:
    """Makes the item slip out of the fingers once, when it is first lifted.

    It has the methods of a step recorder, so that a session calls it after each step.
    """

    def __init__(self, rig: Any, seed: int) -> None:
        rig.reset(seed)  # lays out the scene, so that the item's start position can be read
        self._rig = rig
        self._start_position = rig.simulator.world.position(rig.simulator.task.item)
        self._has_slipped = False

    def add(self, step: object) -> None:
        if not self._has_slipped:
            self._has_slipped = reviewer.slip_item(self._rig, self._start_position)

    def finish(self, outcome: object) -> None: ...
    def discard(self) -> None: ...


class PluginResults(NamedTuple):
    """How a policy did with one set of plugins."""

    successes: list[bool]
    mean_steps: float
    mean_decisions: float


def run_with_plugins(
    policy: str, plugins: Sequence[str], seeds: range, with_slips: bool
) -> PluginResults:
    """Run an episode on each seed, with the named plugins at their default settings."""
    harness = HarnessFile("".join(f"[{name}]\n" for name in plugins))
    batch = SeedBatch(RIG, TASK, "none", tuple(seeds))
    successes = []
    steps = decisions = 0
    for loaded, rigs_and_seeds in PolicySpec(policy, harness=harness).open_rigs(batch):
        sessions = []
        for rig, seed in rigs_and_seeds:
            recorders = [SlipInjector(rig, seed)] if with_slips else []
            sessions.append(Session(rig, seed, loaded.step_size, recorders=recorders))
        counter = DecisionCounter(loaded.policy)
        outcomes = rollout(sessions, replace(loaded, policy=counter).driving(sessions))
        successes += [outcome.success for outcome in outcomes]
        steps += sum(session.steps for session in sessions)
        decisions += counter.count
    return PluginResults(successes, steps / len(seeds), decisions / len(seeds))


def plugin_table(
    policy: str, seeds: range, leave_out: Sequence[str], with_slips: bool
) -> Iterator[str]:
    """Yield rows for all four plugins, for all but each one in `leave_out`, and for none."""
    plugin_sets: dict[str, Sequence[str]] = {"All four": MODEL_FREE_PLUGINS}
    for omitted in leave_out:
        others = [name for name in MODEL_FREE_PLUGINS if name != omitted]
        plugin_sets[f"Without `{omitted}`"] = others
    plugin_sets["None"] = []

    yield "| Plugins | Success | Steps | Decisions | Lost, won against all four |"
    success_by_seed = {}
    for title, plugins in plugin_sets.items():
        successes, steps, decisions = run_with_plugins(policy, plugins, seeds, with_slips)
        success_by_seed[title] = dict(zip(seeds, successes, strict=True))
        test = McNemarResult.from_outcomes(success_by_seed["All four"], success_by_seed[title])
        yield (
            f"| {title} | {format_successes(successes)} | {steps:.1f} | {decisions:.1f} "
            f"| {test.only_first}, {test.only_second} (p = {test.p_value:.2f}) |"
        )


# The planner


def planner_table(seeds: range, scratch: Path, server: hosted.ScriptedChatServer) -> Iterator[str]:
    """Yield a row for each task that needs memory, with the planner's summary and without it."""
    server.answer = planner.plan
    yield "| Task | With the summary | Without |"
    for task in ("press", "fetch"):
        # The subtasks in this dataset are the catalogue of commands that the planner chooses from.
        batches = [SeedBatch(RIG, task, "none", tuple(range(12)))]
        collect_batches(batches, scratch / task, Demonstrator(subtasks=True), processes=1)
        cells = []
        for summary in ("true", "false"):
            text = (
                f'[planner]\nmodel = "{STAND_IN_MODEL}"\ncatalogue = "{task}"\nsummary = {summary}'
            )
            spec = PolicySpec("expert", harness=HarnessFile(text, scratch / "harness.toml"))
            report = evaluate_simulated(RIG, [task], ["none"], [spec], seeds, processes=1)
            cells.append(format_successes([trial.success for trial in report.trials]))
        yield f"| `{task}` | {' | '.join(cells)} |"


# The reviewer


class IntervalOnlyReviewer(PolicyReviewer):
    """Reviews at a fixed interval only, without the usual review before DONE."""

    def _review_reason(self, observation: Observation, decision: Decision) -> str:
        # With another action in its place, the base class never sees DONE.
        return super()._review_reason(observation, replace(decision, action=(Unit.STILL,)))


class ReviewedEpisode(NamedTuple):
    """The result of one episode in a chain."""

    success: bool
    reviews: int
    steps: int


def run_chain(
    first_seed: int, plugin: PolicyReviewer | None, server: hosted.ScriptedChatServer
) -> list[ReviewedEpisode]:
    """Run a chain of episodes, in which an expert makes mistakes and `plugin` reviews it."""
    episodes = []
    with open_rig(RIG, TASK) as rig:
        loaded = replace(load_policy("expert", rig), plugins=(plugin,) if plugin else ())
        cameras = rig.cameras
        if plugin is None or plugin.every:
            rig.cameras = {}  # only the learnt schedule looks at pictures, so save the rendering
        for seed in range(first_seed, first_seed + CHAIN_LENGTH):
            session = Session(rig, seed)
            faulty_expert = reviewer.FaultyExpert(rig, seed)
            server.answer = faulty_expert.review
            policy = replace(loaded, policy=faulty_expert).driving([session])
            (outcome,) = rollout([session], policy)
            reviews = policy.usage_of(session).reviews
            episodes.append(ReviewedEpisode(outcome.success, reviews, session.steps))
        rig.cameras = cameras
    return episodes


def mean_reviews(chains: list[list[ReviewedEpisode]], part: slice = slice(None)) -> float:
    """Return the mean number of reviews in an episode, over `part` of each chain."""
    return mean(episode.reviews for chain in chains for episode in chain[part])


def format_reviewer_row(title: str, chains: list[list[ReviewedEpisode]]) -> str:
    """Return the row of one schedule in the reviewer's table."""
    successes = [episode.success for chain in chains for episode in chain]
    in_first = mean_reviews(chains, slice(1))
    in_last_five = mean_reviews(chains, slice(-5, None))
    return (
        f"| {title} | {format_successes(successes)} | {mean_reviews(chains):.1f} "
        f"| {in_first:.1f} | {in_last_five:.1f} |"
    )


def reviewer_table(
    seed: int, chain_count: int, scratch: Path, server: hosted.ScriptedChatServer
) -> Iterator[str]:
    """Yield a row for the learnt schedule of reviews, and for each schedule to compare it with."""
    first_seeds = [seed + CHAIN_LENGTH * index for index in range(chain_count)]

    def run_chains(
        title: str, every: int | None, reviewer_class: type[PolicyReviewer] = PolicyReviewer
    ) -> list[list[ReviewedEpisode]]:
        chains = []
        for first_seed in first_seeds:
            memory = scratch / f"{title}-{first_seed}.json"
            plugin = reviewer_class(model=STAND_IN_MODEL, every=every, memory=memory)
            chains.append(run_chain(first_seed, plugin, server))
        return chains

    yield "| Reviews | Success | An episode | In the first | In the last five |"
    learnt = run_chains("Learnt", every=None)
    yield format_reviewer_row("Learnt", learnt)
    yield format_reviewer_row("Every chunk", run_chains("Every chunk", PolicyReviewer().chunk))
    unreviewed = [run_chain(first_seed, None, server) for first_seed in first_seeds]
    yield format_reviewer_row("None", unreviewed)

    # For a fair comparison, find the longest fixed interval that makes at least as many reviews as
    # the learnt schedule.
    learnt_reviews = mean_reviews(learnt)
    learnt_steps = mean(episode.steps for chain in learnt for episode in chain)
    for suffix, reviewer_class in (("", IntervalOnlyReviewer), (", and at `DONE`", PolicyReviewer)):
        for every in range(int(learnt_steps / learnt_reviews), 0, -1):
            title = f"Every {every} steps{suffix}"
            chains = run_chains(title, every, reviewer_class)
            if mean_reviews(chains) >= learnt_reviews:
                break
        yield format_reviewer_row(title, chains)


@dataclass(frozen=True)
class HarnessExperiments:
    """The experiments to run, and their settings."""

    names: tyro.conf.Positional[tuple[Literal["plugins", "slips", "planner", "reviewer"], ...]]
    """The experiments to run. Each prints a table."""
    policy: str = "outputs/experiments/tuned/pick-place/dagger/round-1"
    """The adapter for pick-place that plugins and slips use, as a folder or a Hub id."""
    seed: int = FIRST_EVAL_SEED
    """The first seed to evaluate on. Use 90000 while you change a setting, so that the default
    seeds stay unseen."""
    episodes: int = 50
    """The number of episodes behind each count in plugins, slips and planner."""
    chains: int = 10
    """The number of chains in each row of reviewer. A chain is 20 episodes with one memory."""

    def run(self) -> None:
        """Run the named experiments, and print each row as soon as it is measured."""
        for name in self.names:
            with TemporaryDirectory() as scratch, hosted.serve_chat_api() as server:
                for row in self._table(name, Path(scratch), server):
                    print(row, flush=True)

    def _table(self, name: str, scratch: Path, server: hosted.ScriptedChatServer) -> Iterator[str]:
        seeds = range(self.seed, self.seed + self.episodes)
        if name == "plugins":
            return plugin_table(self.policy, seeds, leave_out=MODEL_FREE_PLUGINS, with_slips=False)
        if name == "slips":
            return plugin_table(self.policy, seeds, leave_out=["recovery"], with_slips=True)
        if name == "planner":
            return planner_table(seeds, scratch, server)
        return reviewer_table(self.seed, self.chains, scratch, server)


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(HarnessExperiments, description=__doc__).run()
