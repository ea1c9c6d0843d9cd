"""Progress, on standard error, so that standard output holds only results."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

T = TypeVar("T")
LOG_INTERVAL_S = 30


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def track(
    items: Sequence[T], title: str, status: Callable[[], str] = str, earlier: int = 0
) -> Iterator[T]:
    """Iterate with a live bar in a terminal, and with a line now and then in a log."""
    console = Console(stderr=True)
    columns = BarColumn(bar_width=12), TextColumn("{task.description}", markup=False)
    started = logged = time.monotonic()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=earlier + len(items), completed=earlier)
        for done, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            left = timedelta(seconds=round((now - started) / done * (len(items) - done)))
            count = f"{earlier + done}/{earlier + len(items)}"
            line = "  ".join(filter(None, (title, count, status(), f"{left} left")))
            bar.update(task, advance=1, description=line)
            if bar.disable and (now - logged > LOG_INTERVAL_S or done == len(items)):
                say(line)
                logged = now
