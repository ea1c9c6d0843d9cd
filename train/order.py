"""The order in which samples are met. It follows from the seed alone, so a run can resume."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
R = TypeVar("R")


def batches(
    is_correction: Sequence[int], size: int, seed: int, correction_share: float | None = None
) -> Iterator[list[int]]:
    """Full batches without end, of which corrections fill their share, if one is given."""
    flags = np.array(is_correction, dtype=bool)
    if correction_share is None or flags.all() or not flags.any():
        correction_share, flags = 0, np.zeros_like(flags)
    corrections, others = (_epochs(np.flatnonzero(kind), seed) for kind in (flags, ~flags))
    for n in count():  # a share that is no whole number of samples comes out right on average
        due = round(correction_share * size * (n + 1)) - round(correction_share * size * n)
        yield [*islice(corrections, due), *islice(others, size - due)]


def _epochs(numbers: NDArray[np.intp], seed: int) -> Iterator[int]:
    for epoch in count():
        yield from map(int, np.random.default_rng([seed, epoch]).permutation(numbers))


def ahead(prepare: Callable[[T], R], items: Iterable[T], threads: int = 1) -> Iterator[R]:
    """`map`, with the next few results made on other threads while the last is in use."""
    with ThreadPoolExecutor(threads) as pool:
        waiting = deque[Future[R]]()
        for item in items:
            waiting.append(pool.submit(prepare, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
