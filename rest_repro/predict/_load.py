"""`load_model`, in a file that imports nothing slow until it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from rest_repro._errors import InputError

if TYPE_CHECKING:
    from rest_repro.predict._predictor import Predictor


def load_model(folder: str | os.PathLike[str], *, device: str = "auto") -> "Predictor":
    """Open a folder that `save_model` wrote, ready to `predict`.

    Args:
        folder: The model folder.
        device: auto (default), cpu, cuda, cuda:N or mps.
    """
    from rest_repro.features import Execution

    path, execution = Path(folder).expanduser(), Execution(device=device)
    check_model_folder(path)

    from rest_repro.predict._predictor import Predictor
    from rest_repro.saved import open_model

    return Predictor(open_model(path), execution)


def is_model_folder(folder: Path) -> bool:
    from rest_repro.saved import MODEL_FOLDER

    return os.path.isdir(folder) and MODEL_FOLDER.manifest(folder) is not None  # noqa: PTH112 (never raises)


def check_model_folder(folder: Path) -> None:
    """Name the usual mistakes, before the wait for torch."""
    from rest_repro.results import RESULT_FOLDER

    if is_model_folder(folder):
        return
    if not os.path.exists(folder):  # noqa: PTH110 (never raises)
        cause = "does not exist"
    elif not folder.is_dir():
        cause = "is a file"
    elif RESULT_FOLDER.manifest(folder) is not None:
        cause = "holds a ranking's results, and no model"
    else:
        cause = "is not a model folder"
    raise InputError(f"{folder} {cause}. Give the folder that rest-rank --save-model FOLDER wrote.")
