"""Scores a model against recorded episodes. No arm moves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from showharness.data.episodes import Episode, require_episodes
from showharness.data.layouts import layout_groups, was_learnt
from showharness.data.schema import Step
from showharness.data.store import require_vacant
from showharness.data.video import Video
from showharness.deploy.deadline import TIMEOUT_S
from showharness.deploy.decisions import decide
from showharness.deploy.evaluation.files import write_summaries
from showharness.deploy.evaluation.page import Clip, render
from showharness.deploy.evaluation.witness import Beat
from showharness.deploy.policies import MODEL_BATCH, load_model
from showharness.deploy.policies.as_learnt import ManifestPolicy
from showharness.deploy.policies.python import policy_name
from showharness.errors import ShowHarnessError
from showharness.files import exclusive
from showharness.progress import track
from showharness.types import Policy
from showharness.vlm.manifest import Manifest

RESAMPLES = 2000


@dataclass(frozen=True)
class Scored:
    episode: str
    instruction: str
    steps: int
    right: int
    learnt: bool
    """Whether the model was trained on it, or on another episode of its layout."""


@dataclass(frozen=True)
class Agreement:
    episodes: int
    steps: int
    accuracy: float
    interval: tuple[float, float]
    """At 95%, from resampling whole layouts, as a layout's steps go right or wrong together."""
    confusions: dict[str, int]
    """Commonest first."""
    learnt: int
    trials: list[Scored]

    @classmethod
    def of(cls, trials: list[Scored], beats: Sequence[Beat], layouts: Mapping[str, int]) -> Self:
        """`layouts` numbers each episode's layout, by the episode's id."""
        counts = np.zeros((max(layouts.values()) + 1, 2), int)
        for trial in trials:
            counts[layouts[trial.episode]] += trial.right, trial.steps
        counts = counts[counts[:, 1] > 0]
        dice, (right, steps) = np.random.default_rng(0), counts.sum(axis=0).tolist()
        drawn = np.array([dice.choice(counts, len(counts)).sum(axis=0) for _ in range(RESAMPLES)])
        low, high = np.quantile(drawn[:, 0] / drawn[:, 1], (0.025, 0.975)).tolist()
        if len(counts) == 1:  # one layout says nothing of the next
            low, high = 0.0, 1.0
        wrong = Counter(_confusion(beat) for beat in beats if beat.action != beat.label)
        learnt, confusions = sum(trial.learnt for trial in trials), dict(wrong.most_common())
        return cls(len(trials), steps, right / steps, (low, high), confusions, learnt, trials)

    def __str__(self) -> str:
        low, high = self.interval
        commonest = ", ".join(f"{name} {n}" for name, n in list(self.confusions.items())[:3])
        lines = (
            f"It chose the recorded action in {self.accuracy:.1%} of {self.steps:,} steps of "
            f"{self.episodes} episode(s) (95% interval {low:.1%} to {high:.1%}).",
            commonest and f"Commonest mistakes: {commonest}.",
            self.learnt and f"It was trained on {self.learnt} of them, which flatters it.",
        )
        return "\n".join(line for line in lines if line)


def score(data: Path, policy: str, out: Path | None, timeout: float = TIMEOUT_S) -> Agreement:
    """On the steps that the trainer would learn from."""
    episodes = require_episodes(data)
    with exclusive(out, "eval") if out else nullcontext():
        if out:
            require_vacant(out)
        model = load_model(policy, episodes[0].header.setup, timeout)
        return _score(episodes, model, policy_name(policy), out)


def _score(episodes: Sequence[Episode], model: Policy, name: str, out: Path | None) -> Agreement:
    groups = layout_groups(episodes)
    layouts = {episode.id: number for number, group in enumerate(groups) for episode in group}
    learnt: set[str] = set()
    if isinstance(model, ManifestPolicy):
        _require_known_heights(episodes, model.manifest)
        learnt = {e.id for group in groups if was_learnt(group, model.manifest) for e in group}
    trials, clips = [], []
    for number, episode in enumerate(track(episodes, "Scoring")):
        if not (steps := [step for step in episode.steps() if not episode.why_skipped(step)]):
            continue
        beats, task = _choices(model, steps), steps[0].observation.task
        wrong = [beat for beat in beats if beat.action != beat.label]
        trials.append(
            Scored(episode.id, task, len(steps), len(steps) - len(wrong), episode.id in learnt)
        )
        video = out and _filmed(episode, steps, out / f"episode-{number}.mp4")
        verdict = f"{len(wrong)} of {len(steps)} differ"
        clips.append(Clip(0, number, task, not wrong, verdict, beats, video))
    if not trials:
        raise ShowHarnessError("The dataset has no step to score: see `showharness data info`.")
    found = Agreement.of(trials, [beat for clip in clips for beat in clip.beats], layouts)
    if out:
        page = render("offline.html", clips, found=found, policy=name)
        write_summaries(out, asdict(found), [asdict(trial) for trial in trials], page)
    return found


def _require_known_heights(episodes: Sequence[Episode], manifest: Manifest) -> None:
    if manifest.prompt.has_height and not all(e.header.has_table_heights for e in episodes):
        raise ShowHarnessError(
            "The adapter reads the height above the table, which these imported episodes lack. "
            "Import them with --table-height."
        )


def _choices(model: Policy, steps: Sequence[Step]) -> list[Beat]:
    beats = []
    for start in range(0, len(steps), MODEL_BATCH):
        part = steps[start : start + MODEL_BATCH]
        for step, choice in zip(part, decide(model, [s.observation for s in part]), strict=True):
            chosen = replace(step, action=tuple(choice.action), probabilities=choice.probabilities)
            beats.append(Beat.of(chosen, label=step.action))
    return beats


def _filmed(episode: Episode, steps: Sequence[Step], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    video = Video(path)
    for step in steps:
        video.add(step)
    video.finish(episode.header.outcome)
    return path


def _confusion(beat: Beat) -> str:
    return f"{' '.join(beat.action)} for {' '.join(beat.label or ())}"
