"""`demo`: the whole job on a small simulated task."""

import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from showharness.cli.common import MAX_EPISODES, seeds
from showharness.errors import ShowHarnessError, require_range
from showharness.progress import say
from showharness.train.settings import TrainSettings
from showharness.types import UNSEEN_SEED

RIG, TASK = "sim-franka", "lift"
NOISE = 0.3


@dataclass(frozen=True)
class Demo:
    """Collect, train and evaluate on a small simulated task. Run again, it resumes."""

    out: Path = Path("outputs/demo")
    """The folder for the dataset, the adapter and the videos."""
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The model to tune."""
    episodes: int = 140
    """Scripted demonstrations to learn from."""
    max_steps: int = 550
    """Optimiser steps."""
    trials: int = 20
    """Unseen seeds to evaluate on."""

    def run(self) -> None:
        from showharness.deploy.evaluation import evaluate, video_path
        from showharness.interpreters.rig import open_rig
        from showharness.train.trainer import train
        from showharness.vlm.loading import default_device, load_backbone
        from showharness.vlm.manifest import MANIFEST

        require_range("--trials", self.trials, 1, MAX_EPISODES)
        taught, unseen = seeds(0, self.episodes), seeds(UNSEEN_SEED, self.trials)
        recipe = self._recipe()
        untuned = replace(recipe, out=self.out / "untuned", max_steps=0, conventions=True)
        self._require_same(recipe)
        open_rig(RIG, TASK).close()  # what can fail does so before the long work
        load_backbone(self.model, default_device(), recipe.picture_size, recipe.rank)
        say(f"1 of 3: collecting scripted demonstrations of {TASK} on {RIG}")
        if not (recipe.out / MANIFEST).exists():
            self._collect(taught)
        say(f"2 of 3: tuning {self.model}")
        train(recipe)
        say(f"3 of 3: evaluating on {self.trials} seeds that it never saw, beside two baselines")
        videos = self.out / "videos"
        tuned = evaluate(RIG, TASK, recipe.out, unseen, videos)
        train(untuned)
        before, chance = (evaluate(RIG, TASK, p, unseen) for p in (untuned.out, "random"))
        shown = next((trial.seed for trial in tuned.trials if trial.success), unseen[0])
        mine = shlex.quote(str(self.out / "my-data"))
        print(
            f"Tuned:    {tuned.headline}\n"
            f"Untuned:  {before.headline}\n"
            f"Random:   {chance.headline}\n\n"
            f"Video:    {video_path(videos, shown)}\n"
            f"Dataset:  {self._data}\n"
            f"Adapter:  {recipe.out}\n"
            f"Next, drive the arm yourself:\n"
            f"  {_program()} record --rig {RIG} --task {TASK} --out {mine}"
        )

    @property
    def _data(self) -> Path:
        return self.out / "data"

    def _recipe(self) -> TrainSettings:
        """The shortest prompt that does the task, as a CPU's time goes by the token."""
        return TrainSettings(
            data=self._data,
            out=self.out / "adapter",
            model=self.model,
            recipe="paper",
            max_steps=self.max_steps,
            batch_size=16,
            learning_rate=5e-4,
            dropout=0,
            cameras=("wrist",),
            picture_size=128,
            history=0,
            conventions=False,
            validation=0.05,
            resume=True,
        )

    def _require_same(self, recipe: TrainSettings) -> None:
        """An adapter that is kept must be the one that these flags would train."""
        from showharness.data.episodes import read_episodes
        from showharness.vlm.loading import canonical_name
        from showharness.vlm.manifest import MANIFEST, Manifest

        if not (recipe.out / MANIFEST).exists():
            return
        old = Manifest.read(recipe.out)
        episodes = sum(map(len, old.episodes.values()))
        same = (old.base_model, old.settings["max_steps"]) == (
            canonical_name(self.model),
            self.max_steps,
        )
        if not same or len(read_episodes(self._data)) != self.episodes:
            raise ShowHarnessError(
                f"{self.out} holds a demo of {old.base_model}, {episodes} episodes and "
                f"{old.settings['max_steps']} steps. Choose another --out for other settings."
            )

    def _collect(self, taught: range) -> None:
        from showharness.deploy.batches import Batch
        from showharness.deploy.collect import collect_batches

        missing = Batch(RIG, TASK, "none", tuple(taught)).lacking_in(self._data)
        collect_batches([missing], self._data, NOISE, processes=1)


def _program() -> str:
    """How to call this program again: `make demo` does not activate its environment."""
    if shutil.which("showharness"):
        return "showharness"
    return shlex.quote(str(Path(sys.executable).with_name("showharness")))
