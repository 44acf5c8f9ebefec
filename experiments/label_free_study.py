"""Which score should order the models where there are no labels? See label_free.md.

python experiments/label_free_study.py IMAGES RESULT_FOLDER ...

The result folders hold the probe's accuracies. The first also has default_hub_study.py's own_size.csv, and
gets label_free.csv.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd
from answer_study import images_in

import rest_repro
from rest_repro.agreement import fixed_ranking, mean_interval, regret, weighted_tau
from rest_repro.models import parse_models, promise_of

IMAGES = 200
METRICS = CANDIDATE, RIVAL, _ = ["triangles_prior", "rest", "closed_triangles"]


def scores_on(folder: Path, size: int | None, seed: int) -> pd.DataFrame:
    """A row for each model, from a ranking that is not given the labels."""
    ranking = rest_repro.rank(
        images_in(folder)[0],
        [replace(spec, size=size) for spec in parse_models(["benchmark"])],
        task="none",
        metrics=METRICS,
        source=folder.parent / "imagenet",
        samples=IMAGES,
        seed=seed,
        resamples=0,
    )
    table = ranking.to_dataframe().set_index("model")[METRICS]
    promises = pd.Series(map(promise_of, table.index), table.index, dtype=float)
    return table.assign(prior=promises.fillna(promises.mean()))


def judged(images: Path, truth: pd.DataFrame, size: int | None, seeds: int) -> Iterator[dict[str, object]]:
    fixed = pd.DataFrame(fixed_ranking(truth.to_numpy()), truth.index, truth.columns)
    for target, seed in product(truth, range(seeds)):
        scores = scores_on(images / target, size, seed).loc[truth.index].assign(fixed_ranking=fixed[target])
        for name, values in scores.items():
            yield {
                "size": str(size or "own"),
                "score": name,
                "target": target,
                "seed": seed,
                "origin": "measured",
                "tau_w": float(weighted_tau(values, truth[target])),
                "regret": regret(values, truth[target]),
            }


def main(images: Path, *folders: Path) -> None:
    probed = pd.concat(rest_repro.read_results(folder).ground_truth for folder in folders)
    own = pd.read_csv(folders[0] / "own_size.csv")
    rows = pd.DataFrame(
        [
            *judged(images, probed.pivot(index="model", columns="target", values="accuracy"), 112, seeds=5),
            *judged(images, own.pivot(index="model", columns="target", values="estimate"), None, seeds=1),
        ]
    )
    rows.to_csv(folders[0] / "label_free.csv", index=False, lineterminator="\n", float_format="%.6g")
    for size, part in rows.groupby("size"):
        means = part.groupby(["score", "target"])[["tau_w", "regret"]].mean()
        tables = {name: means.loc[name] for name in part["score"].unique()}
        tables[f"{CANDIDATE} minus {RIVAL}"] = tables[CANDIDATE] - tables[RIVAL]
        print(f"\n| Size {size} | Weighted tau | Regret |\n|---|--:|--:|")
        for name, table in tables.items():
            print(f"| {name} | {interval(table['tau_w'])} | {interval(table['regret'])} |")


def interval(values: pd.Series) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*mean_interval(values))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
