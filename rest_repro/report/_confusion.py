"""The confusion matrix as the report draws it: whole for few classes, and else its most confused part."""

from dataclasses import dataclass

from rest_repro.results import Mistakes

_WHOLE = 20  # classes
_PART = 14  # of more classes than that


@dataclass(frozen=True)
class Row:
    label: str
    images: int
    counts: list[int]  # of the images predicted as each of the matrix's classes
    elsewhere: int  # predicted as a class that the matrix leaves out


def confusion_matrix(mistakes: Mistakes) -> list[Row]:
    """A row for each class that is shown. The columns are the same classes, in the same order."""
    if not (mistakes.confusions and mistakes.wrong):
        return []
    sizes = {one.name: one.images for one in mistakes.labels}
    counts = {(one.label, one.predicted): one.images for one in mistakes.confusions}
    # A large set keeps only its largest cells, but the recall gives the whole diagonal.
    counts |= {(one.name, one.name): round(one.images * (one.recall or 0) / 100) for one in mistakes.labels}
    names = sorted(sizes) if len(sizes) <= _WHOLE else _most_confused(mistakes)
    rows = []
    for label in names:
        shown = [counts.get((label, predicted), 0) for predicted in names]
        rows.append(Row(label, sizes[label], shown, sizes[label] - sum(shown)))
    return rows


def _most_confused(mistakes: Mistakes) -> list[str]:
    """Both classes of each of the largest confusions. The classes with the lowest recall would each be
    confused with one that is not shown."""
    names: dict[str, None] = {}
    for one in mistakes.confusions:
        if one.label != one.predicted:
            more = names | dict.fromkeys([one.label, one.predicted])
            if len(more) > _PART:
                break
            names = more
    return list(names)
