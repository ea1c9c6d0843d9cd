"""`eval` and `compare`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from showharness.cli.common import WithPolicy, report, seeds
from showharness.errors import ShowHarnessError, require_range
from showharness.text import clean_task
from showharness.types import UNSEEN_SEED

if TYPE_CHECKING:
    from showharness.deploy.drivers import Driver
    from showharness.deploy.evaluation import Report
    from showharness.deploy.evaluation.offline import Agreement

MAX_RUNS = 20
CLOSED_LOOP = (
    "rig task shift episodes seed against resume overwrite processes arm step_size max_steps "
    "harness accept_cameras"
)


@dataclass(frozen=True, kw_only=True)
class Eval(WithPolicy):
    """Measure a policy's success rate on seeds S, S+1, ..., or score it against a dataset."""

    rig: str | None = None
    """sim-franka, sim-piper, sim-piper-dual, metaworld, your own simulator, or a TOML file."""
    task: tuple[str, ...] = ()
    """One or several: names, suites such as mt10, task files or, on a real rig, instructions."""
    shift: tuple[str, ...] = ("none",)
    """Each is tried: none, background, lighting, viewpoint, distractors, or some joined by +."""
    seed: int | None = None
    """The first layout. By default 100000, and those that an adapter learnt are passed over."""
    episodes: int = 20
    """How many seeds to try, for each task."""
    out: Path | None = None
    """A folder for report.html, report.json, trials.csv and a video of each episode."""
    against: str | None = None
    """A second policy, for the same layouts. A real rig's operator is not told which drives."""
    resume: bool = False
    """Keep the trials that are in --out, and run the rest."""
    overwrite: bool = False
    """Replace another simulated evaluation that is in --out."""
    processes: int | None = None
    """In simulation. By default one a core, and at most 4."""
    arm: str | None = None
    """left or right, to use one real arm of two."""
    accept_cameras: bool = False
    """On a real rig, drive although a camera has moved since calibration, as you intend."""
    data: Path | None = None
    """In place of --rig and --task: count how often the model chooses as this dataset does."""

    def run(self) -> None:
        self.check()
        found = self._offline(self.data) if self.data else self._closed_loop()
        where = f"\nThe report is {self.out / 'report.html'}" if self.out else ""
        report(asdict(found), f"{found}{where}", self.json)

    def _offline(self, data: Path) -> "Agreement":
        from showharness.deploy.evaluation.offline import score

        for name in CLOSED_LOOP.split():
            if getattr(self, name) != getattr(Eval, name):
                raise ShowHarnessError(
                    f"--data moves no arm. Leave --{name.replace('_', '-')} out."
                )
        if self.policy.lower().partition(":")[0] in ("expert", "random", "replay", "openai"):
            raise ShowHarnessError(
                "--data scores a model. Give an adapter, a server or python:MODULE:NAME."
            )
        return score(data, self.policy, self.out, self.timeout)

    def _closed_loop(self) -> "Report":
        from showharness.deploy.drivers import Driver
        from showharness.deploy.harness_file import Harness
        from showharness.deploy.workers import require_processes
        from showharness.interpreters.rig import is_real

        if not (self.rig and self.task):
            raise ShowHarnessError("Give --rig and --task, or --data to score against a dataset.")
        require_processes(self.processes)
        first = UNSEEN_SEED if self.seed is None else self.seed
        layouts, harness = seeds(first, self.episodes), Harness.read(self.harness)
        names = (name for name in (self.policy, self.against) if name is not None)
        drivers = [
            Driver(name, self.step_size, self.greedy, self.timeout, harness) for name in names
        ]
        if is_real(self.rig, self.arm):
            return self._attended(self.rig, drivers, layouts)
        from showharness.deploy.evaluation.simulated import evaluate_simulated

        rest = self.out, self.max_steps, self.resume, self.processes, self.overwrite
        return evaluate_simulated(
            self.rig, self.task, self.shift, drivers, layouts, *rest, only_unseen=self.seed is None
        )

    def _attended(self, file: str, drivers: list["Driver"], layouts: range) -> "Report":
        from showharness.deploy.attendance import attending
        from showharness.deploy.evaluation.attended import Sitting
        from showharness.deploy.evaluation.plan import Plan
        from showharness.deploy.evaluation.results import Results
        from showharness.interpreters.rig import open_rig
        from showharness.interpreters.rig.real import RealRig
        from showharness.interpreters.setup.jog import offering_recovery

        if not self.out:
            raise ShowHarnessError("Give --out, so that no trial on a real rig is lost.")
        if self.task[1:] and not any(" " in task for task in self.task):
            raise ShowHarnessError(f'Quote each instruction: --task "{" ".join(self.task)}"')
        tasks = sorted(map(clean_task, self.task), key=bool)  # `open_rig` refuses an empty one
        with open_rig(file, tasks[0], self.arm, shift="+".join(self.shift)) as rig:
            assert isinstance(rig, RealRig)
            plan = Plan.of(file, drivers, tasks, self.shift, self.max_steps, physical=True)
            policies = {driver.name: driver.load(rig) for driver in drivers}
            plan = plan.with_weights({d.name: d.digest(policies[d.name]) for d in drivers})
            folder = Results.open(plan, self.out, layouts, self.resume, self.overwrite)
            with folder as results, attending(rig) as person, offering_recovery(rig, person):
                Sitting(rig, policies, person, results, self.accept_cameras).run(layouts)
        return results.report()


@dataclass(frozen=True)
class Compare:
    """Put evaluations on one page, and compare the first two's --policy seed by seed."""

    runs: Positional[tuple[Path, ...]]
    """Two or more folders that `eval --out` wrote."""
    out: Path
    """The page to write, such as comparison.html."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.deploy.evaluation.page import is_comparison, trials_page
        from showharness.deploy.evaluation.results import Results
        from showharness.files import write_file

        require_range("The number of folders", len(self.runs), 2, MAX_RUNS)
        if self.out.suffix.lower() != ".html" or self.out.is_dir():
            raise ShowHarnessError(f"Cannot write {self.out}. Name a file that ends in .html.")
        if self.out.exists() and not is_comparison(self.out):
            raise ShowHarnessError(f"{self.out} is no comparison, and would be lost. Name another.")
        folders = [Results.read(run.expanduser()) for run in self.runs]
        first, second = (folder.report() for folder in folders[:2])
        found = first.versus(replace(second, against=None, paired=None, outages=[]))
        found = replace(found, outages=first.outages + second.outages)
        self.out.parent.mkdir(parents=True, exist_ok=True)
        write_file(self.out, trials_page([folder.run() for folder in folders]))
        report(asdict(found), f"{found}\nThe report is {self.out}", self.json)
