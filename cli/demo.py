"""`showharness demo`: collects, trains and evaluates on a small simulated task."""

import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from showharness.cli.common import MAX_EPISODES, seed_range
from showharness.errors import ShowHarnessError, require_range
from showharness.progress import print_status
from showharness.train.settings import TrainSettings
from showharness.train.threads import sleep_while_waiting
from showharness.types import FIRST_EVAL_SEED

RIG = "sim-franka"
TASK = "lift"
NOISE = 0.3
"""The fraction of the scripted expert's steps that execute a random action. The data then shows how
to recover from a mistake."""
UNTUNED_PROMPT: dict[str, Any] = {"cameras": ("wrist",), "picture_size": 128, "history": 0}
"""The untuned model has all its layers, so it gets a short prompt, which explains the units."""


@dataclass(frozen=True)
class DemoCommand:
    """Collect, train and evaluate on a small simulated task. If you run it again, it resumes."""

    out: Path = Path("outputs/demo")
    """The folder for the dataset, the adapter and the videos."""
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The Hub id or folder of the base model to fine-tune.
    The other defaults suit SmolVLM. Another model gets the paper recipe, and needs more steps."""
    episodes: int = 45
    """The number of scripted demonstrations to learn from."""
    max_steps: int = 250
    """The number of optimiser steps in training."""
    trials: int = 20
    """The number of evaluation episodes. Each has an arrangement of the objects that was not in the
    training data."""

    def run(self) -> None:
        sleep_while_waiting()
        from showharness.deploy.evaluation import evaluate
        from showharness.train.trainer import train

        require_range("--trials", self.trials, 1, MAX_EPISODES)
        training_seeds = seed_range(0, self.episodes)
        eval_seeds = seed_range(FIRST_EVAL_SEED, self.trials)
        settings = TrainSettings(
            self._dataset, self.out / "adapter", self.model, max_steps=self.max_steps, resume=True
        )
        self._require_same_demo(settings.out)
        _check_rig_and_model(settings)

        print_status(f"1 of 3: collecting scripted demonstrations of {TASK} on {RIG}")
        self._collect(training_seeds, settings.out)

        print_status(f"2 of 3: tuning {self.model}")
        train(settings)

        print_status(f"3 of 3: evaluating it and two baselines on {self.trials} unseen layouts")
        videos = self.out / "videos"
        tuned = evaluate(RIG, TASK, settings.out, eval_seeds, videos)
        # With 0 steps, `train` writes an adapter that leaves the whole base model unchanged.
        baseline = replace(settings, out=self.out / "untuned", max_steps=0, **UNTUNED_PROMPT)
        train(baseline)
        untuned = evaluate(RIG, TASK, baseline.out, eval_seeds)
        random = evaluate(RIG, TASK, "random", eval_seeds)

        video_seed = next((trial.seed for trial in tuned.trials if trial.success), eval_seeds[0])
        user_dataset = shlex.quote(str(self.out / "my-data"))
        print(
            f"Tuned:    {tuned.headline}\n"
            f"Untuned:  {untuned.headline}\n"
            f"Random:   {random.headline}\n\n"
            f"Video:    {_video_of(videos, video_seed)}\n"
            f"Dataset:  {self._dataset}\n"
            f"Adapter:  {settings.out}\n"
            f"Next, drive the arm yourself:\n"
            f"  {_program()} record --rig {RIG} --task {TASK} --out {user_dataset}"
        )

    @property
    def _dataset(self) -> Path:
        return self.out / "data"

    def _require_same_demo(self, adapter: Path) -> None:
        """Refuse to reuse an adapter that was trained with other flags."""
        from showharness.data.episodes import read_episodes
        from showharness.vlm.loading import canonical_model_name
        from showharness.vlm.manifest import MANIFEST_FILE, Manifest

        if not (adapter / MANIFEST_FILE).exists():
            return
        manifest = Manifest.read(adapter)
        steps = manifest.settings["max_steps"]
        if (
            manifest.base_model != canonical_model_name(self.model)
            or steps != self.max_steps
            or len(read_episodes(self._dataset)) != self.episodes
        ):
            episodes = sum(len(ids) for ids in manifest.episodes.values())
            raise ShowHarnessError(
                f"{self.out} holds a demo of {manifest.base_model}, {episodes} episodes and "
                f"{steps} steps. Choose another --out for other settings."
            )

    def _collect(self, training_seeds: range, adapter: Path) -> None:
        """Collect the missing demonstrations, unless training on them has begun."""
        from showharness.deploy.batches import SeedBatch
        from showharness.deploy.collect import Demonstrator, collect_batches
        from showharness.vlm.manifest import MANIFEST_FILE

        if (adapter / MANIFEST_FILE).exists():
            return
        batch = SeedBatch(RIG, TASK, "none", tuple(training_seeds))
        missing = batch.without_done_seeds(self._dataset)
        collect_batches([missing], self._dataset, Demonstrator(noise=NOISE))


def _check_rig_and_model(settings: TrainSettings) -> None:
    """Open the rig and load the model, so that a missing renderer or model is reported early."""
    from showharness.interpreters.rig import open_rig
    from showharness.train.config import resolve_settings
    from showharness.vlm.devices import default_device
    from showharness.vlm.loading import load_backbone

    open_rig(RIG, TASK).close()
    config = resolve_settings(settings)
    load_backbone(
        config.model, default_device(), config.picture_size, config.rank, depth=config.depth
    )


def _video_of(evaluation: Path, seed: int) -> Path | None:
    from showharness.deploy.evaluation.results import TrialStore

    store = TrialStore.read(evaluation)
    files = store.files_of(store.plan.conditions[0], seed)
    return files.video if files else None


def _program() -> str:
    """Return the shell command that starts this program.

    This is a full path if the program is not on the PATH, for example under `make demo`, which does
    not activate the virtual environment.
    """
    if shutil.which("showharness"):
        return "showharness"
    return shlex.quote(str(Path(sys.executable).with_name("showharness")))
