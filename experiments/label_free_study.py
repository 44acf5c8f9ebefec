"""Can a score without labels beat ReST? See docs/benchmark.md.

python experiments/label_free_study.py IMAGES RESULT_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from answer_study import images_in, sets_in
from label_free_candidates import OF_IMAGES, OF_VIEWS
from PIL import Image
from scipy.stats import zscore
from torchvision import transforms

import rest_repro
from rest_repro.agreement import fixed_ranking, mean_interval, regret, weighted_tau
from rest_repro.catalogue import entry_of

IMAGES, VIEWED_IMAGES = 200, 100
SEEDS = range(5)
CHOSEN = "chosen leave-one-target-out"
RIVALS = ("rest", "fixed_ranking", "prior")
WITH_THE_PRIOR = ("closed_triangles", "view_retrieval", "lidar")
# The catalogue has no detector. DETR's backbone began as this network.
DETR_START = "timm:resnet50.tv_in1k"
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(224, scale=(0.2, 1.0)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
        transforms.RandomGrayscale(0.2),
    ]
)


def views_of(paths: list[str]) -> rest_repro.Embeddings:
    torch.manual_seed(0)
    sampled = np.random.default_rng(0).permutation(paths)[:VIEWED_IMAGES]
    views = [AUGMENT(Image.open(path).convert("RGB")) for path in sampled for _ in range(2)]
    return rest_repro.embed(views, "benchmark", source="none")


def scores_on(folder: Path, models: list[str]) -> list[dict[str, np.ndarray]]:
    """For each seed. The views are sampled once, since each sample costs a pass through every network."""
    images, reading = images_in(folder)
    options = {"source": folder.parent / "imagenet", "samples": IMAGES, "preprocess": "native", **reading}
    embeddings = rest_repro.embed(images, "benchmark", **options)
    views = views_of([str(folder / path) for path in embeddings.paths])
    steady = {one.__name__: one([views[model] for model in models]) for one in OF_VIEWS}
    steady["prior"] = np.array([(entry_of(model) or entry_of(DETR_START)).promise for model in models])
    found = []
    for seed in SEEDS:
        sampled = np.random.default_rng(seed).permutation(len(embeddings.paths))[:IMAGES]
        hub = [embeddings[model][sampled] for model in models]
        scores = {one.__name__: one(hub) for one in OF_IMAGES} | steady
        scores |= {
            f"{name}_and_prior": zscore(scores[name]) + zscore(scores["prior"]) for name in WITH_THE_PRIOR
        }
        rest = rest_repro.rank(images, "benchmark", metrics="rest", seed=seed, resamples=0, **options)
        found.append(scores | {"rest": rest.to_dataframe().set_index("model")["rest"][models].to_numpy()})
    return found


def ground_truth(folder: Path) -> pd.DataFrame:
    """The probe's test accuracy; for multi-label and regression, the fitted head's test figure."""
    probe = rest_repro.read_results(folder).ground_truth.pivot(
        index="model", columns="target", values="accuracy"
    )
    heads = pd.read_csv(folder / "estimates.csv").pivot(index="model", columns="target", values="test_native")
    return probe.combine_first(heads)


def main(images: Path, folder: Path) -> None:
    truth = ground_truth(folder)
    fixed = pd.DataFrame(fixed_ranking(truth.to_numpy()), truth.index, truth.columns)
    rows = [
        {
            "score": name,
            "target": one.name,
            "seed": seed,
            "origin": "measured",
            "tau_w": float(weighted_tau(values, truth[one.name])),
            "regret": regret(values, truth[one.name]),
        }
        for one in sets_in(images)
        for seed, scores in zip(SEEDS, scores_on(one, list(truth.index)), strict=True)
        for name, values in (scores | {"fixed_ranking": fixed[one.name].to_numpy()}).items()
    ]
    pd.DataFrame(rows).to_csv(folder / "label_free.csv", index=False, lineterminator="\n")
    summarise(pd.DataFrame(rows))


def summarise(rows: pd.DataFrame) -> None:
    means = rows.groupby(["score", "target"], sort=False)[["tau_w", "regret"]].mean()
    tau, lost = means["tau_w"].unstack(sort=False), means["regret"].unstack(sort=False)
    picks = {target: tau.drop(index=list(RIVALS), columns=target).mean(axis=1).idxmax() for target in tau}
    for table in (tau, lost):
        table.loc[CHOSEN] = [table.loc[name, target] for target, name in picks.items()]
    print("| Score | Weighted tau | Regret |\n|---|--:|--:|")
    for name in tau.index:
        print(f"| {name} | {interval(tau.loc[name])} | {interval(lost.loc[name])} |")
    for rival in RIVALS:
        gains = (interval(table.loc[CHOSEN] - table.loc[rival]) for table in (tau, lost))
        print(f"| chosen minus {rival} | {' | '.join(gains)} |")
    print(f"\nChosen for each held-out target: {picks}")


def interval(values: pd.Series) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*mean_interval(values))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
