"""Which few models give the most accuracy for their time? See docs/benchmark.md.

python experiments/default_hub_study.py IMAGES RESULT_FOLDER

The result folder holds the probe's accuracies at 112 pixels, and gets own_size.csv.
"""

import sys
from itertools import combinations
from pathlib import Path

import pandas as pd
from bench_finetune import UNLIKE_IMAGENET

import rest_repro
from rest_repro.models import parse_models

SETS = (*UNLIKE_IMAGENET, "dtd")
MOST_MODELS = 4


def at_own_size(folder: Path) -> pd.DataFrame:
    """`rest-rank` runs a model at its own size, and 112 pixels harm some far more than others."""
    ranking = rest_repro.rank(folder, "benchmark", source="none", test_split="none", metrics="ridge")
    estimates = {model["name"]: model["estimate"]["value"] for model in ranking.to_dict()["models"]}
    table = ranking.to_dataframe()[["model", "images_per_second"]]
    return table.assign(target=folder.name, origin="measured", estimate=table["model"].map(estimates))


def main(images: Path, folder: Path) -> None:
    own = pd.concat(at_own_size(images / name) for name in SETS)
    own.to_csv(folder / "own_size.csv", index=False, lineterminator="\n", float_format="%.6g")
    probed = rest_repro.read_results(folder).ground_truth
    views = {
        "probe": probed.pivot(index="model", columns="target", values="accuracy"),
        "own size": own.pivot(index="model", columns="target", values="estimate"),
    }
    seconds = 1 / own.groupby("model")["images_per_second"].max()  # a busy machine only adds time
    small = [spec.name for spec in parse_models(["small"])]

    def row(hub: list[str]) -> dict[str, object]:
        best = {name: view.loc[hub].max().mean() for name, view in views.items()}
        return {
            "hub": " ".join(hub),
            "models": len(hub),
            "time": seconds[hub].sum() / seconds[small].sum(),
        } | best

    hubs = (list(hub) for count in range(1, MOST_MODELS + 1) for hub in combinations(seconds.index, count))
    table = pd.DataFrame(map(row, hubs))
    best = table[list(views)].mean(axis=1).groupby(table["models"]).idxmax()
    others = pd.DataFrame([row(small), row(list(seconds.index))])
    print(pd.concat([table.loc[best], others]).round(2).to_csv(index=False))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
