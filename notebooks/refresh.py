"""`make notebooks`: run each notebook, and store its outputs in it."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).resolve().parent


def executed(path):
    """Run in a scratch folder, so that the outputs of an earlier run cannot change this one's."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, HERE.name)).mkdir()
        Path(scratch, "results").symlink_to(HERE.parent / "results")
        resources = {"metadata": {"path": folder}}
        NotebookClient(notebook, timeout=900, record_timing=False, resources=resources).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":  # progress bars and status lines say nothing once a run is over
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


if __name__ == "__main__":
    for path in sorted(HERE.glob("*.ipynb")):
        nbformat.write(executed(path), path)
        print(path.relative_to(HERE.parent))
