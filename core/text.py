"""Reads and normalises text that users type or save."""

import unicodedata
from pathlib import Path

from showharness.errors import ShowHarnessError

MAX_TASK_LENGTH = 500
MAX_FILE_BYTES = 1_000_000


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read a UTF-8 file of at most `limit` bytes, with or without a byte order mark."""
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise ShowHarnessError(f"{path} is over {limit // 10**6} MB. Is it the right file?")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ShowHarnessError(f"{path} is not in UTF-8. Save it again as UTF-8.") from error


def clean_task(text: str) -> str:
    """Return a task or subtask as it is stored: one line, with normalised spaces and accents."""
    task = " ".join(unicodedata.normalize("NFC", text).split())
    if len(task) > MAX_TASK_LENGTH:
        raise ShowHarnessError(f"A task has at most {MAX_TASK_LENGTH} characters. Shorten it.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in task):
        raise ShowHarnessError(f"The task {task!a} holds a control character. Use plain UTF-8.")
    return task
