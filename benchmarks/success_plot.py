"""Plots the success rate against the number of demonstrations."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from showharness.deploy.evaluation.report import SuccessSummary


def plot_success(results: Mapping[int, SuccessSummary], path: Path) -> None:
    """Save a plot of `results`, whose keys are numbers of demonstrations."""
    counts = list(results)
    rates = [result.success_rate for result in results.values()]
    low, high = np.transpose([result.interval for result in results.values()])
    figure = Figure((6, 3.4), layout="constrained")  # width and height in inches
    axes = figure.subplots()
    axes.plot(counts, rates, "o-", label="Success rate")
    axes.fill_between(counts, low, high, alpha=0.2, label="95% interval")
    for count, rate in zip(counts, rates, strict=True):
        axes.annotate(f"{rate:.0%}", (count, rate), (-8, 7), textcoords="offset points")
    axes.set_xscale("log")
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Scripted keyboard-style demonstrations of pick-place", ylim=(0, 1.08))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path)
