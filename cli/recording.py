"""`record`, `collect` and `retell`: the ways to add episodes."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from showharness.cli.common import OnRig, report, seeds
from showharness.errors import ShowHarnessError
from showharness.progress import say
from showharness.units import STEP_M


@dataclass(frozen=True, kw_only=True)
class _IntoDataset:
    out: Path
    """The dataset's folder. Episodes are added to one that exists."""
    seed: int | None = None
    """The first episode's layout. By default, the next that no episode or recorder has used."""


@dataclass(frozen=True, kw_only=True)
class Record(_IntoDataset, OnRig):
    """Record demonstrations from the keyboard, in the GUMI window."""

    step_size: float | None = None
    """Metres to a move. By default the policy's, or else 0.02."""
    policy: str | None = None
    """A policy that drives until a key takes over, named as for `run`."""
    harness: Path | None = None
    """A TOML file of plugins for that policy. You can be its reviewer."""
    tasks: Path | None = None
    """A text file with an instruction on each line, to step through."""
    keys: Path | None = None
    """A TOML file that moves keys."""
    arm: str | None = None
    """left or right, to use one real arm of two."""
    shift: str = "none"
    """In simulation: background, lighting, viewpoint, distractors, or some joined by +."""
    accept_cameras: bool = False
    """On a real rig, let a policy or an agent drive although a camera has moved, as you intend."""
    listen: bool = False
    """Serve the operator API on loopback. SHOWHARNESS_OPERATOR_TOKEN can set its token."""
    port: int = 8765
    """The API's port. 0 takes any that is free."""
    window: bool = True
    """With --no-window, it records through the API alone."""

    def run(self) -> None:
        from showharness.data.episodes import episode_names
        from showharness.deploy.terminal import attended
        from showharness.gumi.api import listen, operator_token
        from showharness.gumi.display import display
        from showharness.gumi.keys import key_map
        from showharness.gumi.pilot import Pilot
        from showharness.gumi.recording import read_tasks
        from showharness.gumi.settings import RecordSettings
        from showharness.gumi.window import Window
        from showharness.gumi.worker import Worker
        from showharness.interpreters.rig import open_rig, read_rig

        if not self.window and (self.policy or not self.listen):
            raise ShowHarnessError("--no-window needs --listen, and takes no --policy.")
        if self.harness and not self.policy:
            raise ShowHarnessError("--harness is for a policy. Give one with --policy.")
        token = operator_token() if self.listen else ""
        if real := read_rig(self.rig, self.arm):
            keys = key_map(real.setup.arms, self.keys)
        else:
            with open_rig(self.rig, self.task, shift=self.shift) as simulated:
                keys = key_map(simulated.setup.arms, self.keys)
        tasks = read_tasks(self.tasks) if self.tasks else ()
        settings = RecordSettings(
            self.rig,
            self.task,
            self.out,
            self.seed,
            self.step_size,
            self.policy,
            tasks,
            self.arm,
            self.harness,
            self.shift,
        )
        with ExitStack() as stack:
            if self.window:
                stack.enter_context(display(otherwise="add --listen --no-window"))
            worker = stack.enter_context(Worker(settings.open))
            if worker.physical:
                stack.enter_context(attended(worker.stop))
            if worker.physical and self.accept_cameras:
                worker.ask(Pilot.accept_cameras).result()
            if left := worker.status.unfinished:
                say(f"A crash left {left} episode(s) unfinished: see `showharness data recover`.")
            if self.listen:
                address = stack.enter_context(listen(worker, self.port, token))
                print(f"Listening on {address} with the token {token}", flush=True)
            if self.policy and not worker.physical:  # a real arm waits for the operator's P
                worker.ask(Pilot.toggle_policy)
            if self.window:
                Window(worker, keys).run()
            else:
                with suppress(KeyboardInterrupt):  # which is how to quit, with no window
                    while not worker.stopped.wait(0.2):
                        pass
        print(f"{self.out} has {len(episode_names(self.out))} episode(s).")


@dataclass(frozen=True, kw_only=True)
class Collect(_IntoDataset):
    """Record scripted demonstrations in simulation."""

    rig: str
    """sim-franka, sim-piper, sim-piper-dual, metaworld, your own simulator, or a TOML file."""
    task: tuple[str, ...]
    """One or several: names such as lift, suites such as mt10, or task files."""
    step_size: float = STEP_M
    """Metres to a move."""
    episodes: int = 100
    """How many to add, for each task."""
    noise: float = 0.0
    """The share of steps that execute a random unit, so that the data shows how to recover."""
    shift: tuple[str, ...] = ("none",)
    """These take turns: none, background, lighting, viewpoint, distractors, or some joined by +."""
    subtasks: bool = False
    """Label each step with its subtask, for a planner. A model then needs one to run."""
    processes: int = 1
    """With more than one, the episodes' order varies from run to run."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.deploy.batches import Batch, dealt
        from showharness.deploy.collect import collect_claimed
        from showharness.interpreters.interpreter import StepSize
        from showharness.interpreters.rig import require_simulated

        require_simulated(self.rig, "collect", "Use `showharness record`.")
        if not self.task:
            raise ShowHarnessError("--task names no task. Give one, such as lift.")
        step = StepSize(self.step_size)
        seeds(self.seed or 0, self.episodes)
        batches: list[Batch] = []
        for task in self.task:
            used = sum(len(batch.seeds) for batch in batches)
            batches += dealt([self.rig], [task], self.shift, seeds(used, self.episodes))
        outcomes = collect_claimed(
            batches, self.out, self.noise, step, self.processes, self.subtasks, self.seed
        )
        successes = sum(outcome.success for outcome in outcomes)
        text = f"Added {len(outcomes)} scripted episode(s) to {self.out}; {successes} succeeded."
        report({"episodes": len(outcomes), "successes": successes}, text, self.json)


@dataclass(frozen=True, kw_only=True)
class Retell:
    """Give each simulated episode a twin with other instructions, so that a model must read."""

    rig: tuple[str, ...]
    """The simulated rigs that the episodes were made on."""
    data: Path
    """Their dataset's folder or Hub id."""
    out: Path
    """The dataset to add the twins to. Run again, it adds those that are missing."""
    processes: int | None = None
    """By default one a core, and at most 4."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.improve.retelling import retell
        from showharness.interpreters.rig import require_simulated

        if not self.rig:
            raise ShowHarnessError("--rig names no rig. Give one, such as sim-franka.")
        for rig in self.rig:
            require_simulated(rig, "retell", "Record each layout with several instructions.")
        count = retell(self.data, self.rig, self.out, self.processes)
        report({"episodes": count}, f"Added {count} twin(s) to {self.out}", self.json)
