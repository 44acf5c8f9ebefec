"""Decide which columns of a table hold the labels, the groups and the splits."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from rest_repro._cells import columns_named, name_key
from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro.inputs._cells import flag_of, is_categorical, numbers_in, one_spelling
from rest_repro.inputs._image_set import Annotations, some
from rest_repro.inputs._labels import Columns, is_unknown, read_groups, read_labels
from rest_repro.inputs._splits import split_parts

# Headings without case, spaces or punctuation, in order of preference.
PATH_HEADINGS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "imagename", "image"),
    *("img", "imageid", "id"),
)
LABEL_HEADINGS = (
    *("label", "classname", "class", "category", "target", "labelname", "labelid", "classid", "finelabel"),
    *("categories", "tag"),
)
_SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset")
_GROUPS = ("group", "patient", "subject", "participant", "part", "video", "site")
# A `lesion` or a `case` may well be the label, and a `lesion_id` is not.
_GROUP_HEADINGS = (
    *(
        group + suffix
        for group in (*_GROUPS, "lesion", "case", "study", "slide", "specimen")
        for suffix in ("id", "no", "number", "name")
    ),
    *_GROUPS,
)
_IDENTIFIER = re.compile(r"[\W_](?i:u?id)$|[a-z]I[dD]$")
_RECORD = re.compile(r'(\[")?\{')  # such as the boxes of an image
UNNAMED_COLUMN = "column "  # and its number
_NAMED_COLUMNS = 12


def headed(headings: Iterable[str], names: Sequence[str]) -> list[str]:
    """The headings that are one of these names, or its plural, in the order of the names."""
    header = list(headings)
    spellings = (name + ending for name in names for ending in ("", "s", "es"))
    return [header[column] for column in columns_named(header, spellings)]


def find_column(headings: Collection[str], given: str, flag: str) -> str:
    """The column with this heading, however it is spelled, or else with this number."""
    found = [given] if given in headings else headed(headings, [name_key(given)])
    if not found and given.isdecimal() and 0 < int(given) <= len(headings):
        found = [list(headings)[int(given) - 1]]
    if not found:
        raise InputError(f"{flag}: there is no column '{given}', only {_quoted(headings)}.")
    return found[0]


def read_columns(
    columns: Columns, images: Collection[str], options: ReadOptions, notes: list[str], *, guess: bool = True
) -> tuple[Annotations, list[str]]:
    """What the columns beside those of the `images` say, and the headings of the labels."""
    labels = [find_column(columns, given, "--label-column") for given in options.label_columns]
    group = None
    if options.group_column not in (None, "none"):
        group = find_column(columns, str(options.group_column), "--group-column")
    free = {name: cells for name, cells in columns.items() if name not in (*images, *labels, group)}
    labels = labels or headed(free, LABEL_HEADINGS)[:1]
    split = next((name for name in free if name not in labels and _holds_splits(name, free[name])), None)
    group_like = headed(free, _GROUP_HEADINGS)
    if not labels and guess and options.task != "none":
        left = {name: cells for name, cells in free.items() if name not in (split, *group_like)}
        labels = _guess_labels(left, options.task, notes)

    chosen = {name: columns[name] for name in labels}
    known = read_labels(chosen, options.task, notes, headed=bool(headed(labels, LABEL_HEADINGS)))
    if options.group_column is None and group_like:
        group = _guess_group(group_like[0], columns[group_like[0]], known, notes)
    if group:
        known = replace(known, groups=read_groups(columns[group]))
    elif options.group_column is None and not group_like:
        shared = [name for name in free if _IDENTIFIER.search(name) and is_categorical(free[name])]
        if shared := [name for name in shared if name not in (*labels, *headed(free, LABEL_HEADINGS))]:
            notes.append(
                f"If images with the same {_quoted(shared[:1])} belong together, pass --group-column."
            )
    if split and options.split != "none":
        spelling = one_spelling(columns[split])
        known = replace(known, splits=[spelling[cell] or "(blank)" for cell in columns[split]])
    return known, labels if known.task != "none" else []


def _quoted(headings: Iterable[str]) -> str:
    return some((f"'{heading}'" for heading in headings), _NAMED_COLUMNS)


def _holds_splits(heading: str, cells: Sequence[str]) -> bool:
    """By its heading, by its heading and a cell, or because every cell is a split, as under `usage`."""
    values = set(cells) - {""}
    if headed([heading], _SPLIT_HEADINGS):
        return name_key(heading) == "split" or any(split_parts(value)[1] for value in values)
    return all(split_parts(value)[1] for value in values) and ("", "train") in map(split_parts, values)


def _guess_labels(columns: Columns, task: str, notes: list[str]) -> list[str]:
    """Columns of flags, or the one column of names that repeat, or else the one of numbers."""
    flags, names, numbers = [], [], []
    for heading, cells in columns.items():
        filled = list(filter(None, cells))
        values = set(filled)
        if _holds_flags(values):
            flags.append(heading)
        elif len(values) == 1 or name_key(heading) in ("id", "index") or any(map(_RECORD.match, values)):
            continue
        elif 2 * len(found := numbers_in(values)) > len(values):
            if not _counts_rows(sorted(found.values()), len(filled)):
                numbers.append(heading)
        elif is_categorical(filled):
            names.append(heading)
    varied = [heading for heading in flags if {True, False} <= set(map(flag_of, set(columns[heading])))]
    if task == "regression":
        likeliest = [[heading] for heading in numbers]
    elif len(varied) > max(1, len(names)):
        likeliest = [varied]
    else:
        likeliest = [[heading] for heading in columns if heading in (names + varied or numbers)]
    likeliest = [one for one in likeliest if re.search("label|class", name_key(one[0]))] or likeliest
    # In a list without headings, the label follows the path by custom.
    if len(likeliest) > 1 and not all(heading.startswith(UNNAMED_COLUMN) for heading in columns):
        raise InputError(
            f"Any of {_quoted(heading for (heading,) in likeliest)} could be the label. "
            "Name it with --label-column, or pass --task none."
        )
    if likeliest:
        others = [heading for heading in varied + names + numbers if heading not in likeliest[0]]
        passed = f", and not {_quoted(others)}" if others else ""
        notes.append(
            f"No column has a name such as 'label', so the labels are from {_quoted(likeliest[0])}{passed}. "
            "If that is wrong, pass --label-column or --task none."
        )
    elif columns:
        notes.append(
            f"No labels were found in {_quoted(columns)}. To name their column, pass --label-column."
        )
    return likeliest[0] if likeliest else []


def _holds_flags(values: Collection[str]) -> bool:
    """`x` and `y` each say yes, but together they are names."""
    if not all(flag_of(value) is not None or is_unknown(value) for value in values):
        return False
    return len({value[0].lower() for value in values if value.isalpha() and flag_of(value)}) <= 1


def _counts_rows(numbers: Sequence[float], rows: int) -> bool:
    return len(numbers) == rows and numbers[-1] - numbers[0] == rows - 1 and numbers[0] % 1 == 0


def _guess_group(heading: str, cells: Sequence[str], known: Annotations, notes: list[str]) -> str | None:
    pairs = set(zip(known.classes or (), cells, strict=False))
    if pairs and len(pairs) == len({label for label, _ in pairs}):
        notes.append(
            f"'{heading}' is not used for groups, since each class lies within one of its values. "
            "To use it anyway, pass --group-column."
        )
        return None
    flags = "--group-column none" + (f" or --label-column {heading}" if known.task == "none" else "")
    notes.append(f"The groups are from '{heading}'. If that is wrong, pass {flags}.")
    return heading
