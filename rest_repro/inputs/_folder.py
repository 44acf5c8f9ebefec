"""Read a user's folder: its images, their splits and class folders, and any table of its own."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro.inputs._exclude import unnamed_masks, without_masks, without_unwanted
from rest_repro.inputs._file_names import PATH_COLUMNS, labels_in_paths
from rest_repro.inputs._image_set import Annotations, ImageSet, counted, printable, some
from rest_repro.inputs._labels import read_classes, read_groups, read_labels
from rest_repro.inputs._levels import (
    Folder,
    distinguishing_names,
    has_classes,
    is_unlabelled,
    take_splits,
    without_placeholders,
)
from rest_repro.inputs._on_disk import file_set
from rest_repro.inputs._own_tables import is_own_table, other_documents, read_own_tables
from rest_repro.inputs._spec import HUB_PREFIX
from rest_repro.inputs._splits import configured_split, joined_split_names, split_of
from rest_repro.inputs._walk import walk

_FORMATS = "Give a folder of JPEG, PNG or similar files."


def open_folder(root: Path, name: str, split: str, route: str) -> ImageSet:
    """One split of a folder that stands in for a named set."""
    return replace(configured_split(read_folder(root, name, ReadOptions()), split), route=route)


def read_folder(root: Path, name: str, options: ReadOptions) -> ImageSet:
    """All splits of a folder."""
    root = root.absolute()
    listing = walk(root)
    tables = list(filter(is_own_table, listing.documents))
    listing.documents = [name for name in listing.documents if not is_own_table(name)]
    notes = listing.notes()
    if not listing.images:
        found = " ".join(notes) or "It is empty."
        packed = any(name.endswith((".parquet", ".arrow")) for name in (*tables, *listing.documents))
        advice = f"For a Hugging Face data set, give {HUB_PREFIX}{root}." if packed else _FORMATS
        raise InputError(f"No images in {root}. {found} {advice}")
    files = without_masks(
        without_unwanted(listing.images, root, options.excluded, notes), options.excluded, notes
    )
    files, splits, folders = _place(files, options, notes)

    # A number names a level of folders, and most words a column of the folder's own table.
    levels = [
        cells for given in options.label_columns if (cells := _level(files, folders, given, "--label-column"))
    ]
    grouped = _level(files, folders, options.group_column or "", "--group-column")
    folder_notes: list[str] = []
    deep = bool(split_of(root.name)) or options.group_column == "2"
    labels = _labels(folders, splits, levels, options, folder_notes, in_split=deep)
    for_table = replace(
        options,
        label_column=() if levels else options.label_columns,
        group_column="none" if grouped else options.group_column,
        task="none" if levels else options.task,
    )
    known, columns = read_own_tables(root, tables, files, for_table, notes, guess=not any(labels))
    rows: Sequence[int] = range(len(files))
    if known.task == "none":
        notes += folder_notes
        known = replace(_folder_labels(labels, options.task, notes), groups=known.groups, splits=known.splits)
        notes += other_documents(listing.documents, labelled=known.task != "none")
        if known.task == "none" and options.task != "none":
            untested = [file for file, split in zip(files, splits, strict=True) if split_of(split) != "test"]
            notes += labels_in_paths(untested, ["prefix"])
        rows = [row for row in rows if labels[row] is not None]
        if loose := len(files) - len(rows):
            notes.append(
                f"Left out {counted(loose, 'image')} outside the class folders. To use all, pass --task none."
            )
    elif any(labels):
        notes.append("The table's labels are used, not the folders' names. For those, pass --label-column 1.")
    if grouped:
        known = replace(known, groups=read_groups(grouped))
    known = replace(known, splits=splits if any(splits) else known.splits).take(rows)
    files = [files[row] for row in rows]
    notes += unnamed_masks(files, root)
    return file_set(
        name,
        files,
        lambda index: root / files[index],
        route="folder",
        annotations=known,
        label_columns=columns,
        notes=notes,
    )


def _place(
    files: list[str], options: ReadOptions, notes: list[str]
) -> tuple[list[str], list[str], list[Folder]]:
    """The files that lie in a split, if there are any; the split of each; and its distinguishing folders."""
    homes = {file: posixpath.dirname(file) for file in files}
    folders = {home: tuple(printable(home).split("/")) if home else () for home in set(homes.values())}
    placed = None
    if options.split != "none":
        joined = joined_split_names({name for folder in folders.values() for name in folder})
        folders = {
            home: tuple(part for name in folder for part in joined.get(name, [name]))
            for home, folder in folders.items()
        }
        placed = take_splits(folders.values())
    placed = placed or {folder: ("", folder) for folder in folders.values()}
    if outside := sorted(home or "." for home, folder in folders.items() if folder not in placed):
        count = len(files)
        files = [file for file in files if folders[homes[file]] in placed]
        notes.append(
            f"Left out {counted(count - len(files), 'image')} outside the splits, in {some(outside)}. "
            "If these folders are not splits, pass --split none."
        )
    by_split = defaultdict(set)
    for split, folder in placed.values():
        by_split[split].add(folder)
    distinguishing = {split: distinguishing_names(inside) for split, inside in by_split.items()}
    places = [placed[folders[homes[file]]] for file in files]
    return files, [split for split, _ in places], [distinguishing[split][folder] for split, folder in places]


def _level(files: Sequence[str], folders: Sequence[Folder], given: str, flag: str) -> list[str]:
    """What each file's path holds in the place that is named, or nothing if that is no such place."""
    if not given.isdecimal():
        return list(map(PATH_COLUMNS[given], files)) if given in PATH_COLUMNS else []
    level, deepest = int(given), max(map(len, folders))
    if not 0 < level <= deepest:
        raise InputError(f"{flag} {given}: the images lie below {counted(deepest, 'level')} of folders.")
    return [folder[level - 1] if level <= len(folder) else "" for folder in folders]


def _labels(
    folders: Sequence[Folder],
    splits: Sequence[str],
    levels: Sequence[Sequence[str]],
    options: ReadOptions,
    notes: list[str],
    *,
    in_split: bool,
) -> list[str | None]:
    """Each image's label from its folders: "" for none, and None where it lies loose beside classes."""
    if options.task == "none":
        return [""] * len(folders)
    if levels:
        joined = ["/".join(filter(None, names)) for names in zip(*levels, strict=True)]
        return ["" if is_unlabelled(folder) else name for name, folder in zip(joined, folders, strict=True)]
    sizes: dict[str, Counter[Folder]] = defaultdict(Counter)
    for (split, folder), size in Counter(zip(splits, folders, strict=True)).items():
        sizes[split][folder] = size
    # The splits are laid out alike as a rule, so only the largest gets notes.
    largest = max(sizes, key=lambda split: sizes[split].total())
    classed = {
        split: has_classes(inside, notes if split == largest else [], in_split=in_split or bool(split))
        for split, inside in sizes.items()
    }
    tops = [
        folder[0] if folder and classed[split] else "" for folder, split in zip(folders, splits, strict=True)
    ]
    return [
        None if classed[split] and not folder else label
        for label, folder, split in zip(without_placeholders(tops, splits), folders, splits, strict=True)
    ]


def _folder_labels(labels: Sequence[str | None], task: str, notes: list[str]) -> Annotations:
    """A folder that someone made is a class, whatever its name, unless they say otherwise."""
    cells = [label or "" for label in labels]
    return read_classes(cells, notes) if task == "auto" else read_labels({"folders": cells}, task, notes)
