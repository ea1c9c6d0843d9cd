"""The entry point of the `showharness` command."""

from collections.abc import Sequence

from showharness.environment import prepare_environment
from showharness.signals import exit_on_error


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. A user's mistake ends in one plain message, and no traceback."""
    prepare_environment()
    with exit_on_error():
        # Imported here, so that Ctrl-C during the imports gives no traceback either.
        from showharness.cli.commands import run

        run(arguments)
