"""The `eval` command."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from showharness.cli.common import PolicyFlags, print_report, seed_range
from showharness.cli.run_files import earlier_spelling, run_file_text, shorten_paths
from showharness.config_flag import ConfigFlag
from showharness.errors import ShowHarnessError
from showharness.types import FIRST_EVAL_SEED

if TYPE_CHECKING:
    from showharness.deploy.evaluation import EvaluationReport
    from showharness.deploy.evaluation.offline import OfflineScore
    from showharness.deploy.policy_spec import PolicySpec

CLOSED_LOOP_FLAGS = (
    "rig",
    "task",
    "shift",
    "episodes",
    "seed",
    "against",
    "against_base_model",
    "resume",
    "overwrite",
    "processes",
    "arm",
    "step_size",
    "max_steps",
    "harness",
    "accept_cameras",
)
"""The flags that apply only when the policy controls a rig, and so are refused with `--data`."""


@dataclass(frozen=True, kw_only=True)
class EvalCommand(ConfigFlag, PolicyFlags):
    """Measure a policy's success rate on a rig, or score it against a dataset."""

    rig: str | None = None
    """The rig to run on: sim-franka, sim-piper, sim-piper-dual, metaworld, your own simulator, or
    a TOML file. Required unless you give --data."""
    task: tuple[str, ...] = ()
    """The tasks to evaluate: task names, suites of tasks such as mt10, or task files. On a real
    rig, give the instructions themselves, each in quotes."""
    shift: tuple[str, ...] = ("none",)
    """Changes to how the scene looks. Every task is evaluated with each change. A change is none,
    background, lighting, viewpoint, distractors, or several of them joined by +."""
    seed: int | None = None
    """The random seed that places the objects in the first episode. By default 100000, and the
    seeds that an adapter was trained on are skipped."""
    episodes: int = 20
    """The number of episodes for each combination of --task and --shift. Each episode has its own
    seed."""
    out: Path | None = None
    """A folder for report.html, report.json, trials.csv, eval.toml and a video of each episode. By
    default, nothing is saved."""
    against: str | None = None
    """A second policy, in the same form as --policy, to compare with on the same arrangements of
    the objects. On a real rig, the operator is not told which policy is in control."""
    against_base_model: str | None = None
    """The folder or Hub id of the base model of --against, if the two adapters have different base
    models. By default, --base-model applies to both adapters."""
    resume: bool = False
    """Keep the results that are already in --out, and run only the missing episodes."""
    overwrite: bool = False
    """If --out already holds a different simulated evaluation, replace that evaluation."""
    processes: int | None = None
    """The number of simulator processes. By default one for each CPU core, and at most 4."""
    arm: str | None = None
    """On a real rig with two arms, the only arm to use: left or right. By default, both arms are
    used."""
    accept_cameras: bool = False
    """On a real rig, start although a camera has moved since calibration. Use this flag only if you
    moved the camera on purpose."""
    data: Path | None = None
    """A dataset to score against, in place of --rig and --task. The command then counts how often
    the model chooses the recorded action, and no arm moves."""

    def run(self) -> None:
        self.check()
        command = shorten_paths(self) if self.config else self
        result = command._run_offline(self.data) if self.data else command._run_closed_loop()
        text = str(result)
        if self.out:
            text += f"\nThe report is {self.out / 'report.html'}"
        print_report(asdict(result), text, self.json)

    def _run_offline(self, data: Path) -> "OfflineScore":
        from showharness.deploy.evaluation.offline import evaluate_offline

        for name in CLOSED_LOOP_FLAGS:
            default = getattr(EvalCommand, name)
            if getattr(self, name) != default:
                flag = "--" + name.replace("_", "-")
                raise ShowHarnessError(f"With --data, no arm moves. Leave {flag} out.")
        run_file = run_file_text("eval", self)
        return evaluate_offline(
            data, self.policy, self.out, self.timeout, self.base_model, run_file
        )

    def _run_closed_loop(self) -> "EvaluationReport":
        from showharness.deploy.evaluation.results import stored_policy_names
        from showharness.deploy.evaluation.simulated import evaluate_simulated
        from showharness.deploy.harness_file import HarnessFile
        from showharness.deploy.policy_spec import PolicySpec
        from showharness.deploy.workers import require_processes
        from showharness.interpreters.rig import is_real

        if not (self.rig and self.task):
            raise ShowHarnessError("Give --rig and --task, or --data to score against a dataset.")
        require_processes(self.processes)
        trial_seeds = seed_range(FIRST_EVAL_SEED if self.seed is None else self.seed, self.episodes)
        harness = HarnessFile.read(self.harness)
        earlier_names = stored_policy_names(self.out) if self.resume and self.out else ()
        flags = self.step_size, self.greedy, self.timeout, harness
        specs = [
            PolicySpec(earlier_spelling(name, earlier_names), *flags, base_model=base)
            for name, base in self._policies_and_base_models()
        ]
        if is_real(self.rig, self.arm):
            return self._run_on_real_rig(self.rig, specs, trial_seeds)
        return evaluate_simulated(
            self.rig,
            self.task,
            self.shift,
            specs,
            trial_seeds,
            out=self.out,
            max_steps=self.max_steps,
            resume=self.resume,
            processes=self.processes,
            overwrite=self.overwrite,
            only_unseen=self.seed is None,
            run_file=run_file_text("eval", self),
        )

    def _policies_and_base_models(self) -> list[tuple[str, str | None]]:
        """Return the name of each policy, with the base model that the flags give it."""
        from showharness.deploy.policies.base_model import is_adapter, require_adapter_for

        if self.against is None:
            if self.against_base_model:
                raise ShowHarnessError("--against-base-model needs an adapter in --against.")
            return [(self.policy, self.base_model)]
        require_adapter_for(self.against_base_model, self.against, "--against-base-model")
        if self.base_model and not self.against_base_model and is_adapter(self.against):
            first_base = self.base_model if is_adapter(self.policy) else None
            return [(self.policy, first_base), (self.against, self.base_model)]
        return [(self.policy, self.base_model), (self.against, self.against_base_model)]

    def _run_on_real_rig(
        self, rig_file: str, specs: list["PolicySpec"], trial_seeds: range
    ) -> "EvaluationReport":
        from showharness.deploy.evaluation.real_rig import evaluate_real

        if not self.out:
            raise ShowHarnessError("Give --out, so that no trial on a real rig is lost.")
        # Without quotes, the shell splits one instruction into several tasks of one word each.
        if len(self.task) > 1 and not any(" " in task for task in self.task):
            raise ShowHarnessError(f'Quote each instruction: --task "{" ".join(self.task)}"')
        return evaluate_real(
            rig_file,
            self.task,
            self.shift,
            specs,
            trial_seeds,
            out=self.out,
            max_steps=self.max_steps,
            resume=self.resume,
            overwrite=self.overwrite,
            arm=self.arm,
            accept_cameras=self.accept_cameras,
            run_file=run_file_text("eval", self),
        )
