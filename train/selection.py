"""Which steps are learnt from, and which episodes are held out."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from showharness.data.episodes import Episode, require_episodes
from showharness.errors import ShowHarnessError, unknown
from showharness.train.settings import TrainSettings
from showharness.types import Setup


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

    def __str__(self) -> str:
        among = f" ({self.corrections:,} corrections)" if self.corrections else ""
        return (
            f"{self.kept:,} steps{among} in {len(self.training)} training and "
            f"{len(self.validation)} validation episodes. Skipped: {_list(self.skipped) or 'none'}."
        )


def select(settings: TrainSettings) -> Selection:
    episodes = require_episodes(settings.data)
    recorded = episodes[0].header.setup
    for camera in settings.cameras:
        if camera not in recorded.cameras:
            raise unknown("camera", camera, recorded.cameras)
    usable = []
    skipped: Counter[str] = Counter()
    sizes: Counter[tuple[float, float]] = Counter()
    corrections: Counter[str] = Counter()
    for episode in episodes:
        steps = episode.steps(pictures=False)
        verdicts = [(step, episode.why_skipped(step, settings.policy_steps)) for step in steps]
        skipped.update(why for _, why in verdicts if why)
        if kept := [step for step, why in verdicts if not why]:
            sizes.update((step.move.step_m, step.move.step_rad) for step in kept)
            corrections[episode.id] = sum(step.source == "intervention" for step in kept)
            usable.append(episode)
    if not usable:
        raise ShowHarnessError(
            f"The dataset {settings.data} has no step to learn from ({_list(skipped)}). "
            "Add successful demonstrations with `showharness record` or `showharness collect`."
        )
    shuffled = [usable[i] for i in np.random.default_rng(settings.seed).permutation(len(usable))]
    held = int(settings.validation * len(usable) + 1e-9)
    if settings.intervention_share and not any(corrections[e.id] for e in shuffled[held:]):
        raise ShowHarnessError(
            "--intervention-share is set, but the training episodes hold no corrections. "
            "Leave it out, or record some with `showharness record --policy`."
        )
    setup = Setup(recorded.arms, settings.cameras or recorded.cameras)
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


def _list(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in skipped.most_common())
