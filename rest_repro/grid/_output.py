"""The folders that Hydra makes before a job is checked. Those that stay unused are taken back."""

import os
from pathlib import Path

from rest_repro._console import ENDING, new_output_folder, remove_if_empty
from rest_repro.results import RESULT_FOLDER


def run_folder(named: str, name: str) -> Path:
    """The one that the user named, or else a new one for a run of this `name`."""
    if not named:
        return _new_folder(name)
    folder = Path(named).expanduser()
    if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on a forbidden path)
        RESULT_FOLDER.check_destination(folder)  # Hydra would fail with less to say
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        ENDING.get().callback(remove_if_empty, *missing)
    return folder


def new_sweep_folder() -> Path:
    folder = _new_folder("sweep")
    ENDING.get().callback(_forget_sweep_without_results, folder)
    return folder


def _new_folder(name: str) -> Path:
    RESULT_FOLDER.check_destination(Path("outputs", name, "new"))
    folder = new_output_folder(name)
    ENDING.get().callback(remove_if_empty, folder, folder.parent)
    return folder


def _forget_sweep_without_results(folder: Path) -> None:
    if list(folder.glob("*")) == [folder / "multirun.yaml"]:
        (folder / "multirun.yaml").unlink()
