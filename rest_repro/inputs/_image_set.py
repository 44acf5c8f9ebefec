"""A set of images that is listed but not yet read: what is known of each, and their seeded order."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import Task
from rest_repro._records import LazyImage
from rest_repro.inputs._orders import authors_order, hashed_order

UNLABELLED = -1  # among classes; for multi-label and regression it is None
_COLUMNS = ("classes", "tags", "numbers", "groups", "splits")


@dataclass(frozen=True)
class Annotations:
    """Columns with one value for each image of a set. A column is None where nothing is known."""

    classes: Sequence[int] | None = None  # places in `class_names`
    class_names: Sequence[str] = ()  # or the label names of a multi-label task
    tags: Sequence[Sequence[str] | None] | None = None  # multi-label: all of an image's labels
    numbers: Sequence[float | None] | None = None  # regression targets
    groups: Sequence[str] | None = None  # images that belong together: a patient, a part, a video
    splits: Sequence[str] | None = None  # as their source spells them: train, Training, val2017

    @classmethod
    def of_classes(cls, labels: Sequence[str] | None, **columns: Any) -> Self:
        """Classes numbered in the order of their names, beside any other columns. "" is no label."""
        if labels is None or not any(labels):
            return cls(**columns)
        labels = [unicodedata.normalize("NFC", label) for label in labels]
        places = {label: place for place, label in enumerate(sorted(set(labels) - {""}, key=_numbers_first))}
        return cls([places.get(label, UNLABELLED) for label in labels], list(places), **columns)

    @property
    def class_count(self) -> int | None:
        return None if self.classes is None else len(self.class_names)

    @property
    def task(self) -> Task:
        """Classes come first: the paper reads VOC, which has both, by each image's first class."""
        if self.classes is not None:
            return "classification"
        if self.tags is not None:
            return "multilabel"
        return "none" if self.numbers is None else "regression"

    @property
    def can_be_learnt(self) -> bool:
        return self.task != "none" and self.class_count != 1

    @property
    def target_names(self) -> list[str]:
        """The class or label names, in the order of `targets`."""
        if self.task != "multilabel":
            return list(self.class_names)
        named = self.class_names or {tag for tags in self.tags or () for tag in tags or ()}
        return sorted(named, key=_numbers_first)

    def labelled_rows(self) -> list[int]:
        if self.classes is not None:
            return [row for row, label in enumerate(self.classes) if label != UNLABELLED]
        return [row for row, label in enumerate(self.tags or self.numbers or ()) if label is not None]

    def targets(self, rows: Sequence[int]) -> NDArray[Any]:
        """Of labelled rows: class numbers (N,), multi-label flags (N, T), or regression targets (N,)."""
        if self.classes is not None:
            return np.array([self.classes[row] for row in rows], np.int64)
        if self.tags is None:
            return np.array([(self.numbers or ())[row] for row in rows], np.float64)
        columns = {name: column for column, name in enumerate(self.target_names)}
        flags = np.zeros((len(rows), len(columns)), bool)
        for place, row in enumerate(rows):
            flags[place, [columns[tag] for tag in self.tags[row] or () if tag in columns]] = True
        return flags

    def counts(self) -> dict[str, Any]:
        """What there is of each kind, in plain values."""
        rows = self.labelled_rows()
        sizes = span = None
        if self.classes is not None:
            found = Counter(self.classes)
            sizes = {name: found[number] for number, name in enumerate(self.class_names)}
        elif self.tags is not None:
            tagged = Counter(tag for tags in self.tags for tag in tags or ())
            sizes = {name: tagged[name] for name in self.target_names}
        elif rows:
            span = [float(extreme(self.targets(rows))) for extreme in (np.min, np.max)]
        groups = None if self.groups is None else len(set(self.groups))
        return {"task": self.task, "labelled": len(rows), "sizes": sizes, "range": span, "groups": groups}

    def compact(self) -> Self:
        """Without the classes and labels that no image has, and without a task if none has a label."""
        if not self.labelled_rows():
            return type(self)(groups=self.groups, splits=self.splits)
        if self.classes is None:
            return replace(self, class_names=())
        names = ["" if label == UNLABELLED else self.class_names[label] for label in self.classes]
        return self.of_classes(names, tags=self.tags, groups=self.groups, splits=self.splits)

    def padded(self) -> Self:
        """With one more row at the end, of which nothing is known."""
        blanks = {"classes": UNLABELLED, "groups": "(not listed)", "splits": ""}
        columns: dict[str, Any] = {name: [*cells, blanks.get(name)] for name, cells in self.columns().items()}
        return replace(self, **columns)

    def columns(self) -> dict[str, Any]:
        """Those that are known, by name."""
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def take(self, rows: Sequence[int]) -> Self:
        """These images alone, with their class numbers and the order of the labels unchanged."""
        columns: dict[str, Any] = {name: [one[row] for row in rows] for name, one in self.columns().items()}
        return replace(self, class_names=self.target_names, **columns)


def _numbers_first(label: str) -> tuple[float, str, str]:
    return (float(label) if label.removeprefix("-").isdecimal() else math.inf, label.casefold(), label)


@dataclass
class ImageSet:
    """Images with their labels: a whole data set, one of its splits, or a sample of it."""

    name: str
    names: Sequence[str] = field(repr=False)  # unique within the set
    # Reads and hashes the image at an index, or raises UnreadableImageError.
    image: Callable[[int], LazyImage] = field(repr=False)
    keys: Sequence[str] = field(repr=False)  # what the seeded order hashes
    route: str
    split: str = "all"
    annotations: Annotations = field(default_factory=Annotations, repr=False)
    notes: list[str] = field(default_factory=list)
    # Called once with all the indices that are about to be read, for sets that fetch in bulk.
    prepare: Callable[[Sequence[int]], None] | None = field(default=None, repr=False)
    # Takes the place of the hashed order, for sets whose images cost less to fetch together.
    own_order: Callable[[int], list[int]] | None = field(default=None, repr=False)
    label_columns: Sequence[str] = ()  # the headings under which the labels stood
    # Opens the user's own labelled test or validation split, with this set's label names.
    test: "Callable[[], ImageSet] | None" = field(default=None, repr=False)
    # Of a sample: the description of the set that it came from, and the names skipped with the reasons.
    whole: dict[str, Any] | None = field(default=None, repr=False)
    skipped: dict[str, str] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def images(self) -> list[LazyImage]:
        """Every image. Meant for a sample, whose images are read already."""
        return [self.image(row) for row in range(len(self))]

    @property
    def class_count(self) -> int | None:
        return self.annotations.class_count

    @property
    def description(self) -> dict[str, Any]:
        """What the manifest records. With the notes, it is all that a `DataSummary` needs."""
        return self.whole or {
            "route": self.route,
            "split": self.split,
            "images": len(self),
            "classes": self.class_count,
            "test_images": len(self.test()) if self.test else None,
            "label_columns": list(self.label_columns),
            **self.annotations.counts(),
        }

    def order(self, seed: int, order: str = "hashed") -> list[int]:
        """All indices, in the order in which this seed samples them."""
        if order != "hashed":
            return authors_order(len(self), seed) if order == "randperm" else list(range(len(self)))
        return self.own_order(seed) if self.own_order else hashed_order(self.keys, seed)

    def subset(self, indices: Sequence[int], split: str) -> "ImageSet":
        """These images alone, with their class numbers and their order unchanged."""
        places = {index: place for place, index in enumerate(indices)}
        prepare, own_order = self.prepare, self.own_order
        return replace(
            self,
            names=[self.names[index] for index in indices],
            image=lambda place: self.image(indices[place]),
            keys=[self.keys[index] for index in indices],
            split=split,
            annotations=self.annotations.take(indices),
            notes=list(self.notes),
            test=None,
            prepare=prepare and (lambda wanted: prepare([indices[place] for place in wanted])),
            own_order=own_order and (lambda seed: [places[i] for i in own_order(seed) if i in places]),
        )

    def rows_of(self, names: Iterable[str]) -> list[int]:
        places = {name: row for row, name in enumerate(self.names)}
        return [places[name] for name in names]

    def holding(self, rows: Sequence[int], images: list[LazyImage]) -> "ImageSet":
        """These rows alone, whose `images` are read already."""
        subset = self.subset(rows, self.split)
        return replace(subset, image=images.__getitem__, prepare=None, own_order=None)

    def take(self, rows: Sequence[int]) -> "ImageSet":
        """These rows of a sample, in this order."""
        return self.holding(rows, [self.images[row] for row in rows])


def numbered(count: int) -> list[str]:
    """Names for images that have only a position."""
    return [str(index) for index in range(count)]


def printable(name: str) -> str:
    """A file name that can be written as UTF-8, even if its bytes on disk are not."""
    return name.encode(errors="backslashreplace").decode()


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, for a one-line message."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return printable(", ".join(listed[:limit]) + more)
