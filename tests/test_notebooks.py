from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.slow
def test_the_notebooks_run_in_order_at_a_small_size(smolvlm, tmp_path):
    small = f"EPISODES, STEPS, TRIALS, MODEL = 2, 2, 1, {smolvlm!r}"
    assert len(NOTEBOOKS) == 3
    for path in NOTEBOOKS:
        book = nbformat.read(path, as_version=4)
        book.cells.insert(2, nbformat.v4.new_code_cell(small))  # after the one that sets them
        NotebookClient(book, resources={"metadata": {"path": tmp_path}}).execute()
        shown = [
            output.get("data", {}) for cell in book.cells for output in cell.get("outputs", [])
        ]
        assert any("image/png" in data for data in shown), path.name
    assert (tmp_path / "outputs" / "evaluation" / "report.html").is_file()
