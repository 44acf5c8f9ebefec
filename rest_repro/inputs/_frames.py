"""Tables that may hold the images themselves: data frames, NumPy files and Hugging Face's data sets."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rest_repro._errors import InputError, UnavailableError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro._spreadsheet import cell_text, frame_rows, parsing
from rest_repro.inputs._columns import PATH_HEADINGS, find_column, headed, read_columns
from rest_repro.inputs._image_set import ImageSet, some
from rest_repro.inputs._memory import open_objects
from rest_repro.inputs._path_table import open_table
from rest_repro.inputs._spec import HUB_PREFIX
from rest_repro.inputs._splits import named_splits, split_of
from rest_repro.inputs._table import Table, table_of

ARRAY_ADVICE = "Load the arrays in Python, and call rest_repro.rank(images, models, labels=labels)."
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=^[xyXY])(?=train|val|test)|(?<=[a-z])(?=[XY]$)")


def is_data_set(images: Any) -> bool:
    """Whether these come from the `datasets` library, with no transform that only its items would show."""
    parts = images.values() if isinstance(images, dict) and images else [images]
    sized = all(hasattr(part, "cast_column") and hasattr(part, "__len__") for part in parts)
    return sized and all(part.format["type"] != "custom" for part in parts)


class StoredImages(NamedTuple):
    """A table that holds its images."""

    images: Any  # the column that is used
    columns: dict[str, list[str]]  # by heading; those of images are empty
    image_columns: list[str]
    notes: list[str]


def open_frame(frame: Any, path: Path, name: str, options: ReadOptions, held: Any = None) -> ImageSet:
    table = read_frame(frame, path, options, held)
    if isinstance(table, Table):
        return open_table(table, path, name)
    images = replace(open_objects(table.images), name=name, route="table of images")
    images.notes += table.notes
    known, labels = read_columns(table.columns, table.image_columns, options, images.notes)
    return replace(images, annotations=known, label_columns=labels)


def read_frame(frame: Any, path: Path, options: ReadOptions, held: Any = None) -> Table | StoredImages:
    """`path` is where the frame's file lies, or would lie. `held` maps columns to images kept elsewhere."""
    columns = {str(heading): cells.tolist() for heading, cells in frame.items()}
    held = held or {key: cells for key, cells in columns.items() if any(map(_is_image, cells[:100]))}
    chosen = next(iter(headed(held, PATH_HEADINGS) or held), "")
    if held and options.path_column:
        chosen = find_column(columns, options.path_column, "path_column")
    if chosen not in held:
        rows = frame_rows(frame.loc[:, [str(heading) not in held for heading in frame]])
        return table_of(rows, path, options)
    if options.excluded:
        raise InputError(
            f"{Flag('exclude')} matches file names, but these images are stored inside their table."
        )
    notes: list[str] = []
    if len(held) > 1 and not options.path_column:
        notes.append(
            advice("The images are from '{}'. For another column, pass {}.", chosen, Flag("path_column"))
        )
    texts = {key: [] if key in held else list(map(cell_text, cells)) for key, cells in columns.items()}
    return StoredImages(held[chosen], texts, list(held), notes)


def open_arrays(path: Path, name: str, options: ReadOptions) -> ImageSet:
    frame, notes = array_frame(path, options, ARRAY_ADVICE)
    images = open_frame(frame, path, name, options)
    images.notes += notes
    return images


def array_frame(path: Path, options: ReadOptions, remedy: str) -> tuple[Any, list[str]]:
    """A data frame, and notes. An array's name gives its split and its column: `train_labels`, `x_test`."""
    import pandas as pd

    with parsing(path, "NumPy file", remedy):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"images": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    shapes = {key: np.shape(array) for key, array in arrays.items()}
    words, named = {key: _BETWEEN_WORDS.split(key) for key in arrays}, named_splits(options)
    splits = {key: next((one for one in words[key] if split_of(one) or one in named), "") for key in arrays}
    # A single image has three axes too, but at most four channels in the last.
    stacks = sorted(
        (shape[0], splits[key]) for key, shape in shapes.items() if max(shape[2:4], default=0) > 4
    )
    sizes = {split: size for size, split in stacks}
    parts: dict[str, dict[str, Any]] = {split: {"split": split} if split else {} for split in sizes}
    unused = []
    for key, array in arrays.items():
        split = splits[key] if splits[key] in sizes else ""  # `is_train` has no images of its own
        column = "_".join("label" if word in ("y", "Y") else word for word in words[key] if word != split)
        if shapes[key][:1] == (sizes.get(split),):
            parts[split][column] = list(array.astype(str) if array.dtype.kind == "S" else array)
        else:
            unused.append(f"{key} {shapes[key]}")
    if not any(sizes.values()):
        raise InputError(f"The NumPy file {path} holds no stack of images, only {shapes}. {remedy}")
    notes = [f"Did not use the arrays {some(unused, 6)}: their sizes do not fit."] if unused else []
    return pd.concat(pd.DataFrame(part) for part in parts.values()), notes


def open_data_set(data: Any, name: str, options: ReadOptions, *, download: bool) -> ImageSet:
    """All splits of a `Dataset`, a `DatasetDict` or `hf:NAME`."""
    frame, stored, options = data_set_frame(data, name, options, download=download)
    images = open_frame(frame, Path(name).absolute(), name, options, stored)
    return replace(images, route="Hugging Face data set")


def data_set_frame(
    data: Any, name: str, options: ReadOptions, *, download: bool
) -> tuple[Any, dict[str, Any], ReadOptions]:
    """Its text as a data frame, its columns of images, and the options with its own label column."""
    data = _load(data, download=download) if isinstance(data, str) else data
    import datasets
    import pandas as pd

    parts = dict(data) if isinstance(data, dict) else {"": data}
    try:
        whole = datasets.concatenate_datasets([part.with_format(None) for part in parts.values()])
    except ValueError as error:
        raise InputError(f"The splits of {name} differ in their columns ({error}). Pass one.") from error
    if not len(whole):
        raise InputError(f"{name} has no rows.")
    features, (first,) = whole.features, whole.data.slice(0, 1).to_pylist()
    held = [key for key in features if isinstance(features[key], datasets.Image) or _is_image(first[key])]
    named = [key for key, kind in features.items() if hasattr(getattr(kind, "feature", kind), "names")]
    if len(named) == 1 and not options.label_columns:
        is_class = options.task == "auto" and hasattr(features[named[0]], "names")
        options = replace(options, label_column=named, task="classification" if is_class else options.task)
    plain = whole.remove_columns(held).to_dict()
    texts = {
        key: [_text(value, features[key]) for value in plain[key]] if key in plain else "" for key in features
    }
    if len(parts) > 1:
        texts["split"] = [split for split, part in parts.items() for _ in range(len(part))]
    # Undecoded, so that the rules for files apply to these images too.
    stored = {key: whole.cast_column(key, datasets.Image(decode=False))[key] for key in held}
    return pd.DataFrame(texts, range(len(whole))), stored, options


def _load(given: str, *, download: bool) -> Any:
    """`hf:NAME` or `hf:NAME#CONFIGURATION`, where the name may be a local folder."""
    try:
        import datasets
        import huggingface_hub.constants
    except ImportError as error:
        raise UnavailableError(f"{given} needs the datasets library: pip install datasets.") from error
    name, _, configuration = given.removeprefix(HUB_PREFIX).partition("#")
    if not name:
        raise InputError(f"{HUB_PREFIX} needs the name of a data set, as in {HUB_PREFIX}owner/name.")
    folder = Path(name).expanduser()
    # Both libraries read their switch from the environment once, on import.
    switches: list[Any] = [datasets.config, huggingface_hub.constants]
    before = [one.HF_HUB_OFFLINE for one in switches]
    try:
        if (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file():
            return datasets.load_from_disk(folder)
        for one in switches:
            one.HF_HUB_OFFLINE |= folder.is_dir() or not download
        return datasets.load_dataset(str(folder) if folder.is_dir() else name, configuration or None)
    except Exception as error:  # The library has no one type for its many failures.
        hint = "" if download else " Downloads are off."
        raise UnavailableError(f"Cannot load {given}: {str(error).strip() or repr(error)}{hint}") from error
    finally:
        datasets.config.HF_HUB_OFFLINE, huggingface_hub.constants.HF_HUB_OFFLINE = before


def _is_image(cell: Any) -> bool:
    stored = isinstance(cell, Mapping) and "bytes" in cell
    return stored or isinstance(cell, bytes | Image.Image) or getattr(cell, "ndim", 0) > 1


def _text(value: Any, feature: Any) -> str:
    """A cell, with the names of classes in place of their numbers. The library marks none with -1."""
    if isinstance(value, list):
        return cell_text([_text(item, getattr(feature, "feature", None)) for item in value])
    if hasattr(feature, "names") and value is not None:
        return feature.names[value] if value >= 0 else ""
    return cell_text(value)
