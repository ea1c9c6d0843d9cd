"""What a finished run shows of itself: two plots, its history and a model card."""

import csv
import math
from collections import Counter
from itertools import starmap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from showharness.hub import split_revision
from showharness.train.checkpoints import Progress
from showharness.train.learner import Learner
from showharness.train.samples import Samples
from showharness.train.settings import as_flag
from showharness.units import Unit
from showharness.vlm.manifest import WHOLE
from showharness.vlm.scoring import Chooser
from showharness.vlm.tokens import Tokens

MOST_STEPS, AT_ONCE = 500, 8
"""A confusion matrix is of at most this many steps, evenly spaced."""
SHORTENED = (
    "It fits a shortened model, and PEFT refuses to load it on the whole one. First cut the base "
    "model's layers to the `depth` in `showharness.json`, or use `showharness export`.\n\n"
)
Counts = Counter[tuple[Unit, Unit]]
"""By label and choice."""


def confusion(learner: Learner, tokens: Tokens, samples: Samples) -> Counts:
    """What the policy would choose, for each arm."""
    choose = Chooser(learner.eval().backbone, tokens, len(samples.label(0)), frozen=False)
    numbers, counts = range(0, len(samples), math.ceil(len(samples) / MOST_STEPS)), Counts()
    for start in range(0, len(numbers), AT_ONCE):
        part = numbers[start : start + AT_ONCE]
        for i, decision in zip(part, choose([samples.draw(i).prompt for i in part]), strict=True):
            counts.update(zip(samples.label(i), decision.action, strict=True))
    return counts


def write_report(folder: Path, progress: Progress, counts: Counts) -> None:
    _curves(progress).savefig(folder / "training.png")
    kind = "Validation" if progress.validations else "Training"
    _matrix(counts, f"{kind} episodes: the last step's choices").savefig(folder / "confusion.png")
    (folder / "README.md").write_text(_card(progress), encoding="utf-8")
    with (folder / "history.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["step", "loss", "accuracy", "validation_loss", "validation_accuracy"])
        for step, score in enumerate(progress.history, 1):
            held = progress.validations.get(step)
            figures = (held.loss, held.accuracy) if held else ("", "")
            table.writerow([step, score.loss, score.accuracy, *figures])


def _curves(progress: Progress) -> Figure:
    figure, window = Figure((9, 3.5), layout="constrained"), max(1, progress.step // 30)
    steps = np.arange(1, progress.step + 1)
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        values = [getattr(score, name) for score in progress.history]
        smooth = np.convolve(values, np.ones(window) / window, "valid")
        axes.plot(steps, values, color="C0", alpha=0.2)
        axes.plot(steps[window - 1 :] - (window - 1) / 2, smooth, color="C0", label="training")
        if held := {step: getattr(score, name) for step, score in progress.validations.items()}:
            axes.plot(list(held), list(held.values()), "o-", color="C1", label="validation")
        axes.set(xlabel="step", title=name.title())
        axes.set(**{"yscale": "log"} if name == "loss" else {"ylim": (0, 1.02)})
        axes.legend()
    return figure


def _matrix(counts: Counts, title: str) -> Figure:
    units = [unit for unit in Unit if any(unit in pair for pair in counts)]
    table = np.array([[counts[label, choice] for choice in units] for label in units])
    shares = table / table.sum(axis=1, keepdims=True).clip(1)
    axes = (figure := Figure((7, 6.5), layout="constrained")).subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(table):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(table[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(units)), units, rotation=45, ha="right")
    axes.set_yticks(range(len(units)), units)
    axes.set(xlabel="chosen", ylabel="label", title=title)
    return figure


def _card(progress: Progress) -> str:
    manifest = progress.described()
    base = Path(manifest.base_model)
    flags = starmap(as_flag, manifest.settings.items())
    rows = {
        "Base model": base.name if base.is_absolute() else manifest.base_model,
        "Revision": manifest.base_revision or "not known",
        "Started from": f"an adapter, SHA-256 {manifest.parent}" if manifest.parent else "scratch",
        "Arms and cameras": f"{manifest.arms}; {', '.join(manifest.prompt.cameras)}",
        "Step": f"{100 * manifest.step_m:g} cm, {math.degrees(manifest.step_rad):.3g}°",
        **{f"{kind.title()} episodes": len(ids) for kind, ids in manifest.episodes.items()},
        **{name: f"{value:.5g}" for name, value in manifest.training.items()},
        "Flags": f"`{' '.join(filter(None, flags))}`",
    }
    table = "".join(f"| {name} | {value} |\n" for name, value in rows.items())
    shortened = "" if manifest.depth == WHOLE else SHORTENED
    on_hub = "" if base.is_absolute() else f"base_model: {split_revision(manifest.base_model)[0]}\n"
    return (
        f"---\n{on_hub}library_name: peft\npipeline_tag: robotics\ntags: [showharness, lora]\n---\n"
        "# A robot policy in semantic units\n\n"
        "A LoRA adapter, trained with showharness. From pictures and an instruction it chooses one "
        "unit for each arm, such as `MV_LEFT` or `GRASP`. `showharness.json` holds its prompt.\n\n"
        "```sh\nshowharness run --rig RIG --task TASK --policy THIS_ADAPTER\n```\n\n"
        f"{shortened}"
        "Accuracy is the share of recorded steps whose answer it would write unaided. The "
        "confusion matrix has its choices among the legal units. Neither is a success rate: "
        "measure that with `showharness eval`.\n\n"
        f"| | |\n|---|---|\n{table}\n"
        "![Loss and accuracy](training.png)\n\n![Labels against choices](confusion.png)\n"
    )
