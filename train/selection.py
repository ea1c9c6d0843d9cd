"""Which steps are learnt from, and which episodes are held out."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from showharness.data.copying import require_same_edit
from showharness.data.episodes import Episode, require_episodes
from showharness.data.layouts import layout_groups, shuffled, simulated_seeds, was_learnt
from showharness.errors import ShowHarnessError, unknown
from showharness.train.settings import TrainSettings
from showharness.train.survey import Survey
from showharness.types import Setup
from showharness.vlm.manifest import Manifest
from showharness.vlm.prompt import PromptSpec


@dataclass(frozen=True)
class Selection:
    setup: Setup
    """With only the cameras that the model is to see."""
    training: list[Episode]
    validation: list[Episode]
    survey: Survey
    parent: Manifest | None
    """Of the adapter that is continued."""

    @property
    def kept(self) -> int:
        return self.survey.sizes.total()

    @property
    def skipped(self) -> Counter[str]:
        return self.survey.skipped

    @property
    def has_table_heights(self) -> bool:
        return all(episode.header.has_table_heights for episode in self.survey.usable)

    def ids(self) -> dict[str, list[str]]:
        kinds = {"training": self.training, "validation": self.validation}
        ids = {kind: sorted(episode.id for episode in own) for kind, own in kinds.items()}
        inherited = sorted(self.parent.learnt_ids - {*ids["training"]}) if self.parent else []
        return ids | ({"inherited": inherited} if inherited else {})

    def manifest_fields(self, spec: PromptSpec) -> dict[str, Any]:
        """What an adapter must know of its data, and of its parent's."""
        parent = self.parent if "inherited" in self.ids() else None
        metres, radians = self.survey.step_size()
        learnt = simulated_seeds(self.training) | (parent.learnt_seeds if parent else set())
        held_out = simulated_seeds(self.validation)
        return {
            "step_m": min(metres, parent.step_m) if parent else metres,
            "step_rad": min(radians, parent.step_rad) if parent else radians,
            "episodes": self.ids(),
            "seeds": {"learnt": sorted(learnt), "validation": sorted(held_out)},
            "data_digest": self.survey.digest.hexdigest(),
            "subtasks": self._subtasks(parent) if "{subtask}" in spec.template else "never",
            "positions": self._positions(parent) if spec.has_position else None,
        }

    def _subtasks(self, parent: Manifest | None) -> str:
        """A few steps before the first label do not teach a model to work without one."""
        shares = [self.survey.with_subtasks[episode.id] for episode in self.training]
        own = "always" if min(shares) > 0.5 else "sometimes" if any(shares) else "never"
        return "sometimes" if parent and parent.subtasks != own else own

    def _positions(self, parent: Manifest | None) -> list[list[float]] | None:
        inherited = parent.positions if parent else ()
        if inherited is None or not self.survey.corners:
            return None
        corners = np.round([*self.survey.corners, *inherited], 3)
        return [corners.min(axis=0).tolist(), corners.max(axis=0).tolist()]

    def __str__(self) -> str:
        corrections = self.survey.corrections.total()
        among = f" ({corrections:,} corrections)" if corrections else ""
        return (
            f"{self.kept:,} steps{among} in {len(self.training)} training and "
            f"{len(self.validation)} validation episodes. Skipped: {_list(self.skipped) or 'none'}."
        )


def select(
    settings: TrainSettings, start: Manifest | None = None, resumed: Manifest | None = None
) -> Selection:
    """`start` is the adapter that is continued. A `resumed` run keeps its own split."""
    datasets = {folder: require_episodes(folder) for folder in settings.datasets}
    setups = {folder: episodes[0].header.setup for folder, episodes in datasets.items()}
    for setup in setups.values():
        if start and start.arms != setup.arms:
            raise ShowHarnessError(
                f"The adapter is for {start.arms} arm(s), but the data has {setup}. Choose another."
            )
    setup = _common_setup(setups, settings)
    episodes: dict[str, Episode] = {}
    for episode in chain(*datasets.values()):
        require_same_edit(episodes.setdefault(episode.id, episode).path, episode.path)
    survey = Survey(setup.cameras, settings.policy_steps)
    for _, episode in sorted(episodes.items()):
        survey.add(episode)
    if not survey.usable:
        raise ShowHarnessError(
            f"{' with '.join(map(str, datasets))} has no step to learn from "
            f"({_list(survey.skipped)}). Add successful demonstrations with `showharness record` "
            "or `showharness collect`."
        )
    training, validation = _split(survey.usable, settings, start, resumed)
    if settings.intervention_share and not any(survey.corrections[e.id] for e in training):
        raise ShowHarnessError(
            "--intervention-share is set, but the training episodes hold no corrections. "
            "Leave it out, or record some with `showharness record --policy`."
        )
    return Selection(setup, training, validation, survey, start)


def _split(
    episodes: list[Episode],
    settings: TrainSettings,
    start: Manifest | None,
    resumed: Manifest | None,
) -> tuple[list[Episode], list[Episode]]:
    """By layout. What `start` learnt is never held out, and what it held out stays so."""
    learnt = start.learnt_ids if start else set()
    held = set(start.episodes.get("validation", ())) if start else set()
    order = shuffled(episodes, settings.seed)
    order.sort(key=lambda episode: (episode.id in learnt, episode.id not in held))
    if resumed:
        chosen = set(resumed.episodes.get("validation", ()))
    elif settings.validation:
        groups = layout_groups(order)
        free = [group for group in groups if not (start and was_learnt(group, start))]
        count = max(int(settings.validation * len(free) + 1e-9), sum(g[0].id in held for g in free))
        chosen = {episode.id for episode in chain(*free[: min(count, len(groups) - 1)])}
    else:
        chosen = set()
    return [e for e in order if e.id not in chosen], [e for e in order if e.id in chosen]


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
