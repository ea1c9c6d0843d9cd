"""Writes the report of a finished run: two plots, a CSV file of its history and a model card.

A *unit* is one action of one arm, such as `MV_LEFT`. A *label* is the unit that a sample teaches.
"""

import csv
import math
from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from showharness.train.checkpoints import TrainState
from showharness.train.inputs.samples import SampleStore
from showharness.train.lora_model import LoraModel
from showharness.train.model_card import model_card
from showharness.units import Unit
from showharness.vlm.backbone import Backbone
from showharness.vlm.scoring import UnitScorer
from showharness.vlm.tokens import PromptTokenizer

MAX_CONFUSION_SAMPLES = 500
"""The confusion matrix counts at most this many samples, evenly spaced."""
CONFUSION_BATCH_SIZE = 8
ChoiceCounts = Counter[tuple[Unit, Unit]]
"""How often each pair of a label and the model's choice occurred."""


def confusion_indices(samples: SampleStore, limit: int = MAX_CONFUSION_SAMPLES) -> range:
    """Return the indices of at most `limit` samples, evenly spaced."""
    return range(0, len(samples), math.ceil(len(samples) / limit))


def count_choices(
    model: LoraModel,
    tokens: PromptTokenizer,
    samples: SampleStore,
    limit: int = MAX_CONFUSION_SAMPLES,
) -> ChoiceCounts:
    """Count which unit the policy chooses for each label, over all arms."""
    model.eval()
    arms = len(samples.label(0))
    choose = UnitScorer(model.backbone, tokens, arms)
    indices = confusion_indices(samples, limit)
    counts = ChoiceCounts()
    for start in range(0, len(indices), CONFUSION_BATCH_SIZE):
        batch = indices[start : start + CONFUSION_BATCH_SIZE]
        decisions = choose([samples.read(index).prompt for index in batch])
        for index, decision in zip(batch, decisions, strict=True):
            counts.update(zip(samples.label(index), decision.action, strict=True))
    return counts


def write_report(folder: Path, backbone: Backbone, state: TrainState, counts: ChoiceCounts) -> None:
    """Write `training.png`, `confusion.png`, `README.md` and `history.csv` to the folder."""
    split = "Validation" if state.validations else "Training"
    title = f"{split} episodes: the last step's choices"
    with style.context("default"):  # a user's own style may need LaTeX, or hide the text
        _plot_curves(state).savefig(folder / "training.png")
        _plot_confusion(counts, title).savefig(folder / "confusion.png")
    card = model_card(backbone, state.current_manifest())
    (folder / "README.md").write_text(card, encoding="utf-8")
    with (folder / "history.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["step", "loss", "accuracy", "validation_loss", "validation_accuracy"])
        for step, score in enumerate(state.history, 1):
            validation = state.validations.get(step)
            validation_cells = (validation.loss, validation.accuracy) if validation else ("", "")
            table.writerow([step, score.loss, score.accuracy, *validation_cells])


def _plot_curves(state: TrainState) -> Figure:
    figure = Figure((9, 3.5), layout="constrained")  # width and height in inches
    loss_axes, accuracy_axes = figure.subplots(1, 2)
    steps = np.arange(1, state.step + 1)
    window = max(1, state.step // 30)  # the steps in each point of the moving average
    window_centres = steps[window - 1 :] - (window - 1) / 2
    for axes, metric in ((loss_axes, "loss"), (accuracy_axes, "accuracy")):
        values = [getattr(score, metric) for score in state.history]
        moving_average = np.convolve(values, np.ones(window) / window, "valid")
        # "C0" and "C1" are the first two of matplotlib's default colours.
        axes.plot(steps, values, color="C0", alpha=0.2)
        axes.plot(window_centres, moving_average, color="C0", label="training")
        if state.validations:
            validation = [getattr(score, metric) for score in state.validations.values()]
            axes.plot(list(state.validations), validation, "o-", color="C1", label="validation")
        axes.set(xlabel="step", title=metric.title())
        axes.legend()
    loss_axes.set(yscale="log")
    accuracy_axes.set(ylim=(0, 1.02))
    return figure


def _plot_confusion(counts: ChoiceCounts, title: str) -> Figure:
    units = [unit for unit in Unit if any(unit in pair for pair in counts)]
    table = np.array([[counts[label, choice] for choice in units] for label in units])
    shares = table / table.sum(axis=1, keepdims=True).clip(1)
    figure = Figure((7, 6.5), layout="constrained")  # width and height in inches
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(table):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(table[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(units)), units, rotation=45, ha="right")
    axes.set_yticks(range(len(units)), units)
    axes.set(xlabel="chosen", ylabel="label", title=title)
    return figure
