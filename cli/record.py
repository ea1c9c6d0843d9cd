"""The commands that add episodes to a dataset: `record`, `collect` and `retell`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from showharness.cli.common import RigFlags, print_report, seed_range
from showharness.cli.run_files import run_file_text
from showharness.config_flag import ConfigFlag
from showharness.errors import ShowHarnessError
from showharness.units import DEFAULT_STEP_M


@dataclass(frozen=True, kw_only=True)
class _FirstSeedFlag:
    seed: int | None = None
    """The random seed that places the objects in the first episode. Each later episode uses the
    next number. By default, the next seed that no episode or other recorder has used."""


@dataclass(frozen=True, kw_only=True)
class RecordCommand(_FirstSeedFlag, RigFlags):
    """Record demonstrations by keyboard, in the GUMI (GUI Manipulation Interface) window."""

    out: Path | None = None
    """The folder of the dataset to write. If the dataset exists, the episodes are added to it. With
    --policy you can leave it out, to watch the policy and save nothing."""
    step_size: float | None = None
    """The length of one move, in metres. By default the policy's step size, or else 0.02."""
    policy: str | None = None
    """A policy that controls the arm until you press a key to correct it: an adapter's folder or
    Hub id, a server's URL, openai:MODEL, python:MODULE:NAME, expert, random, or
    replay:DATA/EPISODE. By default only you control the arm."""
    base_model: str | None = None
    """The folder or Hub id of the adapter's base model, if it has moved. It must be the same model.
    By default, the model is loaded from where it was in training."""
    harness: Path | None = None
    """A TOML file that lists the plugins that run with --policy. If its [reviewer] section names no
    model, you review the policy's steps yourself. By default no file is read."""
    tasks: Path | None = None
    """A text file with one instruction on each line. The keys PageUp and PageDown select the
    previous or next instruction. By default the instruction comes from --task."""
    subtasks: Path | None = None
    """A text file with the subtasks of an episode, in order, one on each line. The key C goes to
    the next one. By default steps have no subtask."""
    keys: Path | None = None
    """A TOML file that assigns other keys to moves and commands. By default the standard keys are
    used."""
    arm: str | None = None
    """On a real rig with two arms, the only arm to use: left or right. By default all arms are
    used."""
    shift: str = "none"
    """A change to how a simulated scene looks: none, background, lighting, viewpoint,
    distractors, or several joined by +."""
    accept_cameras: bool = False
    """On a real rig, let a policy or an agent control the arm although a camera has moved since the
    calibration. Use this flag only if you moved the camera on purpose."""
    listen: bool = False
    """Serve a page for recording in a browser, and an HTTP API through which another program can
    record, on 127.0.0.1. The access token is the environment variable SHOWHARNESS_OPERATOR_TOKEN,
    or a random text if that variable is not set."""
    port: int = 8765
    """The TCP port of --listen. With 0, any free port is used."""
    window: bool = True
    """Whether to open the recording window. With --no-window, you record in a browser or through
    the HTTP API, so you must also give --listen."""

    def run(self) -> None:
        from showharness.data.episodes import episode_file_names
        from showharness.gumi.app import run_recorder
        from showharness.gumi.instructions import read_tasks
        from showharness.gumi.settings import RecordSettings

        if not self.window and not self.listen:
            raise ShowHarnessError("--no-window needs --listen.")
        if not self.out and not self.policy:
            raise ShowHarnessError("Give the dataset's folder with --out, or a --policy to watch.")
        if self.harness and not self.policy:
            raise ShowHarnessError("--harness is for a policy. Give one with --policy.")
        if self.base_model and not self.policy:
            raise ShowHarnessError("--base-model is for an adapter. Give one with --policy.")
        settings = RecordSettings(
            rig=self.rig,
            task=self.task,
            out=self.out,
            seed=self.seed,
            step_m=self.step_size,
            policy=self.policy,
            tasks=read_tasks(self.tasks) if self.tasks else (),
            subtasks=read_tasks(self.subtasks) if self.subtasks else (),
            arm=self.arm,
            harness=self.harness,
            shift=self.shift,
            base_model=self.base_model,
        )
        run_recorder(
            settings,
            keys_file=self.keys,
            show_window=self.window,
            api_port=self.port if self.listen else None,
            accept_cameras=self.accept_cameras,
        )
        if self.out:
            print(f"{self.out} has {len(episode_file_names(self.out))} episode(s).")


@dataclass(frozen=True, kw_only=True)
class CollectCommand(ConfigFlag, _FirstSeedFlag):
    """Record demonstrations by a scripted expert, in simulation."""

    out: Path
    """The folder of the dataset to write. If the dataset exists, the episodes are added to it."""
    rig: str
    """The simulated rig: sim-franka, sim-piper, sim-piper-dual, metaworld, the name of your own
    simulator, or a TOML file."""
    task: tuple[str, ...]
    """One or several tasks: names such as lift, suites of tasks such as mt10, or task files."""
    step_size: float = DEFAULT_STEP_M
    """The length of one move, in metres."""
    episodes: int = 100
    """The number of episodes to add for each task."""
    noise: float = 0.0
    """The fraction of steps, from 0 to 0.5, that execute a random action in place of the expert's
    action. The data then shows how to recover from a mistake."""
    style: Literal["expert", "keyboard"] = "expert"
    """With keyboard, the script has a person's faults: it holds one key at a time, takes the axes
    in any order, overshoots and sometimes misses a grasp. Its labels are what it executed."""
    shift: tuple[str, ...] = ("none",)
    """Changes to how the scene looks, which the episodes use in turn. Each is none, background,
    lighting, viewpoint, distractors, or several joined by +."""
    subtasks: bool = False
    """Label each step with its subtask. A model that is trained on such data needs a planner to
    give it subtasks."""
    processes: int = 1
    """The number of simulator processes. With more than one, the order of the episodes varies
    from run to run."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.deploy.collect import Demonstrator
        from showharness.deploy.collect_tasks import collect_tasks
        from showharness.interpreters.interpreter import StepSize
        from showharness.interpreters.rig import require_simulated

        require_simulated(self.rig, "collect", "Use `showharness record`.")
        if not self.task:
            raise ShowHarnessError("--task names no task. Give one, such as lift.")
        demonstrator = Demonstrator(self.style, self.noise, StepSize(self.step_size), self.subtasks)
        seed_range(self.seed or 0, self.episodes)  # raises if --seed or --episodes is out of range
        outcomes = collect_tasks(
            self.rig,
            self.task,
            self.out,
            episodes_per_task=self.episodes,
            shifts=self.shift,
            demonstrator=demonstrator,
            first_seed=self.seed,
            processes=self.processes,
            run_file=lambda seed: run_file_text("collect", replace(self, seed=seed)),
        )
        successes = sum(outcome.success for outcome in outcomes)
        text = f"Added {len(outcomes)} scripted episode(s) to {self.out}; {successes} succeeded."
        print_report({"episodes": len(outcomes), "successes": successes}, text, self.json)


@dataclass(frozen=True, kw_only=True)
class RetellCommand:
    """Copy simulated episodes with other instructions, so that a model learns to read them."""

    rig: tuple[str, ...]
    """The simulated rigs on which the episodes were recorded, such as sim-franka."""
    data: Path
    """The folder or Hub id of the dataset that has the episodes."""
    out: Path
    """The folder of the dataset to add the twins to. A twin is a copy of an episode with the same
    pictures, but with other instructions and labels. A second run adds only the missing twins."""
    processes: int | None = None
    """The number of processes that replay episodes. By default one for each CPU core, and at most
    4."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.improve.twins import add_twins
        from showharness.interpreters.rig import require_simulated

        if not self.rig:
            raise ShowHarnessError("--rig names no rig. Give one, such as sim-franka.")
        for rig in self.rig:
            require_simulated(rig, "retell", "Record each layout with several instructions.")
        count = add_twins(self.data, self.rig, self.out, self.processes)
        print_report({"episodes": count}, f"Added {count} twin(s) to {self.out}", self.json)
