import json
import re
import runpy
from pathlib import Path

import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = {"rank_your_folder": "Win rate", "explore_results": "0.921", "own_metric": "params.power=4"}


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shown"), NOTEBOOKS.items())
def test_a_notebook_runs_from_top_to_bottom(name, shown):
    executed = runpy.run_path(str(FOLDER / "refresh.py"))["executed"]
    assert shown in str(outputs_of(executed(FOLDER / f"{name}.ipynb")))


def test_every_notebook_is_tested():
    assert {path.stem for path in FOLDER.glob("*.ipynb")} == set(NOTEBOOKS)


@pytest.mark.parametrize(("name", "shown"), NOTEBOOKS.items())
def test_a_notebook_is_stored_with_the_outputs_of_one_clean_run(name, shown):
    path = FOLDER / f"{name}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    outputs = outputs_of(notebook)
    assert not [one for one in outputs if one.output_type == "error" or one.get("name") == "stderr"]
    for output in outputs:
        output.get("data", {}).pop("image/png", None)
    text = json.dumps(outputs)
    assert shown in text
    assert not re.findall(r"(?<![\w.-])/(?:home|root|Users|tmp|var|work)/\S*|\b[A-Z]:\\\\\S*", text)
    assert path.stat().st_size < 400_000
