"""Errors that the user can fix, and helpers that write their messages."""

import errno
from collections.abc import Iterable

from pydantic import ValidationError

OS_ERROR_ADVICE = {
    errno.ENOENT: "Check the path.",
    errno.EACCES: "Check its permissions.",
    errno.EROFS: "Choose a folder that can be written to.",
    errno.ENOSPC: "Make room on that disk.",
    errno.EDQUOT: "Make room within your quota.",
    errno.ENOLCK: "Use a local folder, or mount the drive with locks.",
}
"""The fix for each error of the operating system whose cause is clear."""
MAX_PROBLEMS_SHOWN = 10
MAX_PROBLEMS_READ = 10_000
"""pydantic describes all of an input's problems or none. Describing more would take much memory."""
MAX_PROBLEM_LENGTH = 500


class ShowHarnessError(Exception):
    """A mistake in the input or the set-up. The message names the cause and the fix."""


class Fault(ShowHarnessError):
    """An arm or a camera has failed, or a person stopped the rig.

    Nothing moves until the operator recovers from the fault.
    """


class ServerOutage(Fault):
    """A policy's server did not answer. This does not count as a failure of the policy."""


def unknown_name_error(kind: str, name: str, valid: Iterable[str]) -> ShowHarnessError:
    """Return the error for a name that is not valid, such as that of a task or a camera."""
    return ShowHarnessError(f"Unknown {kind} {name!r}. Choose one of: {', '.join(valid)}.")


def one_line(error: Exception) -> str:
    """Return an exception's message as one line, to quote inside a message of ours."""
    if isinstance(error, ValidationError):
        return _describe_problems(error)
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0].rstrip(".")


def describe_os_error(error: OSError) -> str:
    """Return sentences with the system's own words, the file, and the fix if that is known."""
    where = f": {error.filename}" if error.filename else ""
    advice = OS_ERROR_ADVICE.get(error.errno or 0, "")
    return f"{error.strerror or one_line(error)}{where}. {advice}".strip()


def require_range(flag: str, value: float, low: float, high: float) -> None:
    """Raise an error that names `flag`, unless `low <= value <= high`."""
    if not low <= value <= high:
        raise ShowHarnessError(f"{flag} must be between {low:,} and {high:,}, not {value}.")


def _describe_problems(error: ValidationError) -> str:
    count = error.error_count()
    if count > MAX_PROBLEMS_READ:
        return f"{count:,} of its values are of the wrong kind"
    lines = []
    for problem in error.errors()[:MAX_PROBLEMS_SHOWN]:
        field = ".".join(map(str, problem["loc"]))  # empty if the whole model is invalid
        line = f"{field}: {problem['msg']}".removeprefix(": ").replace("Value error, ", "")
        lines.append(line[:MAX_PROBLEM_LENGTH])
    if count > MAX_PROBLEMS_SHOWN:
        lines.append(f"and {count - MAX_PROBLEMS_SHOWN:,} more")
    return "; ".join(lines)
