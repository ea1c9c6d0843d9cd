"""The dataset card: the README.md that tells people and the Hub what the folder holds."""

from pathlib import Path

from showharness.data.episodes import JOURNAL_FOLDER
from showharness.files import atomic_write

DEFAULT_CARD = """\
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
"""The default card. A card with any other text counts as edited by the user."""
OBSOLETE_CARD_LINES = """\
configs:
- config_name: default
  data_files:
  - split: train
    path: data/*.parquet
"""
"""Lines in the cards that version 0.1.0 wrote, which must be removed.

With these lines, `datasets.load_dataset` identifies its cached data only by the folder's name and
the card. It then returns the rows of an earlier call, or of another folder with the same name.
"""


def write_card(folder: Path) -> None:
    """Write the default card if the dataset has none, or remove obsolete lines from its card."""
    path = folder / "README.md"
    stored = path.read_bytes() if path.exists() else None
    card = DEFAULT_CARD.encode() if stored is None else stored
    for newline in ("\n", "\r\n"):
        card = card.replace(OBSOLETE_CARD_LINES.replace("\n", newline).encode(), b"")
    if card != stored:
        with atomic_write(path, staging=folder / JOURNAL_FOLDER) as file:
            file.write(card)
