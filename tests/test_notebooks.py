from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = {"rank_your_folder": "Win rate", "explore_results": "0.921", "own_metric": "params.power=4"}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shown"), NOTEBOOKS.items())
def test_a_notebook_runs_from_top_to_bottom(name, shown, tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "results").symlink_to(ROOT / "results")
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path / "notebooks"}}).execute()
    assert shown in str([cell.get("outputs") for cell in notebook.cells])


def test_every_notebook_is_run_and_stored_without_outputs():
    paths = list((ROOT / "notebooks").glob("*.ipynb"))
    assert {path.stem for path in paths} == set(NOTEBOOKS)
    assert not any(cell.get("outputs") for path in paths for cell in nbformat.read(path, as_version=4).cells)
