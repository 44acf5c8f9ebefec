"""Tables that may hold the images themselves: pandas' data frames and Hugging Face's data sets."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from rest_repro._errors import InputError, UnavailableError
from rest_repro._options import ReadOptions
from rest_repro._spreadsheet import cell_text, frame_rows
from rest_repro.inputs._columns import find_column, read_columns
from rest_repro.inputs._image_set import ImageSet
from rest_repro.inputs._memory import open_objects
from rest_repro.inputs._path_table import open_table
from rest_repro.inputs._spec import HUB_PREFIX
from rest_repro.inputs._table import table_of


def is_frame(images: Any) -> bool:
    return hasattr(images, "columns") and hasattr(images, "iloc")


def is_data_set(images: Any) -> bool:
    """Whether these come from the `datasets` library, with no transform that only its items would show."""
    parts = images.values() if isinstance(images, dict) and images else [images]
    return all(hasattr(part, "cast_column") and hasattr(part, "__len__") for part in parts) and all(
        part.format["type"] != "custom" for part in parts
    )


def open_frame(frame: Any, path: Path, name: str, options: ReadOptions) -> ImageSet:
    """`path` is where the frame's file lies, or would lie."""
    columns = {str(heading): cells.tolist() for heading, cells in frame.items()}
    held = [heading for heading, cells in columns.items() if any(map(_is_image, cells[:100]))]
    if not held:
        return open_table(table_of(frame_rows(frame), path, options), path, name, options)
    chosen = find_column(columns, options.path_column, "--path-column") if options.path_column else held[0]
    texts = {key: [] if key in held else list(map(cell_text, cells)) for key, cells in columns.items()}
    items = [{"image": cell} for cell in columns[chosen]]
    return _annotated(
        open_objects(items), texts, [chosen, *held], options, name=name, route="table of images"
    )


def open_data_set(data: Any, name: str, options: ReadOptions) -> ImageSet:
    """All splits of a `Dataset` or a `DatasetDict`."""
    import datasets

    parts = dict(data) if isinstance(data, dict) else {"": data}
    try:
        whole = datasets.concatenate_datasets([part.with_format(None) for part in parts.values()])
    except ValueError as error:
        raise InputError(
            f"The splits of {name} differ in their columns. Pass one of them. ({error})"
        ) from error
    if not len(whole):
        raise InputError(f"{name} has no rows.")
    features = whole.features
    held = [
        heading
        for heading, kind in features.items()
        if isinstance(kind, datasets.Image) or _is_image(whole.data.column(heading)[0].as_py())
    ]
    chosen = find_column(features, options.path_column, "--path-column") if options.path_column else None
    named = [
        heading for heading, kind in features.items() if hasattr(getattr(kind, "feature", kind), "names")
    ]
    if len(named) == 1 and not options.label_columns:
        options = replace(options, label_column=(named[0],))
    plain = whole.remove_columns(held).to_dict()
    texts = {key: [_text(value, kind) for value in plain.get(key, ())] for key, kind in features.items()}
    if len(parts) > 1:
        texts = {"split": [split for split, part in parts.items() for _ in range(len(part))]} | {
            key: cells for key, cells in texts.items() if key != "split"
        }
    if not held or chosen not in (None, *held):
        rows = zip(*(cells for cells in texts.values() if cells), strict=True)
        listed = [[key for key, cells in texts.items() if cells], *map(list, rows)]
        path = Path(name).absolute()
        return open_table(table_of(list(enumerate(listed)), path, options), path, name, options)
    chosen = chosen or held[0]
    # Undecoded, so that the rules for files apply to these images too.
    items = whole.select_columns(chosen).cast_column(chosen, datasets.Image(decode=False))
    images = open_objects(items if chosen == "image" else items.rename_column(chosen, "image"))
    return _annotated(images, texts, held, options, name=name, route="Hugging Face data set")


def load_data_set(given: str, *, download: bool) -> Any:
    """`hf:NAME` or `hf:NAME#CONFIGURATION`, where the name may be a local folder."""
    try:
        import datasets
    except ImportError as error:
        raise UnavailableError(f"{given} needs the datasets library: pip install datasets.") from error
    name, _, configuration = given.removeprefix(HUB_PREFIX).partition("#")
    if not name:
        raise InputError(f"{HUB_PREFIX} needs the name of a data set, as in {HUB_PREFIX}owner/name.")
    folder = Path(name).expanduser()
    try:
        if (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file():
            return datasets.load_from_disk(folder)
        with _offline(folder.is_dir() or not download):
            return datasets.load_dataset(str(folder) if folder.is_dir() else name, configuration or None)
    except Exception as error:  # The library has no one type for its many failures.
        hint = "" if download else " Downloads are off."
        raise UnavailableError(f"Cannot load {given}: {str(error).strip() or repr(error)}{hint}") from error


@contextmanager
def _offline(wanted: bool) -> Iterator[None]:
    """Both libraries read their switch from the environment once, on import."""
    from datasets import config
    from huggingface_hub import constants

    before = config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE
    config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE = (wanted or switch for switch in before)
    try:
        yield
    finally:
        config.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE = before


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


def _annotated(
    images: ImageSet,
    texts: Mapping[str, Sequence[str]],
    held: Sequence[str],
    options: ReadOptions,
    **fields: Any,
) -> ImageSet:
    if options.excluded:
        raise InputError("--exclude matches file names, but these images are stored inside their table.")
    known, labels = read_columns(texts, held, options, images.notes)
    return replace(images, annotations=known, label_columns=labels, **fields)
