"""Renders a report as one HTML page, which needs no other file and no network."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import jinja2

from showharness.data.video import FPS
from showharness.deploy.evaluation.plan import EvaluationPlan
from showharness.deploy.evaluation.report import (
    group_by_condition,
    mean_success_rate,
    summarise,
    summarise_by_difficulty,
)
from showharness.deploy.evaluation.trial_recorder import StepTrace, TrialRecord
from showharness.deploy.intervals import McNemarResult

MAX_VIDEO_BYTES = 50_000_000
"""The limit on the total size of one page's videos. The videos of failures have priority."""


@dataclass(frozen=True)
class EvaluationRun:
    """Everything that the page shows of one evaluation."""

    plan: EvaluationPlan
    trials: list[tuple[TrialRecord, Path | None]]
    """Each trial's record, with the path of its video."""
    outages: int
    """The number of trials that were not counted, because a server or a camera failed."""


@dataclass(frozen=True)
class PlayerClip:
    """One episode, as the page's player needs it. `templates/player.js` reads these fields."""

    row: int
    """The index of the episode's row in the page's table of success rates."""
    seed: int
    instruction: str
    success: bool
    verdict: str
    """A few words on how the episode ended, such as the cause of a failure."""
    steps: list[StepTrace]
    video: Path | None


def render_trials_page(runs: Sequence[EvaluationRun]) -> str:
    """Return a page with a row for each policy, task and shift of each run.

    The reader can compare any two rows, seed by seed.
    """
    rows: list[dict[str, object]] = []
    clips: list[PlayerClip] = []
    successes: list[dict[int, bool]] = []  # for each row, by seed
    for run in runs:
        recordings = {record.trial: (record.beats, video) for record, video in run.trials}
        for condition, trials in group_by_condition(recordings).items():
            row = len(rows)
            rows.append({**condition._asdict(), "plan": run.plan, "summary": summarise(trials)})
            successes.append({trial.seed: trial.success for trial in trials})
            for trial in trials:
                steps, video = recordings[trial]
                verdict = trial.cause or "success"
                clips.append(
                    PlayerClip(
                        row, trial.seed, trial.instruction, trial.success, verdict, steps, video
                    )
                )
    paired_tests = []  # the test of row i against row j is at [i][j]
    for first in successes:
        paired_tests.append(
            [str(McNemarResult.from_outcomes(first, second)) for second in successes]
        )
    cause_counts = Counter(clip.verdict for clip in clips if not clip.success)
    rarest_first = sorted(cause_counts, key=lambda cause: cause_counts[cause])
    return render_page(
        "trials.html",
        clips,
        rows=rows,
        paired=paired_tests,
        causes=rarest_first[::-1],
        benchmarks=[scores for run in runs for scores in _scores_by_difficulty(run)],
        outages=sum(run.outages for run in runs),
    )


def render_page(template: str, clips: Sequence[PlayerClip], **context: object) -> str:
    """Fill in a file of `templates/`, with the clips for its player and the variables `context`."""
    videos = _encode_videos(clips)
    clip_fields = [asdict(clip) | {"video": videos.get(clip.video)} for clip in clips]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    # Jinja's default sorts the keys, which would change the order of the units in the player.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["percent"] = "{:.0%}".format
    return environment.get_template(template).render(context, clips=clip_fields, fps=FPS)


def _scores_by_difficulty(run: EvaluationRun) -> list[dict[str, object]]:
    """Return the scores of each policy that was tried on tasks of more than one difficulty."""
    scores: list[dict[str, object]] = []
    for policy in run.plan.policy:
        trials = [record.trial for record, _ in run.trials if record.trial.policy == policy]
        groups = summarise_by_difficulty(trials)
        if len(groups) > 1:
            scores.append({"policy": policy, "groups": groups, "mean": mean_success_rate(groups)})
    return scores


def _encode_videos(clips: Sequence[PlayerClip]) -> dict[Path | None, str]:
    """Return, in base64 and by path, as many of the clips' videos as fit on a page."""
    videos: dict[Path | None, str] = {}
    total_bytes = 0
    for clip in sorted(clips, key=lambda clip: clip.success):  # failures first
        if clip.video and clip.video.is_file():
            total_bytes += clip.video.stat().st_size
            if total_bytes > MAX_VIDEO_BYTES:
                break
            videos[clip.video] = base64.b64encode(clip.video.read_bytes()).decode()
    return videos
