"""Read a table of scores that were computed elsewhere, with the accuracies and sizes that it may hold."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rest_repro._errors import InputError
from rest_repro.published._cells import shared_decimal_mark
from rest_repro.published._ground_truth import accuracies, without_repeats
from rest_repro.published._matching import listed
from rest_repro.published._sheet import Sheet, Value, accuracy_among, open_sheet, role_of

_KEYS = ("model", "target", "metric", "seed", "variant")
# A row number, or the spread of another column.
_NO_SCORE = re.compile(r"unnamed: \d+|index|no\.?|#|(.*[\s_(])?(std|sd|stdev|stderr|sem)\)?", re.IGNORECASE)
_INFINITE = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
_LAYOUTS = "Use the header model,target followed by one column for each metric, or model,target,metric,score."


@dataclass(frozen=True)
class ScoreTable:
    scores: pd.DataFrame  # rows of model, target, metric, seed, variant and score
    accuracies: pd.DataFrame | None  # as `read_ground_truth` gives them
    facts: dict[str, dict[str, float]]  # "parameters" and "imagenet", by model
    notes: list[str]  # how it was read


def read_scores(
    path: str | os.PathLike[str], targets: Sequence[str] = (), *, with_accuracies: bool = True
) -> ScoreTable:
    """`targets` are the ground truth's. They tell `model,birds,cars` from `model,logme,leep`.

    The target is "" in a table that names none, and a metric without a name has the file's.
    """
    with open_sheet(path, "Scores") as sheet:
        by_name: dict[str, list[Value]] = defaultdict(list)
        for value in _values(sheet, targets):
            if not (value.is_missing or value.is_summary or _INFINITE.fullmatch(value.text)):
                by_name[Path(path).stem if value.metric is None else value.metric].append(value)
        ignored = [name for name in by_name if _NO_SCORE.fullmatch(name)]
        names = [name for name in by_name if name not in ignored]
        truth, notes, facts = None, [], {}
        if with_accuracies and (at := accuracy_among(names)) is not None:
            notes.append(f"The ground truth is '{names[at]}' in the same file.")
            truth = accuracies(by_name[names.pop(at)])
        ignored += [name for name in names if role_of(name) == "accuracy"]
        for name in names:
            if (role := role_of(name)) in ("parameters", "imagenet"):
                # A size differs a little from target to target where it counts the head.
                facts[role] = _numbers({name: by_name[name]}).groupby("model")["value"].mean().to_dict()
        metrics = [name for name in names if role_of(name) not in ("accuracy", "parameters", "imagenet")]
        if not metrics:
            raise InputError(f"it holds no score. {_LAYOUTS}")
        scores = _numbers({name: by_name[name] for name in metrics}).rename(columns={"value": "score"})
    notes += [f"These columns are not scores, and are ignored: {listed(ignored)}."] if ignored else []
    return ScoreTable(scores.fillna({"target": "", "variant": ""}), truth, facts, notes)


def _values(sheet: Sheet, targets: Sequence[str]) -> list[Value]:
    keys = {role: sheet.column(role) for role in _KEYS}
    score = sheet.column("score")
    if keys["model"] is None and keys["target"] is None:
        keys["model"] = 0  # below an empty corner
    columns = sheet.number_columns(besides=keys.values())
    facts = [at for at in columns if role_of(sheet.header[at]) in ("accuracy", "parameters", "imagenet")]
    named = sheet.target_columns(targets)
    if keys["model"] is None and (score is not None or facts):
        raise InputError(f"line {sheet.line} has no column named model. {_LAYOUTS}")
    if keys["model"] is None:
        across = "model"
    elif keys["metric"] is not None and score is not None:
        across, columns = "", [score]
    elif keys["target"] is None and (named or keys["metric"] is not None):
        across, columns = "target", sorted({*columns, *named})
    else:
        # A metric column that no score belongs to says what kind of accuracy each row has.
        across, keys["metric"] = "metric", None
    scores = sheet.values(keys, [at for at in columns if at not in facts], across)
    return [*scores, *sheet.values(keys | {"metric": None}, facts, "metric")]


def _numbers(by_metric: dict[str, list[Value]]) -> pd.DataFrame:
    values, numbers = [], []
    for metric, own in by_metric.items():
        values += [replace(value, metric=metric) for value in own]
        numbers += _column(own)
    return without_repeats(values, numbers)


def _column(values: list[Value]) -> list[float]:
    numbers = [value.number() for value in values]
    mark = shared_decimal_mark(numbers)
    # Beside whole numbers alone, the two readings of 1,234 give two orders.
    is_ambiguous = mark is None and any(not re.search("[.,]", number.digits) for number in numbers)
    for value, number in zip(values, numbers, strict=True):
        if is_ambiguous and "," in number.digits and len(number.readings) > 1:
            either = " or ".join(number.digits.replace(",", sign) for sign in ("", "."))
            raise InputError(f"{value.place}: {value.text} could be {either}. Write whichever is meant.")
        if math.isinf(number.value(mark)):
            raise InputError(f"{value.place}: {value.text} is too large for a score.")
    return [float(number.value(mark)) for number in numbers]
