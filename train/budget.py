"""How much of a batch goes through the model at once."""

from dataclasses import dataclass
from typing import Any

import torch

from showharness.errors import ShowHarnessError
from showharness.vlm.memory import activation_bytes

HEADROOM = 0.8
FEWEST = 4
"""With fewer samples at once, repeating their prefix costs more than recomputing activations."""


@dataclass(frozen=True)
class Budget:
    part_size: int
    recompute: bool = False
    """Gradient checkpointing."""

    def __str__(self) -> str:
        return f"{self.part_size} at a time" + self.recompute * ", with gradient checkpointing"

    def smaller(self) -> "Budget":
        """What to try after the memory ran out."""
        if not self.recompute and self.part_size < 2 * FEWEST:
            return Budget(self.part_size, recompute=True)
        if self.part_size == 1:
            raise ShowHarnessError(
                "The GPU has no room for even one sample. Stop what else uses it and add --resume, "
                "or choose a smaller --picture-size or --model."
            )
        return Budget((self.part_size + 1) // 2, self.recompute)


def fit_budget(
    config: Any, dtype: torch.dtype, free: float, share: int, shared: int, own: int, recompute: bool
) -> Budget:
    """For `share` samples of `own` tokens each, after a prefix of `shared`, in `free` bytes."""

    def room(recompute: bool) -> int:
        tokens = HEADROOM * free / activation_bytes(config, dtype, recompute)
        return max(1, int((tokens - shared) / own))

    recompute = recompute or room(False) < min(FEWEST, share)
    parts = -(-share // room(recompute))
    return Budget(-(-share // parts), recompute)
