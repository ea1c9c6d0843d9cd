"""Chooses the episodes to train on, and those to hold out for validation.

The *parent* is the adapter that --from-adapter names. A *layout* is one starting arrangement of the
scene, which several episodes may share (see `showharness.data.layouts`).
"""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from showharness.data.copying import require_same_version
from showharness.data.episodes import Episode, require_episodes
from showharness.data.layouts import group_by_layout, shuffle_episodes, was_trained_on
from showharness.errors import ShowHarnessError, unknown_name_error
from showharness.train.inputs.survey import DataSurvey
from showharness.train.settings import TrainSettings
from showharness.types import Setup
from showharness.vlm.manifest import Manifest


@dataclass(frozen=True)
class EpisodeSelection:
    """The training and validation episodes of a run."""

    setup: Setup
    """The number of arms, and only the cameras that the model will see."""
    training: list[Episode]
    validation: list[Episode]
    survey: DataSurvey
    parent: Manifest | None
    """The manifest of the adapter that the run starts from."""

    @property
    def step_count(self) -> int:
        """The number of usable steps, for training and validation together."""
        return self.survey.step_sizes.total()

    @property
    def skipped(self) -> Counter[str]:
        """The number of steps that were skipped for each reason."""
        return self.survey.skipped

    @property
    def has_table_heights(self) -> bool:
        """Whether every episode measures heights from the table."""
        return all(episode.header.has_table_heights for episode in self.survey.usable_episodes)

    def episode_ids(self) -> dict[str, list[str]]:
        """Return the episodes' ids, for a manifest. Only the parent learnt the `inherited` ones."""
        episode_ids = {
            "training": sorted(episode.id for episode in self.training),
            "validation": sorted(episode.id for episode in self.validation),
        }
        if self.parent:
            inherited = self.parent.trained_episode_ids - set(episode_ids["training"])
            if inherited:
                episode_ids["inherited"] = sorted(inherited)
        return episode_ids

    def __str__(self) -> str:
        corrections = self.survey.corrections.total()
        of_which = f" ({corrections:,} corrections)" if corrections else ""
        return (
            f"{self.step_count:,} steps{of_which} in {len(self.training)} training and "
            f"{len(self.validation)} validation episodes. "
            f"Skipped: {_format_counts(self.skipped) or 'none'}."
        )


def select_episodes(
    settings: TrainSettings, parent: Manifest | None = None, resumed: Manifest | None = None
) -> EpisodeSelection:
    """Read the datasets, check that they can be learnt from, and split their episodes.

    Args:
        settings: The user's flags. The selection uses no flag that a recipe fills in, so a caller
            can check its data before there is a model.
        parent: The manifest of the adapter that the run starts from.
        resumed: The manifest of the run that is being resumed, whose split is kept.
    """
    datasets = {folder: require_episodes(folder) for folder in settings.datasets}
    setups = {folder: episodes[0].header.setup for folder, episodes in datasets.items()}
    for setup in setups.values():
        if parent and parent.arms != setup.arms:
            raise ShowHarnessError(
                f"The adapter is for {parent.arms} arm(s), but the data has {setup}. "
                "Choose another adapter or other data."
            )
    setup = _common_setup(setups, settings)

    # An episode that is in two datasets counts once.
    episodes_by_id: dict[str, Episode] = {}
    for episode in chain(*datasets.values()):
        first_copy = episodes_by_id.setdefault(episode.id, episode)
        require_same_version(first_copy.path, episode.path)
    survey = DataSurvey(setup.cameras, settings.policy_steps)
    for episode_id in sorted(episodes_by_id):
        survey.add(episodes_by_id[episode_id])
    if not survey.usable_episodes:
        raise ShowHarnessError(
            f"{' with '.join(map(str, datasets))} has no step to learn from "
            f"({_format_counts(survey.skipped)}). Add successful demonstrations with "
            "`showharness record` or `showharness collect`."
        )

    training, validation = _split(survey.usable_episodes, settings, parent, resumed)
    has_corrections = any(survey.corrections[episode.id] for episode in training)
    if settings.intervention_share and not has_corrections:
        raise ShowHarnessError(
            "--intervention-share is set, but the training episodes hold no corrections. "
            "Leave it out, or record some with `showharness record --policy`."
        )
    return EpisodeSelection(setup, training, validation, survey, parent)


def _split(
    episodes: list[Episode],
    settings: TrainSettings,
    parent: Manifest | None,
    resumed: Manifest | None,
) -> tuple[list[Episode], list[Episode]]:
    """Return the training and the validation episodes. No layout is in both lists.

    Episodes that the parent was trained on are never held out for validation. Episodes that the
    parent held out stay held out.
    """
    parent_learnt = parent.trained_episode_ids if parent else set()
    parent_held_out = set(parent.episodes.get("validation", ())) if parent else set()
    # Validation episodes are taken from the front, so those that the parent held out come first.
    ordered = shuffle_episodes(episodes, settings.seed)
    ordered.sort(
        key=lambda episode: (episode.id in parent_learnt, episode.id not in parent_held_out)
    )
    if resumed:
        held_out = set(resumed.episodes.get("validation", ()))
    elif settings.validation:
        layouts = group_by_layout(ordered)
        unlearnt = [layout for layout in layouts if not (parent and was_trained_on(layout, parent))]
        # Without the 1e-9, floating-point error would make int(0.29 * 100) equal 28.
        count = int(settings.validation * len(unlearnt) + 1e-9)
        count = max(count, sum(layout[0].id in parent_held_out for layout in unlearnt))
        count = min(count, len(layouts) - 1)  # one layout must be left to train on
        held_out = {episode.id for episode in chain(*unlearnt[:count])}
    else:
        held_out = set()
    training = [episode for episode in ordered if episode.id not in held_out]
    validation = [episode for episode in ordered if episode.id in held_out]
    return training, validation


def _common_setup(setups: dict[Path, Setup], settings: TrainSettings) -> Setup:
    """Return the arms and cameras to train with, which every dataset must have."""
    first_folder, first_setup = next(iter(setups.items()))
    for folder, setup in setups.items():
        for camera in settings.cameras or ():
            if camera not in setup.cameras:
                raise unknown_name_error("camera", camera, setup.cameras)
        if setup.arms != first_setup.arms or (setup != first_setup and not settings.cameras):
            raise ShowHarnessError(
                f"{first_folder} has {first_setup}, but {folder} has {setup}. Each dataset needs "
                "as many arms as the others, and --cameras can name the cameras that they share."
            )
    cameras = settings.cameras or first_setup.cameras
    if settings.camera_dropout and len(cameras) < 2:
        raise ShowHarnessError("--camera-dropout needs two cameras or more. Leave it out.")
    return Setup(first_setup.arms, cameras)


def _format_counts(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in skipped.most_common())
