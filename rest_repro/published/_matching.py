"""Join the names in a table of accuracies to those of a run, without ever guessing between two."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from rest_repro._cells import folded, name_key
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
        "target": (targets, lambda given: targets_called(given, targets)),
    }
    for kind, (ours, find) in finders.items():
        found = {given: find(given) for given in table[kind].unique()}
        certain = {given: names[0] for given, names in found.items() if len(names) == 1}
        matched[kind] = [certain.get(given) for given in table[kind]]
        for given, names in found.items():
            if len(names) > 1:
                called = f"'{given}'" if given else f"unnamed {kind}"
                notes.append(f"The ground truth's {called} could be {listed(names)}, so it is not used.")
        if unused := [given for given, names in found.items() if not names]:
            notes.append(f"Ground-truth {kind}s that match none of this run: {listed(unused)}.")
        if lacking := [name for name in ours if name not in certain.values()]:
            notes.append(f"{kind.capitalize()}s without ground truth: {listed(lacking)}.")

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
        notes.append(f"The ground truth has no accuracy for {listed(gaps)}.")
    return matched.reset_index(drop=True), notes


def on_other_targets(table: pd.DataFrame, models: Mapping[str, str], targets: Sequence[str]) -> pd.DataFrame:
    """The rows of `table` about the run's models on targets that cannot be any of the run's."""
    others = [given for given in table["target"].unique() if not targets_called(given, targets)]
    found = {given: _models_called(given, models) for given in table["model"].unique()}
    rows = table.loc[table["target"].isin(others), ["model", "target", "accuracy"]]
    rows["model"] = [found[given][0] if len(found[given]) == 1 else None for given in rows["model"]]
    return rows.dropna().drop_duplicates().drop_duplicates(["model", "target"], keep=False)


def match_scores(scores: pd.DataFrame, models: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """The scores of `models` on the paper's targets, under their names, and a note on the other names."""
    found = {
        "model": by_own_names({name: name for name in scores["model"]}, models),
        "target": {
            ours: given
            for given in scores["target"].unique()
            for ours in targets_called(given, list(TARGET_LABELS))
        },
    }
    ours = {kind: {given: name for name, given in names.items()} for kind, names in found.items()}
    unused = [given for kind in ours for given in scores[kind].unique() if given not in ours[kind]]
    matched = scores.assign(**{kind: scores[kind].map(names) for kind, names in ours.items()})
    notes = (
        [f"Left out names that match no model or target of the benchmark: {listed(unused)}."]
        if unused
        else []
    )
    return matched.dropna(subset=list(ours)), notes


def by_own_names(values: Mapping[str, Any], models: Mapping[str, str]) -> dict[str, Any]:
    """Those of `values` whose key is one of `models` for certain."""
    found = {given: _models_called(given, models) for given in values}
    return {names[0]: values[given] for given, names in found.items() if len(names) == 1}


def typed_key(name: str) -> str:
    """Without what differs as people type one name: letter case, full-width letters and a last full stop."""
    return folded(name).strip().removesuffix(".")


def _models_called(given: str, models: Mapping[str, str]) -> list[str]:
    """The closest kind of match wins. Two different backends never match: their weights differ."""
    if given in models:
        return [given]
    wanted = typed_key(given)
    return [name for name in models if typed_key(name) == wanted] or [
        name
        for name, label in models.items()
        if wanted in (typed_key(label), _BACKEND.sub("", typed_key(name)))
        or _BACKEND.sub("", wanted) == typed_key(name)
    ]


def targets_called(given: str, targets: Sequence[str]) -> list[str]:
    if not given:
        return list(targets)
    if given in targets:
        return [given]
    return [name for name in targets if typed_key(name) == typed_key(given)] or [
        name
        for name in targets
        if name_key(given) and name_key(given) in (name_key(name), name_key(TARGET_LABELS.get(name, name)))
    ]


def _refuse_conflicts(matched: pd.DataFrame, table: pd.DataFrame) -> None:
    for (model, target), rows in matched.groupby(["model", "target"]):
        if len(rows) > 1:
            given = table.loc[rows.index].itertuples()
            values = " and ".join(f"{row.accuracy:g} as '{row.model}', '{row.target}'" for row in given)
            raise InputError(f"The ground truth gives {model} on {target} twice: {values}. Keep one.")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
