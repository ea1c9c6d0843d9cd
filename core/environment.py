"""Makes a command independent of settings that it inherits from a shell or a notebook."""

import io
import os
import sys
import warnings


def prepare_environment() -> None:
    """Call this once at the start of a program. A library function must not call it."""
    # A notebook names its own backend, which may not be installed here. We only write files.
    os.environ.pop("MPLBACKEND", None)
    # We refuse a picture that is too large with a message of our own.
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")
    # Windows gives redirected output a legacy encoding, which cannot hold every task or path.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
