"""Chooses the seed of each episode of a recording. A seed decides the simulated layout."""

from pathlib import Path

from showharness.data.seeds import SeedClaim
from showharness.deploy.policies import LoadedPolicy
from showharness.types import FIRST_EVAL_SEED


class LayoutSeeds:
    """Counts up through the seeds that the dataset and its other recorders have not used.

    Args:
        out: The dataset, or None if nothing is saved.
        given: The first seed. If it is given, no used seed is skipped.
        policy: The policy that drives. It starts on layouts that it was not trained on.
    """

    def __init__(self, out: Path | None, given: int | None, policy: LoadedPolicy | None) -> None:
        self._claim = SeedClaim(out) if out else None
        self._is_given = given is not None
        self.first = _default_first_seed(out, policy) if given is None else given

    def take(self, lowest: int, exact: bool = False) -> int:
        """Claim and return the first free seed from `lowest`, or with `exact` that very seed."""
        if self._claim is None:
            return lowest
        return self._claim.take(1, lowest, exact=exact or self._is_given).start

    def close(self) -> None:
        """Let other recorders use the seed that is claimed."""
        if self._claim:
            self._claim.close()


def _default_first_seed(out: Path | None, policy: LoadedPolicy | None) -> int:
    if policy is None:
        return 0
    if policy.seed is not None and out is None:  # a replay fits only its own layout
        return policy.seed
    if out is None:
        return FIRST_EVAL_SEED  # as in `showharness run`
    return max((seed + 1 for seed in policy.training_seeds if seed < FIRST_EVAL_SEED), default=0)
