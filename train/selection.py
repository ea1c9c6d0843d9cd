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
    learnt: set[str]
    """The episodes that the adapter which is continued has learnt from."""

    def ids(self) -> dict[str, list[str]]:
        kinds = {"training": self.training, "validation": self.validation}
        ids = {kind: sorted(episode.id for episode in own) for kind, own in kinds.items()}
        inherited = sorted(self.learnt.difference(ids["training"]))
        return ids | ({"inherited": inherited} if inherited else {})

    def __str__(self) -> str:
        among = f" ({self.corrections:,} corrections)" if self.corrections else ""
        return (
            f"{self.kept:,} steps{among} in {len(self.training)} training and "
            f"{len(self.validation)} validation episodes. Skipped: {_list(self.skipped) or 'none'}."
        )


def select(settings: TrainSettings, start: Manifest | None = None) -> Selection:
    datasets = {folder: require_episodes(folder) for folder in settings.datasets}
    setups = {folder: episodes[0].header.setup for folder, episodes in datasets.items()}
    for setup in setups.values():
        if start and start.arms != setup.arms:
            raise ShowHarnessError(
                f"The adapter is for {start.arms} arm(s), but the data has {setup}. Choose another."
            )
    setup = _common_setup(setups, settings)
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
    before = start.episodes if start else {}
    learnt = {*before.get("training", ()), *before.get("inherited", ())}
    training, validation = _split(usable, settings, learnt, set(before.get("validation", ())))
    if settings.intervention_share and not any(corrections[e.id] for e in training):
        raise ShowHarnessError(
            "--intervention-share is set, but the training episodes hold no corrections. "
            "Leave it out, or record some with `showharness record --policy`."
        )
    step_m, step_rad = sizes.most_common(1)[0][0]
    return Selection(
        setup,
        training,
        validation,
        sizes.total(),
        corrections.total(),
        skipped,
        step_m,
        step_rad,
        learnt,
    )


def _split(
    episodes: list[Episode], settings: TrainSettings, learnt: set[str], held: set[str]
) -> tuple[list[Episode], list[Episode]]:
    """What an earlier run `learnt` is never held out, and what it `held` out stays so."""
    order = [episodes[i] for i in np.random.default_rng(settings.seed).permutation(len(episodes))]
    order.sort(key=lambda episode: (episode.id in learnt, episode.id not in held))
    count = int(settings.validation * sum(e.id not in learnt for e in order) + 1e-9)
    if settings.validation:
        count = min(max(count, sum(e.id in held for e in order)), len(order) - 1)
    return order[count:], order[:count]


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
