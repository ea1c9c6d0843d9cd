"""GUMI: the window in which a person records demonstrations."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
