"""Read a user's folder: its images, their splits and class folders, and any table of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._file_names import PATH_COLUMNS, labels_in_paths, own_tables, unread
from rest_repro.inputs._groups import read_groups
from rest_repro.inputs._image_set import ImageSet, counted, some
from rest_repro.inputs._labels import read_labels
from rest_repro.inputs._levels import Folder, Place, is_unlabelled, places, splits_with_classes
from rest_repro.inputs._masks import unnamed_masks, without_masks
from rest_repro.inputs._on_disk import file_set
from rest_repro.inputs._own_tables import read_own_tables
from rest_repro.inputs._spec import HUB_PREFIX
from rest_repro.inputs._splits import called, named_splits, split_of
from rest_repro.inputs._table import BOXES
from rest_repro.inputs._walk import walk


def read_folder(root: Path, name: str, options: ReadOptions) -> ImageSet:
    """All splits of a folder."""
    root = root.absolute()
    listing = walk(root)
    # A split that the user names, and that is no folder, may be a list of files.
    inside = {name for file in listing.images for name in file.split("/")[:-1]}
    tabled = [split for split in named_splits(options) if not called(inside, split)]
    tables = own_tables(listing.documents, tabled)
    listing.documents = sorted(set(listing.documents) - set(tables))
    notes = listing.notes()
    if not listing.images:
        raise no_images(root, [*tables, *listing.documents], notes)
    wanted = without_unwanted(listing.images, root, options.excluded, notes)
    wanted = without_masks(wanted, root, options.excluded, notes)
    placed = places(wanted, options)
    if outside := [file.rpartition("/")[0] or "." for file in wanted if file not in placed]:
        notes.append(
            advice(
                "Left out {} outside the splits, in {}. To test on such a folder, name it with {}. If there "
                "are no splits, pass {}.",
                counted(len(outside), "image"),
                some(sorted(set(outside))),
                Flag("test_split"),
                Flag("split", "none"),
            )
        )
    files, (splits, folders) = list(placed), zip(*placed.values(), strict=True)

    # A number names a level of folders, and most words a column of the folder's own table.
    levels = [cells for given in options.label_columns if (cells := _level(files, folders, given, "label"))]
    grouped = _level(files, folders, options.group_column or "", "group")
    nested = bool(split_of(root.name)) or options.group_column == "2"
    for_table = replace(options, label_column=(), task="none") if levels else options
    for_table = replace(for_table, group_column="none") if grouped else for_table
    evident = dict(zip(files, _labels(placed, levels, "auto", [], nested=nested), strict=True))
    known, columns = read_own_tables(root, tables, evident, for_table, notes)
    rows: Sequence[int] = range(len(files))
    if known.task == "none" and options.task != "none":
        labels = _labels(placed, levels, options.task, notes, nested=nested)
        by_folder = read_labels({"folder": [label or "" for label in labels]}, options.task, notes)
        known = replace(by_folder, groups=known.groups, splits=known.splits)
        rows = [row for row in rows if labels[row] is not None]
        if loose := len(files) - len(rows):
            notes.append(
                advice(
                    "Left out {} beside the classes. {} uses all.",
                    counted(loose, "image"),
                    Flag("task", "none"),
                )
            )
    elif known.task != "none" and any(evident.values()):
        notes.append(
            advice(
                "The table's labels are used, not the folders' names. For those, pass {}.",
                Flag("label_column", 1),
            )
        )
    notes += unread(listing.documents)
    if known.task == "none" and options.task != "none":
        notes += labels_in_paths([file for file in files if split_of(placed[file][0]) != "test"], ["prefix"])
        notes += [BOXES] if any(one.endswith((".json", ".xml", ".txt")) for one in listing.documents) else []
    if known.splits and not (any(splits) and all(called(set(splits), one) for one in named_splits(options))):
        pairs = zip(known.splits, splits, strict=True)
        splits = tuple(own if own and told in ("", "(blank)") else told for told, own in pairs)
    groups = read_groups(grouped) if grouped else known.groups
    known = replace(known, groups=groups, splits=splits if any(splits) else None).take(rows)
    files = [files[row] for row in rows]
    notes += unnamed_masks(files, root)
    return file_set(name, root, files, route="folder", annotations=known, label_columns=columns, notes=notes)


def no_images(root: Path, documents: Sequence[str], notes: Sequence[str]) -> InputError:
    remedy = "Give a folder of JPEG, PNG or similar files, or one table or NumPy file."
    if any(name.endswith((".parquet", ".arrow")) for name in documents):
        remedy = f"For a Hugging Face data set, give {HUB_PREFIX}{root}."
    return InputError(f"No images in {root}. {' '.join(notes) or 'It is empty.'} {remedy}")


def _labels(
    placed: Mapping[str, Place], levels: Sequence[Sequence[str]], task: str, notes: list[str], *, nested: bool
) -> Sequence[str | None]:
    """Each image's label from its folders: "" for none, and None where it lies loose beside classes."""
    labels: list[str | None] = ["/".join(filter(None, names)) for names in zip(*levels, strict=True)]
    if not levels:
        classed = splits_with_classes(placed.values(), task, notes, nested=nested)
        labels = [next(iter(folder), None) if split in classed else "" for split, folder in placed.values()]
    rest = [
        "" if is_unlabelled((label or "", *list(filter(None, folder))[:1])) else label
        for label, (_, folder) in zip(labels, placed.values(), strict=True)
    ]
    # Beside a single other folder, such as `labelled`, it is a class.
    if rest == labels or task == "classification" or len(set(filter(None, rest))) == 1:
        return labels
    notes.append(
        advice(
            "Read the folder 'unlabelled' as no label. To make it a class, pass {}.",
            Flag("task", "classification"),
        )
    )
    return rest


def _level(files: Sequence[str], folders: Sequence[Folder], given: str, role: str) -> list[str]:
    """What each file's path holds in the place that is named, or nothing if that is no such place."""
    if not given.isdecimal():
        return list(map(PATH_COLUMNS[given], files)) if given in PATH_COLUMNS else []
    level, deepest = int(given), max(map(len, folders))
    if not 0 < level <= deepest:
        raise InputError(
            f"{Flag(role + '_column', given)}: the images lie in {counted(deepest, 'level')} of folders. "
            f"Splits are not counted, unless you pass {Flag('split', 'none')}."
        )
    return [folder[level - 1] if level <= len(folder) else "" for folder in folders]
