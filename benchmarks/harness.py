"""What the harness's parts are worth. The planner's and the reviewer's models are stand-ins."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any, Literal

import tyro

from showharness import Decision, Observation, Policy, Unit
from showharness.deploy.batches import SeedBatch
from showharness.deploy.collect import collect_batches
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

RIG, TASK = "sim-franka", "pick-place"
MODEL_FREE = ("recovery", "guard", "adaptive_step", "chunking")
MODEL = 'model = "openai:stand-in"'
CHAIN = 20


def share(wins: Sequence[bool]) -> str:
    low, high = (round(100 * bound) for bound in wilson_interval(sum(wins), len(wins)))
    return f"{sum(wins)} of {len(wins)}: {mean(wins):.0%} ({low} to {high})"


@dataclass
class Counted:
    policy: Policy
    decisions: int = 0

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        self.decisions += len(batch)
        return self.policy.decide(batch)


class Slipping:
    """A recorder. The item slips out of the fingers once, on its first way up."""

    def __init__(self, rig: Any, seed: int) -> None:
        rig.reset(seed)
        self._rig, self._origin, self._slipped = (
            rig,
            rig.simulator.world.position(rig.simulator.task.item),
            False,
        )

    def add(self, step: object) -> None:
        self._slipped = self._slipped or reviewer.slip(self._rig, self._origin)

    def finish(self, outcome: object) -> None: ...
    def discard(self) -> None: ...


class ClockOnly(PolicyReviewer):
    """A fixed schedule and nothing else: no look before DONE."""

    def _review_reason(self, seen: Observation, decision: Decision) -> str:
        return super()._review_reason(seen, replace(decision, action=(Unit.STILL,)))


@dataclass(frozen=True)
class Worth:
    """Each prints a table."""

    names: tyro.conf.Positional[tuple[Literal["plugins", "slips", "planner", "reviewer"], ...]]
    policy: str = "outputs/experiments/tuned/pick-place/dagger/round-1"
    """For plugins and slips: an adapter for pick-place."""
    seed: int = FIRST_EVAL_SEED
    """While you change a setting, use 90000."""
    episodes: int = 50
    chains: int = 10

    def run(self) -> None:
        for name in self.names:
            with TemporaryDirectory() as scratch, hosted.serving() as server:
                for row in getattr(self, name)(Path(scratch), server):
                    print(row, flush=True)

    def plugins(self, *_: object) -> Iterator[str]:
        yield from self._leaving_out(MODEL_FREE, slips=False)

    def slips(self, *_: object) -> Iterator[str]:
        yield from self._leaving_out(["recovery"], slips=True)

    def planner(self, scratch: Path, server: hosted.Server) -> Iterator[str]:
        server.answer, seeds = planner.plan, range(self.seed, self.seed + self.episodes)
        yield "| Task | With the summary | Without |"
        for task in ("press", "fetch"):
            shown = [SeedBatch(RIG, task, "none", tuple(range(12)))]
            collect_batches(shown, scratch / task, processes=1, subtasks=True)
            cells = []
            for summary in ("true", "false"):
                text = f'[planner]\n{MODEL}\ncatalogue = "{task}"\nsummary = {summary}'
                driver = PolicySpec("expert", harness=HarnessFile(text, scratch / "harness.toml"))
                report = evaluate_simulated(RIG, [task], ["none"], [driver], seeds, processes=1)
                cells.append(share([trial.success for trial in report.trials]))
            yield f"| `{task}` | {' | '.join(cells)} |"

    def reviewer(self, scratch: Path, server: hosted.Server) -> Iterator[str]:
        def row(
            title: str, every: int | None, kind: type[PolicyReviewer] | None = PolicyReviewer
        ) -> str:
            settings = {"model": "openai:stand-in", "every": every}
            for chain in range(self.chains):
                plugin = kind and kind(memory=scratch / f"{title}-{chain}.json", **settings)
                played[title] += _chain(self.seed + CHAIN * chain, plugin, server)
            wins, reviews, _ = zip(*played[title], strict=True)
            first, last = reviews[::CHAIN], [n for i, n in enumerate(reviews) if i % CHAIN >= 15]
            counts = " | ".join(f"{mean(some):.1f}" for some in (reviews, first, last))
            return f"| {title} | {share(wins)} | {counts} |"

        played: dict[str, list[tuple[bool, int, int]]] = defaultdict(list)
        yield "| Reviews | Success | An episode | In the first | In the last five |"
        yield row("Learnt", None)
        _, reviews, steps = map(mean, zip(*played["Learnt"], strict=True))
        yield row("Every chunk", PolicyReviewer().chunk)
        yield row("None", None, None)
        for end, kind in (("", ClockOnly), (", and at `DONE`", PolicyReviewer)):
            for every in range(int(steps / reviews), 0, -1):  # the longest that costs as much
                line = row(title := f"Every {every} steps{end}", every, kind)
                if mean(count for _, count, _ in played[title]) >= reviews:
                    break
            yield line

    def _leaving_out(self, names: Sequence[str], slips: bool) -> Iterator[str]:
        rows = {"All four": MODEL_FREE}
        rows |= {f"Without `{name}`": [n for n in MODEL_FREE if n != name] for name in names}
        yield "| Plugins | Success | Steps | Decisions | Lost, won against all four |"
        for title, used in (rows | {"None": []}).items():
            wins, steps, decisions = self._tuned("".join(f"[{name}]\n" for name in used), slips)
            if used == MODEL_FREE:
                full = dict(enumerate(wins))
            pair = McNemarResult.from_outcomes(full, dict(enumerate(wins)))
            against = f"{pair.only_first}, {pair.only_second} (p = {pair.p_value:.2f})"
            yield f"| {title} | {share(wins)} | {steps:.1f} | {decisions:.1f} | {against} |"

    def _tuned(self, text: str, slips: bool) -> tuple[list[bool], float, float]:
        wins, steps, decisions = [], 0, 0
        batch = SeedBatch(RIG, TASK, "none", tuple(range(self.seed, self.seed + self.episodes)))
        for loaded, seats in PolicySpec(self.policy, harness=HarnessFile(text)).open_rigs(batch):
            sessions = [
                Session(rig, seed, loaded.step_size, recorders=[Slipping(rig, seed)] * slips)
                for rig, seed in seats
            ]
            policy = replace(loaded, policy=(counted := Counted(loaded.policy))).driving(sessions)
            wins += [outcome.success for outcome in rollout(sessions, policy)]
            steps, decisions = steps + sum(s.steps for s in sessions), decisions + counted.decisions
        return wins, steps / len(wins), decisions / len(wins)


def _chain(
    first: int, plugin: PolicyReviewer | None, server: hosted.Server
) -> list[tuple[bool, int, int]]:
    """Each episode's success, reviews and steps."""
    played = []
    with open_rig(RIG, TASK) as rig:
        loaded = replace(load_policy("expert", rig), plugins=(plugin,) if plugin else ())
        cameras = rig.cameras
        rig.cameras = cameras if plugin and not plugin.every else {}  # only the memory looks
        for seed in range(first, first + CHAIN):
            session = Session(rig, seed)
            server.answer = (executor := reviewer.Erring(rig, seed)).review
            policy = replace(loaded, policy=executor).driving([session])
            (outcome,) = rollout([session], policy)
            played.append((outcome.success, policy.usage_of(session).reviews, session.steps))
        rig.cameras = cameras
    return played


if __name__ == "__main__":
    with exit_on_error():
        tyro.cli(Worth).run()
