"""Evaluation on a real rig, with a person who sets the scene and judges."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from showharness.asking import Operator, confirm
from showharness.data.video import Video
from showharness.deploy.attendance import settle_cameras
from showharness.deploy.evaluation.plan import Condition
from showharness.deploy.evaluation.results import Results
from showharness.deploy.evaluation.witness import Witness
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.errors import Fault, Outage
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.poses import go_home
from showharness.progress import say

FAILURES = "n: it failed, w: it took the wrong object, r: the scene was set wrongly, so repeat it"


@dataclass(frozen=True)
class Sitting:
    """Nothing that the operator is told or asked depends on which policy drives."""

    rig: RealRig
    policies: Mapping[str, LoadedPolicy]
    operator: Operator
    results: Results
    accept_cameras: bool = False
    """For a camera that has moved before the first trial. One that moves later is asked about."""

    def run(self, seeds: range) -> None:
        total, accept = len(seeds) * len(self.results.plan.conditions), self.accept_cameras
        for condition, seed in self._due(seeds):
            while (condition, seed) not in self.results.played:
                number, layout = len(self.results.played) + 1, seeds.index(seed) + 1
                say(f"\nTrial {number} of {total}, layout {layout}: {condition.task}")
                self._get_ready(layout, accept)
                accept = False
                self._try(condition, seed)

    def _due(self, seeds: range) -> Iterator[tuple[Condition, int]]:
        """The policies take each layout in turn, in an order that no seed gives away."""
        plan, dice = self.results.plan, random.SystemRandom()
        for seed in seeds:
            for task in plan.task:
                for policy in dice.sample(plan.policy, len(plan.policy)):
                    yield Condition(policy, task, self.rig.shift), seed

    def _get_ready(self, layout: int, accept_cameras: bool) -> None:
        if not self.rig.at_home():
            self._require("Stand clear. Go home?")
        go_home(self.rig, self.operator, agreed=True)
        settle_cameras(self.rig, self.operator, accept_cameras)
        self._require(f"Set up layout {layout}, and stand clear. Let the policy drive?")

    def _try(self, condition: Condition, seed: int) -> None:
        """A trial that is stopped counts as failed, or stopping bad ones would flatter a policy."""
        loaded, witness, verdict = self.policies[condition.policy], Witness(self.rig), ""
        video = [Video(path)] if (path := self.results.video(condition, seed)) else []
        session = Session(self.rig, seed, loaded.asked_size, recorders=(witness, *video))
        session.task = condition.task

        def judge() -> bool:
            nonlocal verdict
            verdict = self.operator.choose(f"It said DONE. y: it succeeded, {FAILURES}", "ynwr")
            return verdict == "y"

        try:
            policy = loaded.driving([session])
            witness.attend(policy.chains[0])
            (outcome,) = rollout([session], policy, self.results.plan.max_steps, judge)
            if witness.outage:
                raise Outage(witness.outage)
            verdict = verdict or self.operator.choose(
                f"Ended by {outcome.end_reason}. {FAILURES}", "nwr"
            )
        except (Outage, CameraFault) as outage:
            verdict = "r"
            self.results.lose(condition, seed, str(outage))
            raise Outage(
                f"{outage} This trial is not counted, and --resume repeats it."
            ) from outage
        finally:
            if (witness.beats or verdict) and verdict != "r":
                witness.mistaken = verdict == "w"
                self.results.add(witness.account(seed, condition.policy, condition.task))

    def _require(self, question: str) -> None:
        if not confirm(self.operator, question):
            raise Fault(
                f"Stopped at your word, after {len(self.results.played)} trial(s). "
                "Add --resume to go on."
            )
