"""The three forms in which every evaluation is written."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from showharness.data.store import write_file
from showharness.errors import ShowHarnessError, reason

T = TypeVar("T")
SUMMARIES = JSON, CSV, PAGE = "report.json", "trials.csv", "report.html"


def write_summaries(
    out: Path, fields: Mapping[str, object], rows: Sequence[Mapping[str, object]], page: str
) -> None:
    table = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows({name: _inert(cell) for name, cell in row.items()} for row in rows)
    for name, content in (
        (JSON, json.dumps(fields, indent=2)),
        (CSV, text.getvalue()),
        (PAGE, page),
    ):
        write_file(out / name, content)


def read_file(kind: TypeAdapter[T], path: Path, repeatable: bool = False) -> T:
    try:
        return kind.validate_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        again = ", delete it to repeat that trial" * repeatable
        raise ShowHarnessError(
            f"{path} is not valid: {reason(error)[:200]}. Restore it{again} or, if a later "
            "showharness wrote it, upgrade."
        ) from error


def _inert(cell: object) -> object:
    """A spreadsheet would run such text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
