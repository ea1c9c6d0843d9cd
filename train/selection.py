"""Which steps are learnt from, and which episodes are held out."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from showharness.data.episodes import Episode, require_episodes
from showharness.errors import ShowHarnessError, unknown
from showharness.train.settings import TrainSettings
from showharness.types import Setup
from showharness.vlm.manifest import Manifest


@dataclass(frozen=True)
class Selection:
    setup: Setup
    """With only the cameras that the model is to see."""
    training: list[Episode]
    validation: list[Episode]
    kept: int
    corrections: int
    skipped: Counter[str]
    step_m: float
    step_rad: float

    def ids(self) -> dict[str, list[str]]:
        kinds = {"training": self.training, "validation": self.validation}
        return {kind: sorted(episode.id for episode in own) for kind, own in kinds.items()}

    def __str__(self) -> str:
        among = f" ({self.corrections:,} corrections)" if self.corrections else ""
        return (
            f"{self.kept:,} steps{among} in {len(self.training)} training and "
            f"{len(self.validation)} validation episodes. Skipped: {_list(self.skipped) or 'none'}."
        )


def select(settings: TrainSettings, start: Manifest | None = None) -> Selection:
    """Episodes that the adapter `start` has learnt from are never held out."""
    datasets = {folder: require_episodes(folder) for folder in settings.datasets}
    setup = _common_setup({folder: e[0].header.setup for folder, e in datasets.items()}, settings)
    if start and start.arms != setup.arms:
        raise ShowHarnessError(
            f"The adapter is for {start.arms} arm(s), but the data has {setup}. Choose another."
        )
    episodes = {episode.id: episode for dataset in datasets.values() for episode in dataset}
    usable = []
    skipped: Counter[str] = Counter()
    sizes: Counter[tuple[float, float]] = Counter()
    corrections: Counter[str] = Counter()
    for _, episode in sorted(episodes.items()):
        steps = episode.steps(pictures=False)
        verdicts = [(step, episode.why_skipped(step, settings.policy_steps)) for step in steps]
        skipped.update(why for _, why in verdicts if why)
        if kept := [step for step, why in verdicts if not why]:
            sizes.update((step.move.step_m, step.move.step_rad) for step in kept)
            corrections[episode.id] = sum(step.source == "intervention" for step in kept)
            usable.append(episode)
    if not usable:
        raise ShowHarnessError(
            f"{' with '.join(map(str, datasets))} has no step to learn from ({_list(skipped)}). "
            "Add successful demonstrations with `showharness record` or `showharness collect`."
        )
    shuffled = [usable[i] for i in np.random.default_rng(settings.seed).permutation(len(usable))]
    learnt = set(start.episodes.get("training", ()) if start else ())
    shuffled.sort(key=lambda episode: episode.id in learnt)
    unseen = sum(episode.id not in learnt for episode in usable)
    held = int(settings.validation * unseen + 1e-9)
    if settings.intervention_share and not any(corrections[e.id] for e in shuffled[held:]):
        raise ShowHarnessError(
            "--intervention-share is set, but the training episodes hold no corrections. "
            "Leave it out, or record some with `showharness record --policy`."
        )
    step_m, step_rad = sizes.most_common(1)[0][0]
    return Selection(
        setup,
        shuffled[held:],
        shuffled[:held],
        sizes.total(),
        corrections.total(),
        skipped,
        step_m,
        step_rad,
    )


def _common_setup(setups: dict[Path, Setup], settings: TrainSettings) -> Setup:
    (first, recorded), *_ = setups.items()
    for folder, setup in setups.items():
        for camera in settings.cameras:
            if camera not in setup.cameras:
                raise unknown("camera", camera, setup.cameras)
        if setup.arms != recorded.arms or (setup != recorded and not settings.cameras):
            raise ShowHarnessError(
                f"{first} has {recorded}, but {folder} has {setup}. Datasets need as many arms, "
                "and --cameras can name the cameras that they share."
            )
    cameras = settings.cameras or recorded.cameras
    if settings.camera_dropout and len(cameras) < 2:
        raise ShowHarnessError("--camera-dropout needs two cameras or more. Leave it out.")
    return Setup(recorded.arms, cameras)


def _list(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in skipped.most_common())
