"""Is `rest-rank`'s answer true on real images? See docs/benchmark.md.

python experiments/answer_study.py IMAGES RESULT_FOLDER
"""

import sys
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rest_repro
from rest_repro._options import ReadOptions
from rest_repro.agreement import weighted_tau
from rest_repro.inputs import read_images
from rest_repro.metrics import fit_head, measure_for
from rest_repro.models import parse_models

TRIALS = 20  # for each set and kind of false winner
WEIGHTINGS = 2000
PLAIN_LEAD = 20  # points on the test split, between heads that were fitted to two images a class
# Its four levels of damage are numbers, which nothing in its table says.
TASKS = {"solar-cells": "regression"}
# Five of hub `benchmark`, since these studies run each model at its own size.
MODELS = [
    *parse_models(["small"]),
    *(spec for spec in parse_models(["benchmark"]) if spec.name == "detr-resnet-50"),
]

Row = dict[str, Any]


def sets_in(images: Path) -> list[Path]:
    return sorted(path for path in images.iterdir() if path.is_dir() and path.name != "imagenet")


def images_in(folder: Path) -> tuple[Path, dict[str, Any]]:
    """What to give `rank`, and how to read it."""
    table = folder / "labels.csv"
    return table if table.exists() else folder, {"task": TASKS.get(folder.name, "auto")}


class Split:
    def __init__(self, folder: Path, name: str, preprocess: str) -> None:
        images, reading = images_in(folder)
        reading["split"] = name
        self.embeddings = rest_repro.embed(images, MODELS, source="none", preprocess=preprocess, **reading)
        known = read_images(images, ReadOptions(**reading)).annotations
        self.task, self.targets = known.task, known.targets(range(len(self.embeddings.paths)))


def splits_of(folder: Path, preprocess: str = "native") -> tuple[Split, Split]:
    return Split(folder, "train", preprocess), Split(folder, "test", preprocess)


def answer(features: Mapping[str, np.ndarray], targets: np.ndarray, task: str) -> rest_repro.Ranking:
    embeddings = rest_repro.Embeddings.from_arrays(features, targets, task=task)
    return rest_repro.rank(embeddings)


def head_outputs(name: str, train: Split, test: Split) -> np.ndarray:
    return fit_head(train.embeddings[name], train.targets, train.task).head.outputs(test.embeddings[name])


def estimates(ranking: rest_repro.Ranking, folder: Path) -> Iterator[Row]:
    """Each model's estimate from the train split, beside what its head then reaches on the test split."""
    (preprocess,) = set(ranking.results.scores["preprocess"])
    train, test = splits_of(folder, preprocess)
    measure = measure_for(train.targets, train.task)
    points = 100 / measure.perfect
    weightings = np.random.default_rng(0).exponential(size=(WEIGHTINGS, len(test.targets)))
    for model in ranking.to_dict()["models"]:
        name = model["name"]
        outputs = head_outputs(name, train, test)
        yield {
            "model": name,
            "measure": measure.name,
            "preprocess": preprocess,
            **{key: points * model["estimate"][key] for key in ("value", "low", "high")},
            "test": points * measure.value(outputs, test.targets),
            "test_deviation": points * measure.weighted(outputs, test.targets, weightings).std(),
            "winner": name == ranking.winner,
            "recommended": name == ranking.recommended,
        }


def false_winners(train: Split) -> Iterator[Row]:
    """Equal models are random projections of one model's features, to a quarter of its width."""
    features = dict(train.embeddings)
    for trial, uneven in product(
        range(TRIALS), (False, True) if train.task == "classification" else (False,)
    ):
        generator = np.random.default_rng(trial)
        rows = thinned(train.targets, generator) if uneven else np.arange(len(train.targets))
        names = generator.permutation(list(features))[: (2, 5)[trial % 2]].tolist()
        chosen, targets = {name: features[name][rows] for name in names}, train.targets[rows]
        width = chosen[names[0]].shape[1]
        equals = {name: chosen[names[0]] @ generator.normal(size=(width, width // 4)) for name in names}
        for kind, ranking in {
            "shuffled labels": answer(chosen, generator.permutation(targets), train.task),
            "equal models": answer(equals, targets, train.task),
        }.items():
            yield {"kind": f"{kind}, uneven" if uneven else kind, "winner": ranking.winner is not None}


def thinned(labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The rows that are left when every second class keeps a fifth of its images, and at least two."""
    members = (generator.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels))
    kept = (rows[: max(2, len(rows) // 5)] if number % 2 else rows for number, rows in enumerate(members))
    return np.sort(np.concatenate(list(kept)))


def plain_leads(train: Split, test: Split) -> Iterator[Row]:
    """With two images a class, each pair of models whose heads lie far apart on the test split."""
    features, unseen = dict(train.embeddings), dict(test.embeddings)
    measure = measure_for(test.targets, test.task)
    for trial in range(5 if train.task == "classification" else 0):
        generator = np.random.default_rng(trial)
        classes = (np.flatnonzero(train.targets == label) for label in np.unique(train.targets))
        rows = np.concatenate([generator.permutation(members)[:2] for members in classes])
        few, labels = {name: values[rows] for name, values in features.items()}, train.targets[rows]
        reached = {
            name: measure.value(
                fit_head(few[name], labels, train.task).head.outputs(unseen[name]), test.targets
            )
            for name in few
        }
        for good, poor in ((a, b) for a in few for b in few if reached[a] - reached[b] >= PLAIN_LEAD):
            ranking = answer({good: few[good], poor: few[poor]}, labels, train.task)
            yield {"kind": "plain lead", "winner": ranking.winner == good}


def main(images: Path, folder: Path) -> None:
    checked, trials = [], []
    for one in sets_in(images):
        given, reading = images_in(one)
        ranking = rest_repro.rank(given, MODELS, source="none", **reading)
        print(one.name, ranking.verdict, flush=True)
        train, test = splits_of(one)
        place = {"target": one.name, "origin": "measured"}
        checked += [place | row for row in estimates(ranking, one)]
        trials += [place | row for row in (*false_winners(train), *plain_leads(train, test))]
    table = pd.DataFrame(checked)
    counts = (
        pd.DataFrame(trials).groupby(["kind", "target", "origin"])["winner"].agg(trials="size", winners="sum")
    )
    table.to_csv(folder / "estimates.csv", index=False, lineterminator="\n", float_format="%.6g")
    counts.to_csv(folder / "winners.csv", lineterminator="\n")
    summarise(table)
    print(counts.groupby("kind").sum())


def summarise(table: pd.DataFrame) -> None:
    gap = table["test"] - table["value"]
    reach = (table["high"] - table["value"]).where(gap > 0, table["value"] - table["low"])
    covered = gap.abs() <= np.hypot(reach, 1.96 * table["test_deviation"])
    print(
        f"Estimate against the test split: {gap.abs().mean():.1f} points off, {-gap.mean():+.1f} on average"
    )
    print(f"Covered: {(gap.abs() <= reach).mean():.0%}, or {covered.mean():.0%} with the test split's noise")
    lost = (table.groupby("target")["test"].transform("max") - table["test"])[table["recommended"]]
    print(f"The recommended model loses {lost.mean():.1f} points to the best, on {len(lost)} sets")
    taus = [
        weighted_tau(one["value"].to_numpy(), one["test"].to_numpy()) for _, one in table.groupby("target")
    ]
    print(f"The estimates' weighted tau with the test values is {np.mean(taus):.2f}")
    print(f"A winner is named on {table['winner'].sum()} of {table['target'].nunique()} sets")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
