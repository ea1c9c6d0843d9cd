"""Scores a model by how often it chooses the action of a recorded episode. No arm moves.

A layout is the starting scene of an episode. Several episodes may have the same layout.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from showharness.data.episodes import Episode, require_episodes
from showharness.data.layouts import group_by_layout, was_trained_on
from showharness.data.schema import Step
from showharness.data.video import VideoRecorder
from showharness.deploy.deadline import DEFAULT_TIMEOUT_S
from showharness.deploy.decisions import get_decisions
from showharness.deploy.evaluation.model_video import ModelVideo
from showharness.deploy.evaluation.player import PlayerClip, render_page
from showharness.deploy.evaluation.summaries import RUN_FILE, write_summaries
from showharness.deploy.policies import MODEL_BATCH_SIZE, load_model
from showharness.deploy.policies.base_model import require_adapter_for
from showharness.deploy.policies.python import policy_name
from showharness.deploy.policies.wrappers import ManifestPolicy
from showharness.deploy.step_tracer import round_probabilities
from showharness.deploy.traces import DecisionTrace, StepTrace
from showharness.errors import ShowHarnessError
from showharness.folders import staged_output
from showharness.progress import track_progress
from showharness.types import Policy
from showharness.vlm.manifest import Manifest

BOOTSTRAP_RESAMPLES = 2000
"""The number of resamples from which the accuracy's confidence interval is estimated."""
UNSUPPORTED_POLICIES = ("expert", "random", "replay", "openai")
"""The kinds of policy that can be loaded only for a rig, and so cannot be scored on a dataset."""


@dataclass(frozen=True)
class EpisodeScore:
    """How well the model agreed with one recorded episode. It is a row of the CSV file."""

    episode: str
    """The episode's id."""
    instruction: str
    steps: int
    right: int
    """The number of steps at which the model chose the recorded action."""
    learnt: bool
    """Whether the model was trained on this episode, or on another one with the same layout."""


@dataclass(frozen=True)
class OfflineScore:
    """How well the model agreed with a whole dataset."""

    episodes: int
    steps: int
    accuracy: float
    """The share of steps at which the model chose the recorded action."""
    interval: tuple[float, float]
    """The accuracy's 95% confidence interval."""
    confusions: dict[str, int]
    """The count of each mistake, named "CHOSEN for RECORDED", with the most common first."""
    learnt: int
    """The number of episodes whose layout the model was trained on."""
    trials: list[EpisodeScore]

    @classmethod
    def from_episodes(
        cls, scores: list[EpisodeScore], traces: Sequence[StepTrace], layouts: Mapping[str, int]
    ) -> Self:
        """Combine the episodes' scores.

        Args:
            traces: The steps of all episodes.
            layouts: The number of each episode's layout, by the episode's id.
        """
        steps = sum(score.steps for score in scores)
        mistakes = Counter(_mistake_name(trace) for trace in traces if trace.differs)
        return cls(
            episodes=len(scores),
            steps=steps,
            accuracy=sum(score.right for score in scores) / steps,
            interval=_bootstrap_interval(scores, layouts),
            confusions=dict(mistakes.most_common()),
            learnt=sum(score.learnt for score in scores),
            trials=scores,
        )

    def __str__(self) -> str:
        low, high = self.interval
        lines = [
            f"It chose the recorded action in {self.accuracy:.1%} of {self.steps:,} steps of "
            f"{self.episodes} episode(s) (95% interval {low:.1%} to {high:.1%})."
        ]
        if self.confusions:
            mistakes = [f"{name} {count}" for name, count in self.confusions.items()]
            lines.append(f"Most common mistakes: {', '.join(mistakes[:3])}.")
        if self.learnt:
            lines.append(f"It was trained on {self.learnt} of the episodes, so this is optimistic.")
        return "\n".join(lines)


def evaluate_offline(
    data: Path,
    policy: str,
    out: Path | None,
    timeout: float = DEFAULT_TIMEOUT_S,
    base_model: str | None = None,
    run_file: str = "",
) -> OfflineScore:
    """Score a model on those steps of the dataset `data` that the trainer would learn from.

    Args:
        policy: An adapter, the URL of a server, or "python:MODULE:NAME".
        out: A new folder for the report. With None, nothing is written.
        timeout: The seconds that a server may take to decide.
        base_model: The folder or Hub id of an adapter's base model, if it has moved.
        run_file: The text of `eval.toml`, if any.
    """
    if policy.lower().partition(":")[0] in UNSUPPORTED_POLICIES:
        raise ShowHarnessError(
            "--data scores a model. Give an adapter, a server or python:MODULE:NAME."
        )
    require_adapter_for(base_model, policy)
    episodes = require_episodes(data)
    with staged_output(out, "eval") if out else nullcontext() as staging:
        model = load_model(policy, episodes[0].header.setup, timeout, base_model)
        if staging and run_file:
            (staging / RUN_FILE).write_text(run_file, encoding="utf-8")
        return _score_episodes(episodes, model, policy_name(policy), staging)


def _score_episodes(
    episodes: Sequence[Episode], model: Policy, model_name: str, out: Path | None
) -> OfflineScore:
    manifest = model.manifest if isinstance(model, ManifestPolicy) else None
    layouts: dict[str, int] = {}
    learnt_ids: set[str] = set()
    for number, group in enumerate(group_by_layout(episodes)):
        layouts |= {episode.id: number for episode in group}
        if manifest and was_trained_on(group, manifest):
            learnt_ids |= {episode.id for episode in group}
    if manifest:
        _require_table_heights(episodes, manifest)

    scores, clips = [], []
    for number, episode in enumerate(track_progress(episodes, "Scoring")):
        steps = [step for step in episode.steps() if not episode.skip_reason(step)]
        if not steps:
            continue
        traces = _predict_steps(model, manifest, steps)
        instruction = steps[0].observation.task
        wrong = sum(trace.differs for trace in traces)
        right = len(steps) - wrong
        scores.append(
            EpisodeScore(episode.id, instruction, len(steps), right, episode.id in learnt_ids)
        )
        video = out / f"episode-{number}.mp4" if out else None
        model_video = out / f"episode-{number}-model.mp4" if out and manifest else None
        _write_videos(episode, steps, video, model_video, manifest)
        clips.append(
            PlayerClip(
                title=f"Episode {number}",
                instruction=instruction,
                success=wrong == 0,
                verdict=f"{wrong} of {len(steps)} differ",
                steps=traces,
                video=video,
                model_video=model_video,
                label_name="recorded",
            )
        )
    if not scores:
        raise ShowHarnessError("The dataset has no step to score: see `showharness data info`.")

    all_traces = [trace for clip in clips for trace in clip.steps]
    total = OfflineScore.from_episodes(scores, all_traces, layouts)
    if out:
        page = render_page("offline.html", clips, score=total, policy=model_name)
        write_summaries(out, asdict(total), [asdict(score) for score in scores], page)
    return total


def _bootstrap_interval(
    scores: Sequence[EpisodeScore], layouts: Mapping[str, int]
) -> tuple[float, float]:
    """Return the accuracy's 95% confidence interval.

    It resamples whole layouts and not steps, because the errors within one layout are correlated.
    """
    # One row for each layout: (correct steps, all steps).
    counts = np.zeros((max(layouts.values()) + 1, 2), int)
    for score in scores:
        counts[layouts[score.episode]] += score.right, score.steps
    counts = counts[counts[:, 1] > 0]
    if len(counts) == 1:  # One layout cannot show how much the accuracy varies between layouts.
        return 0.0, 1.0
    rng = np.random.default_rng(0)
    totals = np.array(
        [rng.choice(counts, len(counts)).sum(axis=0) for _ in range(BOOTSTRAP_RESAMPLES)]
    )
    low, high = np.quantile(totals[:, 0] / totals[:, 1], (0.025, 0.975)).tolist()
    return low, high


def _require_table_heights(episodes: Sequence[Episode], manifest: Manifest) -> None:
    has_heights = all(episode.header.has_table_heights for episode in episodes)
    if manifest.prompt.has_height and not has_heights:
        raise ShowHarnessError(
            "The adapter reads the height above the table, which these imported episodes lack. "
            "Import them with --table-height."
        )


def _predict_steps(
    model: Policy, manifest: Manifest | None, steps: Sequence[Step]
) -> list[StepTrace]:
    """Return the model's choice at each step, with the recorded action as its label."""
    traces = []
    for start in range(0, len(steps), MODEL_BATCH_SIZE):
        batch = steps[start : start + MODEL_BATCH_SIZE]
        decisions = get_decisions(model, [step.observation for step in batch])
        for step, decision in zip(batch, decisions, strict=True):
            seen = step.observation
            prompt = manifest.prompt.readable(manifest.match_training(seen)) if manifest else ""
            probabilities = round_probabilities(decision.probabilities)
            trace = DecisionTrace(prompt, seen.subtask)
            traces.append(
                StepTrace(tuple(decision.action), "ok", probabilities, step.action, decision=trace)
            )
    return traces


def _write_videos(
    episode: Episode,
    steps: Sequence[Step],
    path: Path | None,
    model_path: Path | None,
    manifest: Manifest | None,
) -> None:
    if path:
        video = VideoRecorder(path)
        for step in steps:
            video.add(step)
        video.finish(episode.header.outcome)
    if model_path:
        model_video = ModelVideo(model_path, manifest)
        for step in steps:
            model_video.add_observation(step.observation)
        model_video.finish()


def _mistake_name(trace: StepTrace) -> str:
    return f"{' '.join(trace.action)} for {' '.join(trace.label or ())}"
