"""Which steps are learnt from, and which episodes are held out."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from showharness.data.episodes import Episode, require_episodes
from showharness.data.schema import Step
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
    skipped: Counter[str]
    step_m: float
    step_rad: float

    def __str__(self) -> str:
        return (
            f"{self.kept:,} steps in {len(self.training)} training and {len(self.validation)} "
            f"validation episodes. Skipped: {_list(self.skipped) or 'none'}."
        )


def why_skipped(episode: Episode, step: Step) -> str | None:
    if step.source in ("policy", "plugin"):
        return f"chosen by a {step.source}"
    if step.move.result in ("refused", "interrupted"):
        return step.move.result
    if not episode.header.outcome.success and step.source != "intervention":
        return "in failed episodes"
    return None


def select(settings: TrainSettings) -> Selection:
    episodes = require_episodes(settings.data)
    recorded = episodes[0].header.setup
    for camera in settings.cameras:
        if camera not in recorded.cameras:
            raise unknown("camera", camera, recorded.cameras)
    usable = []
    skipped: Counter[str] = Counter()
    sizes: Counter[tuple[float, float]] = Counter()
    for episode in episodes:
        verdicts = [(s.move, why_skipped(episode, s)) for s in episode.steps(pictures=False)]
        skipped.update(why for _, why in verdicts if why)
        if kept := [(move.step_m, move.step_rad) for move, why in verdicts if not why]:
            sizes.update(kept)
            usable.append(episode)
    if not usable:
        raise ShowHarnessError(
            f"The dataset {settings.data} has no step to learn from ({_list(skipped)}). "
            "Add successful demonstrations with `showharness record` or `showharness collect`."
        )
    shuffled = [usable[i] for i in np.random.default_rng(settings.seed).permutation(len(usable))]
    held = int(settings.validation * len(usable) + 1e-9)
    setup = Setup(recorded.arms, settings.cameras or recorded.cameras)
    step_m, step_rad = sizes.most_common(1)[0][0]
    return Selection(
        setup, shuffled[held:], shuffled[:held], sizes.total(), skipped, step_m, step_rad
    )


def _list(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in skipped.most_common())
