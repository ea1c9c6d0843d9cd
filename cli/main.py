"""The entry point."""

from collections.abc import Sequence

from showharness.exits import plain_errors


def main(arguments: Sequence[str] | None = None) -> None:
    with plain_errors():
        from showharness.cli.commands import run  # here, so that an early Ctrl-C is plain too

        run(arguments)
