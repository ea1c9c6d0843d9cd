"""Lets training share the CPU with other programs. This module imports no torch."""

import os


def sleep_while_waiting() -> None:
    """Make torch's threads sleep while they wait for each other. Call it before importing torch.

    By default they spin. That is slightly faster on an idle machine, but much slower beside
    other work, because a spinning thread takes the core from the thread that it waits for.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
