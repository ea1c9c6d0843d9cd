"""Evaluation on a real rig, with an operator who sets the scene and judges each trial."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from showharness.deploy.evaluation.plan import EvaluationPlan, TrialCondition
from showharness.deploy.evaluation.report import EvaluationReport
from showharness.deploy.evaluation.results import TrialStore
from showharness.deploy.evaluation.trial_recorder import TrialRecorder
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policy_spec import PolicySpec
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.deploy.supervision import require_cameras_in_place, stop_key_listener
from showharness.errors import Fault, ServerOutage
from showharness.interpreters.cameras import CameraFault
from showharness.interpreters.rig import open_rig
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.jog import offer_recovery_on_fault
from showharness.interpreters.setup.poses import go_home
from showharness.operator_input import Operator, confirm
from showharness.progress import print_status
from showharness.text import clean_task

# The keys with which the operator judges a trial.
SUCCEEDED = "y"
FAILED = "n"
WRONG_OBJECT = "w"
REPEAT = "r"
FAILURE_KEYS = FAILED + WRONG_OBJECT + REPEAT
FAILURE_HELP = (
    "n: it failed, w: it took the wrong object, r: the scene was set wrongly, so repeat it"
)


def evaluate_real(
    rig_file: str,
    tasks: Sequence[str],
    shifts: Sequence[str],
    specs: Sequence[PolicySpec],
    seeds: range,
    out: Path,
    max_steps: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    arm: str | None = None,
    accept_cameras: bool = False,
    run_file: str = "",
) -> EvaluationReport:
    """Run each policy on each task and layout of a real rig, asking the operator at the terminal.

    Args:
        tasks: The instructions to try.
        specs: The policy, and optionally a second one to compare it with.
        seeds: One for each layout (starting scene) that the operator sets up.
        arm: "left" or "right", to use one arm of two.
        accept_cameras: Accept a camera that has moved between calibration and the first trial.
        run_file: The text of `eval.toml`, if any.
    """
    # An empty instruction sorts first, so that `open_rig` refuses it.
    tasks = sorted(map(clean_task, tasks), key=bool)
    with open_rig(rig_file, tasks[0], arm, shift="+".join(shifts)) as rig:
        assert isinstance(rig, RealRig)
        plan = EvaluationPlan.create(rig_file, specs, tasks, shifts, max_steps, physical=True)
        policies = {spec.name: spec.load(rig) for spec in specs}
        for spec in specs:
            loaded = policies[spec.name]
            plan = plan.with_policy(spec.name, spec.digest(loaded), loaded.manifest)
        with (
            TrialStore.open(plan, out, seeds, resume, overwrite, run_file) as store,
            stop_key_listener(rig) as operator,
            offer_recovery_on_fault(rig, operator),
        ):
            RealRigEvaluation(rig, policies, operator, store, accept_cameras).run(seeds)
    return store.report()


@dataclass(frozen=True)
class RealRigEvaluation:
    """Guides the operator through the trials.

    The comparison is blind: nothing that the operator is told or asked depends on which policy
    controls the arm.
    """

    rig: RealRig
    policies: Mapping[str, LoadedPolicy]
    operator: Operator
    store: TrialStore
    accept_cameras: bool = False
    """Accept a camera that moved before the first trial. Later, the operator is asked instead."""

    def run(self, seeds: range) -> None:
        """Run each trial that the store does not have yet."""
        total = len(seeds) * len(self.store.plan.conditions)
        accept_cameras = self.accept_cameras
        for condition, seed in self._shuffled_trials(seeds):
            # A trial that the operator asks to repeat is not stored, so this loop runs it again.
            while (condition, seed) not in self.store.records:
                number = len(self.store.records) + 1
                layout = seeds.index(seed) + 1
                print_status(f"\nTrial {number} of {total}, layout {layout}: {condition.task}")
                self._prepare_trial(layout, accept_cameras)
                accept_cameras = False
                self._run_trial(condition, seed)

    def _shuffled_trials(self, seeds: range) -> Iterator[tuple[TrialCondition, int]]:
        """Yield the trials layout by layout, with the policies in a random order."""
        plan = self.store.plan
        rng = random.SystemRandom()  # not seeded, so that the operator cannot work out the order
        for seed in seeds:
            for task in plan.task:
                for policy in rng.sample(plan.policy, len(plan.policy)):
                    yield TrialCondition(policy, task, self.rig.shift), seed

    def _prepare_trial(self, layout: int, accept_cameras: bool) -> None:
        if not self.rig.is_at_home():
            self._require_yes("Stand clear. Go home?")
        go_home(self.rig, self.operator, already_confirmed=True)
        require_cameras_in_place(self.rig, self.operator, accept_cameras)
        self._require_yes(f"Set up layout {layout}, and stand clear. Let the policy drive?")

    def _run_trial(self, condition: TrialCondition, seed: int) -> None:
        loaded = self.policies[condition.policy]
        session = Session(self.rig, seed, loaded.requested_step_size)
        session.task = condition.task
        policy = loaded.driving([session])
        recorder = TrialRecorder(session, loaded, policy, self.store.files_of(condition, seed))
        verdict = ""

        def ask_if_succeeded() -> bool:
            nonlocal verdict
            question = f"It said DONE. y: it succeeded, {FAILURE_HELP}"
            verdict = self.operator.choose(question, SUCCEEDED + FAILURE_KEYS)
            return verdict == SUCCEEDED

        try:
            (outcome,) = rollout([session], policy, self.store.plan.max_steps, ask_if_succeeded)
            if recorder.outage:
                raise ServerOutage(recorder.outage)
            if not verdict:
                question = f"Ended by {outcome.end_reason}. {FAILURE_HELP}"
                verdict = self.operator.choose(question, FAILURE_KEYS)
        except (ServerOutage, CameraFault) as outage:
            verdict = REPEAT
            self.store.add_outage(condition, seed, str(outage))
            raise ServerOutage(
                f"{outage} This trial is not counted, and --resume repeats it."
            ) from outage
        finally:
            # A trial that is stopped counts as a failure. Otherwise an operator who stops the bad
            # trials would increase the policy's success rate.
            has_started = bool(recorder.steps or verdict)
            if has_started and verdict != REPEAT:
                recorder.took_wrong_object = verdict == WRONG_OBJECT
                self.store.add(recorder.make_record(condition.policy, condition.task))

    def _require_yes(self, question: str) -> None:
        if not confirm(self.operator, question):
            raise Fault(
                f"You stopped the evaluation after {len(self.store.records)} trial(s). "
                "Add --resume to continue it."
            )
