"""The report as one page, which needs no other file and no network."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import jinja2

from showharness.data.video import FPS
from showharness.deploy.evaluation.files import JSON, PAGE
from showharness.deploy.evaluation.plan import Plan
from showharness.deploy.evaluation.report import Tally, by_difficulty, grouped
from showharness.deploy.evaluation.witness import Beat, Played
from showharness.deploy.intervals import Paired

VIDEO_BYTES = 50_000_000
"""The most that a page holds, failures first."""


@dataclass(frozen=True)
class Run:
    plan: Plan
    trials: list[tuple[Played, Path | None]]
    """Each with its video."""
    outages: int


@dataclass(frozen=True)
class Clip:
    """An episode for the player."""

    row: int
    seed: int
    instruction: str
    success: bool
    verdict: str
    beats: list[Beat]
    video: Path | None


def trials_page(runs: Sequence[Run]) -> str:
    """A row for each policy, task and shift of each run. Any two rows can be compared."""
    rows: list[dict[str, object]] = []
    clips, outcomes, benchmarks = [], [], []
    for run in runs:
        extras = {played.trial: (played.beats, video) for played, video in run.trials}
        for about, trials in grouped(extras):
            for t in trials:
                verdict = t.cause or "success"
                clips.append(Clip(len(rows), t.seed, t.instruction, t.success, verdict, *extras[t]))
            rows.append(about | {"plan": run.plan, "tally": Tally.count(trials)})
            outcomes.append({trial.seed: trial.success for trial in trials})
        for policy in run.plan.policy:
            scores = by_difficulty([trial for trial in extras if trial.policy == policy])
            if len(scores["difficulty_groups"]) > 1:
                benchmarks.append(scores | {"policy": policy})
    paired = [[str(Paired.of(first, second)) for second in outcomes] for first in outcomes]
    failures = [clip for clip in clips if not clip.success]
    causes = sorted(dict.fromkeys(verdicts := [c.verdict for c in failures]), key=verdicts.count)
    return render(
        "trials.html",
        clips,
        rows=rows,
        paired=paired,
        causes=causes[::-1],
        benchmarks=benchmarks,
        outages=sum(run.outages for run in runs),
    )


def render(template: str, clips: Sequence[Clip], **context: object) -> str:
    room, videos = VIDEO_BYTES, {}
    for clip in sorted(clips, key=lambda clip: clip.success):
        if clip.video and clip.video.is_file() and (room := room - clip.video.stat().st_size) >= 0:
            videos[clip.video] = base64.b64encode(clip.video.read_bytes()).decode()
    shown = [asdict(clip) | {"video": clip.video and videos.get(clip.video)} for clip in clips]
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # units keep their order
    pages.filters["percent"] = "{:.0%}".format
    return pages.get_template(template).render(context, clips=shown, fps=FPS)


def is_comparison(page: Path) -> bool:
    """Whether `compare` may have written it. An evaluation's own page has its JSON beside it."""
    with page.open("rb") as file:
        is_ours = b"<title>showharness evaluation</title>" in file.read(1000)
    return is_ours and not (page.name == PAGE and page.with_name(JSON).exists())
