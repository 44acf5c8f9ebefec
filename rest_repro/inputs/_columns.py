"""Decide which columns of a table hold the labels, the groups and the splits."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from rest_repro._cells import columns_named, name_key
from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._cells import flag_of, is_categorical, numbers_in, one_spelling
from rest_repro.inputs._groups import read_groups
from rest_repro.inputs._image_set import Annotations, some
from rest_repro.inputs._labels import FEW_VALUES, Cells, Columns, is_unknown, read_labels
from rest_repro.inputs._splits import called, named_splits, split_parts

# Headings without case, spaces or punctuation, in order of preference.
PATH_HEADINGS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "imagename", "image"),
    *("img", "imageid", "id"),
)
LABEL_HEADINGS = (
    *("label", "classname", "class", "category", "target", "labelname", "labelid", "classid", "finelabel"),
    *("categories", "tag"),
)
_GROUPS = ("group", "patient", "subject", "participant", "part", "video", "site")
# A `lesion` or a `case` may well be the label, and a `lesion_id` is not.
_NUMBERED = (*_GROUPS, "lesion", "case", "study", "slide", "specimen")
_GROUP_HEADINGS = (*(group + end for group in _NUMBERED for end in ("id", "no", "number", "name")), *_GROUPS)
_SPLIT_HEADING = re.compile(r"k?folds?|.*splits?|partition|subset|is(train|test).*")
_RECORD = re.compile(r'(\[")?\{')  # such as the boxes of an image
UNNAMED_COLUMN = "column "  # and its number


def headed(headings: Iterable[str], names: Sequence[str]) -> list[str]:
    """The headings that are one of these names, or its plural, in the order of the names."""
    header = list(headings)
    spellings = (name + ending for name in names for ending in ("", "s", "es"))
    return [header[column] for column in columns_named(header, spellings)]


def find_column(headings: Collection[str], given: str, option: str) -> str:
    """The column with this heading, however it is spelled, or else with this number."""
    found = [given] if given in headings else headed(headings, [name_key(given)])
    if not found and given.isdecimal() and 0 < int(given) <= len(headings):
        found = [list(headings)[int(given) - 1]]
    if not found:
        raise InputError(f"{Flag(option)}: there is no column '{given}', only {_quoted(headings)}.")
    return found[0]


def read_columns(
    columns: Columns,
    images: Collection[str],
    options: ReadOptions,
    notes: list[str],
    folders: Cells = (),
    *,
    is_metadata: bool = False,
) -> tuple[Annotations, list[str]]:
    """What the columns beside those of the `images` say, and the labels' headings. `folders` are classes."""
    labels = [find_column(columns, given, "label_column") for given in options.label_columns]
    group = options.group_column if options.group_column != "none" else None
    group = group and find_column(columns, group, "group_column")
    free = {name: cells for name, cells in columns.items() if name not in (*images, *labels, group)}
    labels = labels or headed(free, LABEL_HEADINGS)[:1]
    split = _split_column(
        {one: set(columns[one]) for one in columns if one not in (*images, *labels)}, options
    )
    group_like = [name for name in headed(free, _GROUP_HEADINGS) if name != split]
    if not labels and options.task != "none":
        taken = (split, *group_like, *(name for name in free if _SPLIT_HEADING.fullmatch(name_key(name))))
        spare = {name: cells for name, cells in free.items() if name not in taken}
        labels = _guess_labels(spare, options.task, folders, is_metadata, notes)
    chosen = {name: columns[name] for name in labels}
    known = read_labels(chosen, options.task, notes, headed=bool(headed(labels, LABEL_HEADINGS)))

    # Where each class lies within one group, no fold could hold a group out.
    if options.group_column is None and group_like and not _decides(known.classes, columns[group_like[0]]):
        group = group_like[0]
        other = advice(" or {}", Flag("label_column", group)) if known.task == "none" and not folders else ""
        words = "The groups are from '{}'. If that is wrong, pass {}{}."
        notes.append(advice(words, group, Flag("group_column", "none"), other))
    if group:
        known = replace(known, groups=read_groups(columns[group]))
    if split and options.split != "none":
        spelling = one_spelling(columns[split])
        known = replace(known, splits=[spelling[cell] or "(blank)" for cell in columns[split]])
    unused = [name for name in free if name not in (*labels, split, group)]
    if unused := [name for name in unused if known.task == "none" or is_categorical(free[name])]:
        notes.append(
            advice(
                "Did not use {}. For labels or groups, name a column with {} or {}. For splits, give its "
                "values to {} and {}.",
                _quoted(unused),
                Flag("label_column"),
                Flag("group_column"),
                Flag("split"),
                Flag("test_split"),
            )
        )
    return known, labels if known.task != "none" else []


def _quoted(headings: Iterable[str]) -> str:
    return some((f"'{heading}'" for heading in headings), 12)


def _decides(first: Sequence[object] | None, second: Cells) -> bool:
    """Whether each value of the first column goes with one value of the second."""
    pairs = set(zip(first or (), second, strict=False))
    return 0 < len(pairs) == len(dict(pairs))


def _split_column(values: Mapping[str, set[str]], options: ReadOptions) -> str | None:
    """The column that holds the splits that the user names, or else one that is evidently of splits."""
    named = named_splits(options)
    found = [heading for heading in values if _holds_splits(heading, values[heading] - {""})]
    if not named:
        return next(iter(found), None)
    found += [heading for heading in values if _SPLIT_HEADING.fullmatch(name_key(heading))]
    few = [heading for heading in values if 1 < len(values[heading]) <= FEW_VALUES]
    holding = [heading for heading in few if all(called(values[heading], name) for name in named)]
    if len(holding) > 1 and not set(holding) & set(found):
        raise InputError(f"Any of {_quoted(holding)} could hold the splits. Give one the heading 'split'.")
    return next(iter([heading for heading in found if heading in holding] + holding + found), None)


def _holds_splits(heading: str, values: Collection[str]) -> bool:
    """By its heading, by its heading and a cell, or because every cell is a split, as under `usage`."""
    if headed([heading], ("split", "set", "subset", "partition", "dataset")):
        return name_key(heading) == "split" or any(split_parts(value)[1] for value in values)
    return all(split_parts(value)[1] for value in values) and ("", "train") in map(split_parts, values)


def _guess_labels(
    columns: Columns, task: str, folders: Cells, is_metadata: bool, notes: list[str]
) -> list[str]:
    """Columns of flags, or the one column of names that repeat, or else the one of numbers."""
    kinds = {heading: _kind(heading, cells) for heading, cells in columns.items()}
    flags, names, numbers = (
        [one for one in kinds if kinds[one] == kind] for kind in ("flag", "name", "number")
    )
    if folders and task != "regression":  # beside class folders, sizes and the like are no rivals
        numbers = [heading for heading in numbers if max(map(len, columns[heading])) <= 2]
    rivals = numbers if task == "regression" else [one for one in kinds if one in flags + (names or numbers)]
    hinted = [heading for heading in rivals if re.search("label|class", name_key(heading))]
    # Metadata beside class folders is mostly remarks: a camera, a licence, an age.
    remarks = not rivals or (is_metadata and task != "regression" and not flags and not hinted)
    if folders and (remarks or any(_decides(folders, columns[heading]) for heading in rivals)):
        return []
    # A few flags may as well be one label and remarks on it, unless each row has exactly one of them.
    rows = set(filter(any, zip(*(columns[heading] for heading in flags), strict=True)))
    together = task == "multilabel" or {sum(map(bool, map(flag_of, row))) for row in rows} == {1}
    tags = flags if task != "regression" and len(flags) > (1 if together else 2 + len(names)) else []
    rivals = tags or hinted or rivals
    # In a list without headings, the label follows the path by custom.
    if folders or (not tags and len(rivals) > 1 and not all(one.startswith(UNNAMED_COLUMN) for one in kinds)):
        also = f" or the folders' names ({Flag('label_column', 1)})" if folders else ""
        every = ""
        if len(flags) > 1 and not folders:
            every = f" To use every column of 0 and 1, pass {Flag('task', 'multilabel')}."
        raise InputError(
            f"Any of {_quoted(rivals)}{also} could be the label. Name it with {Flag('label_column')}, or "
            f"pass {Flag('task', 'none')}.{every}"
        )
    if labels := tags or rivals[:1]:
        notes.append(
            advice(
                "No column has a name such as 'label', so the labels are from {}. If that is wrong, pass {} "
                "or {}.",
                _quoted(labels),
                Flag("label_column"),
                Flag("task", "none"),
            )
        )
    return labels


def _kind(heading: str, cells: Cells) -> str | None:
    """`flag`, `name` or `number`, if the cells vary as labels do."""
    filled = list(filter(None, cells))
    values = set(filled)
    yeses = {value[0].lower() for value in values if value.isalpha() and flag_of(value)}  # x and y are names
    if len(yeses) <= 1 and all(flag_of(value) is not None or is_unknown(value) for value in values):
        return "flag" if {True, False} <= set(map(flag_of, set(cells))) else None
    if len(values) == 1 or name_key(heading) in ("id", "index") or any(map(_RECORD.match, values)):
        return None
    if 2 * len(found := sorted(numbers_in(values).values())) > len(values):
        counts_rows = len(found) == len(filled) == found[-1] - found[0] + 1 and found[0] % 1 == 0
        return None if counts_rows else "number"
    return "name" if is_categorical(filled) else None
