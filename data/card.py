"""The dataset's card, which tells people and the Hub what the folder holds."""

from pathlib import Path

from showharness.data.episodes import JOURNALS
from showharness.files import atomic_write

CARD = """\
---
task_categories: [robotics]
tags: [showharness]
---
# Robot demonstrations in semantic units

Recorded with showharness. Each file is an episode and each row a step: the pictures and arm state
before the step, and in `action` the unit to take, one per arm. `source` says who gave that label;
`expert` is a script.

```python
from datasets import load_dataset

steps = load_dataset("path/to/this/folder", split="train")
```
"""
CONFIGS = """\
configs:
- config_name: default
  data_files:
  - split: train
    path: data/*.parquet
"""
"""With these lines of 0.1.0's card, `load_dataset` keys its cache by the folder's name and the
card alone, and so returns the rows of an earlier call, or of another folder."""


def write_card(folder: Path) -> None:
    """Give a dataset its card, or take `CONFIGS` out of the one that it has."""
    path = folder / "README.md"
    stored = path.read_bytes() if path.exists() else None
    card = CARD.encode() if stored is None else stored
    for newline in ("\n", "\r\n"):
        card = card.replace(CONFIGS.replace("\n", newline).encode(), b"")
    if card != stored:
        with atomic_write(path, staging=folder / JOURNALS) as file:
            file.write(card)
