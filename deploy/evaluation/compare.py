"""Puts finished evaluations on one page, and compares them seed by seed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from showharness.deploy.evaluation.page import render_trials_page
from showharness.deploy.evaluation.report import EvaluationReport
from showharness.deploy.evaluation.results import TrialStore
from showharness.deploy.evaluation.runs import report_runs
from showharness.deploy.evaluation.summaries import JSON_FILE, PAGE_FILE
from showharness.errors import ShowHarnessError, require_range
from showharness.files import write_text_atomically

MAX_FOLDERS = 20
"""The most evaluations that one page compares."""
TITLE_SEARCH_BYTES = 1000
"""How much of the start of an HTML file is searched for its title."""


def compare_evaluations(folders: Sequence[Path], out: Path) -> EvaluationReport:
    """Write the HTML page `out` for all folders, and return a comparison of the first two."""
    require_range("The number of folders", len(folders), 2, MAX_FOLDERS)
    if out.suffix.lower() != ".html" or out.is_dir():
        raise ShowHarnessError(f"Cannot write {out}. Name a file that ends in .html.")
    if out.exists() and not _is_comparison_page(out):
        raise ShowHarnessError(
            f"{out} is not an earlier comparison, and would be lost. Choose another --out."
        )
    stores = [TrialStore.read(folder.expanduser()) for folder in folders]
    for store in stores:
        store.require_scores()
    runs = [store.runs(name) for store, name in zip(stores, _short_names(folders), strict=True)]
    # Only each evaluation's main policy is compared, and not the one that it was run against.
    comparison = report_runs(runs[0][0], runs[1][0])
    outages = [list(store.outages.values()) for store in stores]
    page = render_trials_page(list(chain(*runs)), sum(map(len, outages)), second=len(runs[0]))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_text_atomically(out, page)
    return replace(comparison, outages=outages[0] + outages[1])


def _short_names(folders: Sequence[Path]) -> list[str]:
    """Return the end of each folder's path, with as few parts as tell the folders apart."""
    paths = [Path(os.path.normpath(folder.expanduser().absolute())) for folder in folders]
    for length in count(1):
        names = [str(Path(*path.parts[-length:])) for path in paths]
        if len(set(names)) == len(set(paths)):
            break
    return names


def _is_comparison_page(page: Path) -> bool:
    """Return whether a comparison may have written this file, so that it is safe to replace."""
    with page.open("rb") as file:
        has_our_title = b"<title>showharness evaluation</title>" in file.read(TITLE_SEARCH_BYTES)
    # An evaluation's own page has the same title, but it has its JSON file beside it.
    is_evaluation_page = page.name == PAGE_FILE and page.with_name(JSON_FILE).exists()
    return has_our_title and not is_evaluation_page
