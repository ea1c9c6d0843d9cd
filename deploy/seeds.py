"""Chooses the seed of a single episode."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from showharness.data.seeds import SeedClaim
from showharness.data.store import prepare_dataset
from showharness.interpreters.rig import Rig
from showharness.types import FIRST_EVAL_SEED


@contextmanager
def choose_seed(rig: Rig, requested: int | None, dataset: Path | None) -> Iterator[int]:
    """Yield the seed for one episode, which is `requested` unless that is None.

    An episode that is not saved gets the first of the seeds that are reserved for evaluation. A
    saved episode may be used for training, so it must avoid those seeds. It gets the dataset's
    next unused seed.

    Args:
        dataset: Where the episode will be saved, if anywhere. It is created if necessary, and no
            other recorder can take the seed until the block ends.
    """
    if not dataset:
        yield FIRST_EVAL_SEED if requested is None else requested
        return
    prepare_dataset(dataset, rig.setup)
    with closing(SeedClaim(dataset)) as claim:
        yield claim.take(1, requested or 0, exact=requested is not None).start
