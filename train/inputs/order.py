"""The order in which samples are learnt. It depends only on the seed, so that a run can resume."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
R = TypeVar("R")


def shuffled_batches(
    is_correction: Sequence[int],
    batch_size: int,
    seed: int,
    correction_share: float | None = None,
    repeats: NDArray[np.integer] | int = 1,
) -> Iterator[list[int]]:
    """Yield full batches of sample indices, without end.

    Args:
        is_correction: For each sample, whether it is an operator's correction.
        batch_size: The number of indices in each batch.
        seed: The seed of the shuffle.
        correction_share: The share of each batch that corrections fill. With None, they are
            treated like any other sample.
        repeats: How many times each sample is in one shuffle.
    """
    mask = np.array(is_correction, dtype=bool)
    if correction_share is None or mask.all() or not mask.any():
        correction_share = 0
        mask = np.zeros_like(mask)
    indices = np.repeat(np.arange(len(mask)), repeats)
    corrections = _shuffled_epochs(indices[mask[indices]], seed)
    others = _shuffled_epochs(indices[~mask[indices]], seed)
    per_batch = correction_share * batch_size
    for step in count():
        # Round the running total, so that a fraction of a sample comes out right on average.
        correction_count = round(per_batch * (step + 1)) - round(per_batch * step)
        yield [
            *islice(corrections, correction_count),
            *islice(others, batch_size - correction_count),
        ]


def _shuffled_epochs(indices: NDArray[np.intp], seed: int) -> Iterator[int]:
    for epoch in count():
        yield from map(int, np.random.default_rng([seed, epoch]).permutation(indices))


def prefetch(prepare: Callable[[T], R], items: Iterable[T], threads: int = 1) -> Iterator[R]:
    """Yield `prepare(item)` for each item in order, while threads prepare the next ones."""
    with ThreadPoolExecutor(threads) as pool:
        pending = deque[Future[R]]()
        for item in items:
            pending.append(pool.submit(prepare, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
