"""Read a table of accuracies: long or wide, percent or fractions."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._progress import log
from rest_repro.published._matching import listed, targets_called, typed_key
from rest_repro.published._numbers import table_path
from rest_repro.published._sheet import LAYOUTS, Sheet, Value, accuracy_among, open_sheet
from rest_repro.results import TABLE_COLUMNS


def read_ground_truth(path: str | os.PathLike[str], targets: Sequence[str] = ()) -> pd.DataFrame:
    """Rows of model, target and accuracy in percent. The target is "" in a table that names none.

    `targets` are the run's. They tell `model,birds,cars,accuracy` from `model,epochs,accuracy`.
    `path` may be `published:NAME`.
    """
    with open_sheet(table_path(path), "Ground truth") as sheet:
        return accuracies(_values(sheet, targets))


def _values(sheet: Sheet, targets: Sequence[str]) -> Iterator[Value]:
    model, target, accuracy, seed = map(sheet.column, ("model", "target", "accuracy", "seed"))
    named = sheet.target_columns(targets) if target is None else []
    if seed is not None and target is None and targets_called(sheet.heading(seed), targets):
        named, seed = [*named, seed], None  # a set of images may be called seed
    if model is not None and target is not None:
        accuracy = accuracy_among(sheet.header)
        if accuracy is None:
            raise InputError(f"line {sheet.line} has no column named accuracy. {LAYOUTS}")
    if model is not None and accuracy is not None and not named:
        yield from _long_values(sheet, {"model": model, "target": target, "seed": seed}, accuracy)
    elif target is not None and accuracy is not None:
        raise InputError(f"line {sheet.line} has no column named model. {LAYOUTS}")
    elif target is not None:
        columns = sheet.number_columns(besides=[target, seed])
        yield from sheet.values({"target": target, "seed": seed}, columns, across="model")
    else:
        # Beside the targets' own columns, one headed accuracy can only sum them up.
        columns = sorted({*sheet.number_columns(besides=[model or 0, seed, accuracy]), *named})
        yield from sheet.values({"model": model or 0, "seed": seed}, columns, across="target")


def _long_values(sheet: Sheet, keys: dict[str, int | None], accuracy: int) -> Iterator[Value]:
    heading = sheet.header[accuracy]
    if sheet.header.count(heading) > 1:
        raise InputError(f"line {sheet.line} has two columns '{heading}'. Keep one.")
    if others := [sheet.header[at] for at in sheet.number_columns(besides=[*keys.values(), accuracy])]:
        log.warning("The ground truth is its column '%s', and not %s.", heading, listed(others))
    is_ours = tuple(sheet.header) == TABLE_COLUMNS["ground_truth"]
    for value in sheet.values(keys, [accuracy]):
        yield replace(value, in_percent=True) if is_ours else value


def accuracies(values: Iterable[Value]) -> pd.DataFrame:
    """As `read_ground_truth` gives them. Where the table names seeds, each is the mean over them."""
    values = [value for value in values if not (value.is_missing or value.is_summary)]
    if not values:
        raise InputError(f"it holds no accuracy. {LAYOUTS}")
    table = without_repeats(values, _in_percent(values)).fillna({"target": ""})
    if table.duplicated(["model", "target"]).any():
        log.info("Each accuracy in the ground truth is the mean over the seeds that it lists.")
    return table.groupby(["model", "target"], sort=False)["value"].mean().reset_index(name="accuracy")


def without_repeats(values: Sequence[Value], numbers: Sequence[float]) -> pd.DataFrame:
    """Rows of each value's names and number. A name that is typed in two ways is spelt as the first."""
    roles = ("model", "target", "metric", "seed", "variant")
    spellings: dict[tuple[str, str], str] = {}
    kept: dict[tuple[str | None, ...], tuple[Value, float]] = {}
    for value, number in sorted(zip(values, numbers, strict=True), key=lambda pair: pair[0].line):
        given = {role: getattr(value, role) for role in roles}
        names = [name and spellings.setdefault((role, typed_key(name)), name) for role, name in given.items()]
        first, first_number = kept.setdefault(tuple(names), (value, number))
        if number != first_number:
            what = " on ".join(filter(None, [value.model, value.target]))
            raise InputError(
                f"{f'{value.metric} of ' if value.metric else ''}{what} is {first.text} on line {first.line} "
                f"and {value.text} on line {value.line}. Keep one, or tell them apart in a seed column."
            )
    return pd.DataFrame([(*names, number) for names, (_, number) in kept.items()], columns=[*roles, "value"])


def _accuracy(value: Value) -> tuple[Decimal, bool]:
    """A cell's number, and whether it is known to be in percent."""
    number = value.number()
    # No accuracy reaches a thousand, so a comma can only be a decimal mark.
    if not 0 <= number.value() <= 100:
        raise InputError(f"{value.place}: an accuracy lies in 0..100, but this is {value.text}. Correct it.")
    return number.value(), number.in_percent or value.in_percent


def _in_percent(values: list[Value]) -> list[float]:
    numbers, in_percent = zip(*map(_accuracy, values), strict=True)
    if max(numbers) <= 1 and not all(in_percent) and not any("%" in value.text for value in values):
        log.info("No accuracy in the ground truth is above 1, so all are read as fractions.")
        return [float(number * 100) for number in numbers]
    if max(numbers) <= 1:
        log.warning("No accuracy in the ground truth is above 1, but it says percent, so none is a fraction.")
    for value, number, is_certain in zip(values, numbers, in_percent, strict=True):
        if 0 < number <= 1 and not is_certain:
            raise InputError(
                f"line {value.line}: {value.text} could be a fraction, but other values are in percent. "
                f"Write {float(number * 100):g} or {float(number):g}%, whichever is meant. If all are in "
                "percent, add (%) to the heading."
            )
    return [float(number) for number in numbers]
