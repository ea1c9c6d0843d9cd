"""Prints progress to standard error, so that standard output holds only results."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

T = TypeVar("T")
LOG_INTERVAL_S = 30
"""The time between progress lines when standard error is not a terminal."""


def print_status(text: str) -> None:
    """Print a line for the user to standard error."""
    print(text, file=sys.stderr, flush=True)


def track_progress(
    items: Sequence[T], title: str, status: Callable[[], str] = lambda: "", already_done: int = 0
) -> Iterator[T]:
    """Yield the items, and show progress: a live bar in a terminal, or occasional lines in a log.

    Args:
        items: The items that remain to be done.
        title: What is being done, such as "Training".
        status: Returns extra text to show, such as the loss. It is called after each item.
        already_done: How many items were done before these, when work is resumed.
    """
    console = Console(stderr=True)
    columns = BarColumn(bar_width=12), TextColumn("{task.description}", markup=False)
    total = already_done + len(items)
    start_time = last_log_time = time.monotonic()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total, completed=already_done)
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            seconds_per_item = (now - start_time) / done
            time_left = timedelta(seconds=round(seconds_per_item * (len(items) - done)))
            parts = title, f"{already_done + done}/{total}", status(), f"{time_left} left"
            line = "  ".join(part for part in parts if part)
            bar.update(task, advance=1, description=line)
            if bar.disable and (now - last_log_time > LOG_INTERVAL_S or done == len(items)):
                print_status(line)
                last_log_time = now
