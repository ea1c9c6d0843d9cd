"""Errors that are the user's to mend."""

from collections.abc import Iterable

from pydantic import ValidationError


class ShowHarnessError(Exception):
    """A mistake in input or set-up. The message names the cause and the mend."""


class Fault(ShowHarnessError):
    """An arm or a camera cannot go on, or a person said stop. Nothing moves until they recover."""


class Outage(Fault):
    """A policy's server gave no answer, which says nothing of the policy."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> ShowHarnessError:
    return ShowHarnessError(f"Unknown {kind} {name!r}. Choose one of: {', '.join(valid)}.")


def reason(error: Exception) -> str:
    """What a library's exception says, on one line."""
    if isinstance(error, ValidationError):
        lines = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return "; ".join(line.removeprefix(": ").replace("Value error, ", "") for line in lines)
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def require_range(flag: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ShowHarnessError(f"{flag} must be between {low:,} and {high:,}, not {value}.")
