"""What every entry point does around its work: a mistake is one plain message."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from showharness.errors import ShowHarnessError


@contextmanager
def plain_errors() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except ShowHarnessError as error:
        sys.exit(f"showharness: {error}")
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        sys.exit(
            f"showharness: {error.strerror or error}{where}. "
            "Check the path, its permissions and the free space."
        )
    except KeyboardInterrupt:
        print("showharness: interrupted.", file=sys.stderr)
        sys.exit(130)
