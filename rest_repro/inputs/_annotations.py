"""What is known of each image, apart from its pixels."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

_COLUMNS = ("classes", "tags", "numbers", "groups", "splits")


@dataclass(frozen=True)
class Annotations:
    """Columns with one value for each image of a set. A column is None where nothing is known."""

    classes: Sequence[int] | None = None  # places in `class_names`
    class_names: Sequence[str] = ()
    tags: Sequence[Sequence[str]] | None = None  # all of an image's labels, where it may have several
    numbers: Sequence[float] | None = None  # to regress on
    groups: Sequence[str] | None = None  # images that belong together: a patient, a part, a video
    splits: Sequence[str] | None = None  # as their source spells them: train, Training, val2017

    @classmethod
    def of_classes(cls, labels: Sequence[str] | None, **columns: Any) -> Self:
        """Classes numbered in the order of their names, if there are labels, beside any other columns."""
        if labels is None:
            return cls(**columns)
        labels = [unicodedata.normalize("NFC", label) for label in labels]
        places = {label: place for place, label in enumerate(sorted(set(labels), key=_numbers_first))}
        return cls([places[label] for label in labels], list(places), **columns)

    @property
    def class_count(self) -> int | None:
        return None if self.classes is None else len(self.class_names)

    def columns(self) -> dict[str, Any]:
        """Those that are known, by name."""
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def take(self, rows: Sequence[int]) -> Self:
        """These images alone, with their class numbers unchanged."""
        return replace(self, **{name: [one[row] for row in rows] for name, one in self.columns().items()})


def _numbers_first(label: str) -> tuple[float, str, str]:
    return (float(label) if label.removeprefix("-").isdecimal() else math.inf, label.casefold(), label)
