"""The three forms in which every evaluation is written."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from showharness.files import write_file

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


def _inert(cell: object) -> object:
    """A spreadsheet would run such text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
