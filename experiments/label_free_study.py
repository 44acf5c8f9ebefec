"""Can a score without labels beat both ReST and the fixed ranking? See docs/benchmark.md.

python experiments/label_free_study.py IMAGES RESULT_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from label_free_candidates import CANDIDATES

import rest_repro
from rest_repro.agreement import fixed_ranking, mean_interval, regret, weighted_tau
from rest_repro.inputs import from_user

IMAGES = 200
SEEDS = range(5)
CHOSEN = "chosen leave-one-target-out"


def features_of(folder: Path) -> dict[str, np.ndarray]:
    """Each model's features of the train split, in the order of the benchmark's first seed."""
    order = from_user(folder).order(seed=0)
    embeddings = rest_repro.embed(folder, "benchmark", source="none")
    return {model: features[order] for model, features in embeddings.items()}


def judged(scores: np.ndarray, accuracies: pd.Series) -> dict[str, float]:
    return {"tau_w": float(weighted_tau(scores, accuracies)), "regret": regret(scores, accuracies)}


def main(images: Path, folder: Path) -> None:
    results = rest_repro.read_results(folder)
    accuracy = results.ground_truth.pivot(index="model", columns="target", values="accuracy")
    fixed = pd.DataFrame(fixed_ranking(accuracy.to_numpy()), accuracy.index, accuracy.columns)
    rest = results.scores.query("metric == 'rest' and variant == 'all labels'").set_index(
        ["target", "seed", "model"]
    )
    rows = []
    for target in accuracy:
        features = features_of(images / target)
        for seed in SEEDS:
            drawn = np.random.default_rng(seed).permutation(len(features[accuracy.index[0]]))[:IMAGES]
            hub = [features[model][drawn] for model in accuracy.index]
            scores = {candidate.__name__: candidate(hub) for candidate in CANDIDATES}
            scores["rest"] = rest["score"].loc[[(target, seed, model) for model in accuracy.index]].to_numpy()
            scores["fixed_ranking"] = fixed[target].to_numpy()
            rows += [
                {
                    "score": name,
                    "target": target,
                    "seed": seed,
                    "origin": "measured",
                    **judged(values, accuracy[target]),
                }
                for name, values in scores.items()
            ]
    pd.DataFrame(rows).to_csv(folder / "label_free.csv", index=False, lineterminator="\n")
    summarise(pd.DataFrame(rows))


def summarise(rows: pd.DataFrame) -> None:
    means = rows.groupby(["score", "target"], sort=False)[["tau_w", "regret"]].mean()
    tau, lost = means["tau_w"].unstack(sort=False), means["regret"].unstack(sort=False)
    names = [candidate.__name__ for candidate in CANDIDATES]
    picks = {target: tau.loc[names].drop(columns=target).mean(axis=1).idxmax() for target in tau}
    for table in (tau, lost):
        table.loc[CHOSEN] = [table.loc[name, target] for target, name in picks.items()]
    print("| Score | Weighted tau | Regret |\n|---|--:|--:|")
    for name in tau.index:
        print(f"| {name} | {interval(tau.loc[name])} | {interval(lost.loc[name])} |")
    for rival in ("rest", "fixed_ranking"):
        gains = (interval(table.loc[CHOSEN] - table.loc[rival]) for table in (tau, lost))
        print(f"| chosen minus {rival} | {' | '.join(gains)} |")
    print(f"\nChosen for each held-out target: {picks}")


def interval(values: pd.Series) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*mean_interval(values))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
