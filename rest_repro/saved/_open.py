"""Open a model folder of any released version. None of its code is run."""

from pathlib import Path

from PIL.Image import Resampling

from rest_repro._errors import InputError
from rest_repro._records import Preprocessing
from rest_repro.saved._manifest import CONFIG, MODEL_FOLDER, WEIGHTS, Header, Manifest
from rest_repro.saved._model import SavedModel
from rest_repro.saved._version1 import migrated


def open_model(folder: Path) -> SavedModel:
    """Raises InputError if the folder is missing, damaged, newer, or not one that `--save-model` wrote."""
    with MODEL_FOLDER.reading(folder):
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name one that rest-rank --save-model wrote.")
        stored, header = MODEL_FOLDER.read(folder, Header)
        try:
            for name in (CONFIG, WEIGHTS):
                if not (folder / name).is_file():  # timm would look for a pickle in its place
                    raise ValueError(f"it has no {name}")
            if header.format_version == 1:
                manifest = migrated(folder, stored)
            else:
                manifest = MODEL_FOLDER.read(folder, Manifest)[1]
            _check(manifest.preprocessing)
            from rest_repro.saved._load import load_module  # it imports torch

            module = load_module(folder, manifest)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each library refuses a damaged file in its own way
            raise InputError(
                f"The model in {folder} cannot be opened ({cause(error)}). Copy or save it again."
            ) from error
    return SavedModel(
        module,
        manifest.preprocessing,
        manifest.output_names,
        manifest.task,
        manifest.calibrated,
        manifest.licence,
    )


def cause(error: BaseException) -> str:
    """Another library's error, cut to a line."""
    text = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
    return (text if len(text) <= 200 else f"{text[:200]}...") or type(error).__name__


def _check(preprocessing: Preprocessing) -> None:
    geometry = preprocessing.geometry
    resize = (geometry.resize,) if isinstance(geometry.resize, int) else geometry.resize
    known = geometry.interpolation.upper() in Resampling.__members__
    if not known or min(*geometry.size, *resize, *preprocessing.std) <= 0:
        raise ValueError("its preprocessing is not valid")
