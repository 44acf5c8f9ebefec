"""Join the names in a table of accuracies to those of a run, without ever guessing between two."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

import pandas as pd

from rest_repro._errors import InputError
from rest_repro.published._numbers import TARGET_LABELS

_BACKEND = re.compile(r"^(timm|hf|torchvision):")
_MOST_LISTED = 12


def match_ground_truth(
    table: pd.DataFrame, models: Mapping[str, str], targets: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows of `table` under the run's names, and notes on what was left over on either side.

    `models` maps each name to its label.
    """
    matched = table[["model", "target", "accuracy"]].copy()
    notes: list[str] = []
    finders: dict[str, tuple[Iterable[str], Callable[[str], list[str]]]] = {
        "model": (models, lambda given: _models_called(given, models)),
        "target": (targets, lambda given: _targets_called(given, targets)),
    }
    for kind, (ours, find) in finders.items():
        found = {given: find(given) for given in table[kind].unique()}
        certain = {given: names[0] for given, names in found.items() if len(names) == 1}
        matched[kind] = [certain.get(given) for given in table[kind]]
        for given, names in found.items():
            if len(names) > 1:
                called = f"'{given}'" if given else f"unnamed {kind}"
                notes.append(f"The ground truth's {called} could be {_listed(names)}, so it is not used.")
        if unused := [given for given, names in found.items() if not names]:
            notes.append(f"Ground-truth {kind}s that match none of this run: {_listed(unused)}.")
        if lacking := [name for name in ours if name not in certain.values()]:
            notes.append(f"{kind.capitalize()}s without ground truth: {_listed(lacking)}.")

    matched = matched.dropna().drop_duplicates()
    _refuse_conflicts(matched, table)
    present = set(zip(matched["model"], matched["target"], strict=True))
    gaps = [
        f"{model} on {target}"
        for model in matched["model"].unique()
        for target in matched["target"].unique()
        if (model, target) not in present
    ]
    if gaps:
        notes.append(f"The ground truth has no accuracy for {_listed(gaps)}.")
    return matched.reset_index(drop=True), notes


def on_other_targets(table: pd.DataFrame, models: Mapping[str, str], targets: Sequence[str]) -> pd.DataFrame:
    """The rows of `table` about the run's models on targets that cannot be any of the run's."""
    others = [given for given in table["target"].unique() if not _targets_called(given, targets)]
    found = {given: _models_called(given, models) for given in table["model"].unique()}
    rows = table.loc[table["target"].isin(others), ["model", "target", "accuracy"]]
    rows["model"] = [found[given][0] if len(found[given]) == 1 else None for given in rows["model"]]
    return rows.dropna().drop_duplicates().drop_duplicates(["model", "target"], keep=False)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", _folded(name))


def _models_called(given: str, models: Mapping[str, str]) -> list[str]:
    """The closest kind of match wins. Two different backends never match: their weights differ."""
    if given in models:
        return [given]
    wanted = _folded(given)
    return [name for name in models if _folded(name) == wanted] or [
        name
        for name, label in models.items()
        if wanted in (_folded(label), _BACKEND.sub("", _folded(name)))
        or _BACKEND.sub("", wanted) == _folded(name)
    ]


def _targets_called(given: str, targets: Sequence[str]) -> list[str]:
    if not given:
        return list(targets)
    if given in targets:
        return [given]
    return [name for name in targets if _folded(name) == _folded(given)] or [
        name
        for name in targets
        if _letters(given) and _letters(given) in (_letters(name), _letters(TARGET_LABELS.get(name, name)))
    ]


def _refuse_conflicts(matched: pd.DataFrame, table: pd.DataFrame) -> None:
    for (model, target), rows in matched.groupby(["model", "target"]):
        if len(rows) > 1:
            given = table.loc[rows.index].itertuples()
            values = " and ".join(f"{row.accuracy:g} as '{row.model}', '{row.target}'" for row in given)
            raise InputError(f"The ground truth gives {model} on {target} twice: {values}. Keep one.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
