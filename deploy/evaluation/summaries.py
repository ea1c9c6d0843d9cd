"""Writes the three summary files of an evaluation: JSON, CSV and HTML."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from showharness.files import write_text_atomically

JSON_FILE = "report.json"
CSV_FILE = "trials.csv"
PAGE_FILE = "report.html"
RUN_FILE = "eval.toml"
"""The file that repeats the evaluation, with `--config`."""
SUMMARY_FILES = (JSON_FILE, CSV_FILE, PAGE_FILE)


def write_summaries(
    out: Path, report: Mapping[str, object], rows: Sequence[Mapping[str, object]], page: str
) -> None:
    """Write `report` as JSON, `rows` as CSV and the HTML text `page` into the folder `out`."""
    json_text = json.dumps(report, indent=2)
    csv_text = _to_csv(rows)
    write_text_atomically(out / JSON_FILE, json_text)
    write_text_atomically(out / CSV_FILE, csv_text)
    write_text_atomically(out / PAGE_FILE, page)


def _to_csv(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, fieldnames=list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _escape_formula(cell) for name, cell in row.items()})
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    """Put a quote before text that a spreadsheet would otherwise run as a formula."""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
