"""Judge the catalogue's two guesses: the order of its prior, and its estimate of latency.

    python experiments/judge_catalogue.py prior TABLES
    python experiments/judge_catalogue.py latency

TABLES holds the files that rest_repro/catalogue/CREDITS.md describes. docs/catalogue.md has the results.
"""

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from build_catalogue import PRETRAINING, TEST_SETS, promise, right_twin

from rest_repro import agreement, models
from rest_repro.catalogue._latency import CALIBRATION, fitted, predicted
from rest_repro.catalogue._prior import DEFAULT_BUDGET_SECONDS, PENALTIES, Penalties, nominal_seconds, ordered
from rest_repro.features._latency import latency
from rest_repro.models import Entry, entries

Order = Callable[[Sequence[Entry], float], list[Entry]]  # of a pool, for a budget in seconds

# The choice: of the candidates that suit a short search, the least mean loss within these budgets, with equal
# weight on each table. The other tables and measures have no part in it.
CHOOSING_TABLES = ("MIEB", "fgir", "backbones21")
BUDGET_MINUTES = (1, 2, 4, 8, 16, 32)
CANDIDATES = [
    Penalties(free_share, cost, similarity)
    # With so small a free share every model pays for its cost, and with so high a penalty none exceeds it.
    for free_share, cost in [(1e-6, 2.5), (1e-6, 5), (0.25, 10), (0.25, 1000), (0.5, 10), (0.5, 1000)]
    for similarity in (1, 3)
]
COST_SHARES = (0.1, 0.25, 0.5)  # of a table's `cpu_ms`, for a search that skips what it cannot afford
RANDOM_ORDERS = 100
PRETRAINED = ("small", "timm:resnet18.a1_in1k#size=112", "hf:google/vit-base-patch16-224#size=112")
UNTRAINED = (
    "timm:mobilenetv3_large_100.ra_in1k",
    "timm:mobilenetv4_conv_medium.e500_r224_in1k",
    "timm:tf_efficientnetv2_b0.in1k",
    "timm:regnety_016.tv2_in1k",
    "timm:densenet121.ra_in1k",
    "timm:convnext_tiny.fb_in1k",
    "timm:swin_tiny_patch4_window7_224.ms_in1k",
    "timm:tiny_vit_5m_224.dist_in22k",
    "timm:vit_base_patch32_clip_224.openai",
    "timm:vit_small_patch16_dinov3.lvd1689m",
    "timm:vit_small_patch14_dinov2.lvd142m",
    "timm:vit_small_patch14_dinov2.lvd142m#size=224",
)


class Target(NamedTuple):
    """One data set of a table."""

    pool: list[Entry]
    accuracy: dict[str, float]


def targets_of(rows: pd.DataFrame, column: str, known: Mapping[str, Entry]) -> list[Target]:
    """Over the models that the catalogue has. Of several runs, the best counts."""
    rows = rows.dropna(subset=["timm", column])
    rows = rows.assign(name=("timm:" + rows["timm"]).map(right_twin))
    by_target = rows[rows["name"].isin(known)].groupby("target")
    accuracies = [one.groupby("name")[column].max().to_dict() for _, one in by_target]
    return [Target([known[name] for name in accuracy], accuracy) for accuracy in accuracies]


def promising(probes: pd.DataFrame, published: pd.DataFrame) -> dict[str, Entry]:
    """The catalogue as it would be if these were all of MIEB's probes."""
    table = pd.DataFrame(map(vars, entries().values()))
    table["name"] = table["network"] = table["name"].str.replace("_quickgelu", "")
    table["scale"] = table["pretraining"].map(dict(PRETRAINING.values()))
    means = published.set_index(["timm:" + published["model"], "img_size"])[TEST_SETS].mean(
        axis=1, skipna=False
    )
    table = table.join(means.rename("mean_accuracy"), on=["name", "size"])
    pairs = zip(entries().values(), promise(table, probes), strict=True)
    return {entry.name: replace(entry, promise=value) for entry, value in pairs}


def read_tables(folder: Path) -> dict[str, list[Target]]:
    published, probes, fgir, backbones, quicktune = (
        pd.read_csv(folder / f"{name}.csv") for name in ("timm", "mieb", "fgir", "backbones21", "quicktune")
    )
    probes["timm"] = probes["timm_name"]
    # MIEB has a part in the promise, so each of its targets is judged by a catalogue that never saw it.
    mieb = [
        targets_of(rows, "accuracy", promising(probes[probes["target"] != target], published))[0]
        for target, rows in probes.groupby("target")
    ]
    return {
        "MIEB": mieb,
        "fgir": targets_of(fgir, "finetuned", entries()),
        "backbones21": targets_of(backbones[backbones["mode"] == "finetuned"], "accuracy", entries()),
        "MIEB, unaided": targets_of(probes, "accuracy", promising(probes[:0], published)),
        "fgir, frozen": targets_of(fgir, "frozen", entries()),
        "quicktune": targets_of(quicktune, "epoch_50", entries()),
    }


def measures(order: Order, target: Target) -> dict[str, float]:
    """Points lost. A search that finishes no model loses as much as the worst model does."""
    best, worst = max(target.accuracy.values()), min(target.accuracy.values())
    losses, skipping = [], []
    for minutes in BUDGET_MINUTES:
        chosen = order(target.pool, 60 * minutes)
        found = np.array([target.accuracy[entry.name] for entry in chosen])
        # Like a search, it learns that a model is too slow only by spending the time.
        finished = np.cumsum([nominal_seconds(entry) for entry in chosen]) <= 60 * minutes
        losses.append(best - found[finished].max(initial=worst))
    chosen = order(target.pool, DEFAULT_BUDGET_SECONDS)
    found, scores = np.array([target.accuracy[entry.name] for entry in chosen]), -np.arange(len(chosen))
    for share in COST_SHARES:
        left, reached = share * sum(entry.cpu_ms for entry in chosen), worst
        for entry, value in zip(chosen, found, strict=True):
            if entry.cpu_ms <= left:
                left, reached = left - entry.cpu_ms, max(reached, value)
        skipping.append(best - reached)
    return {
        "within budget": float(np.mean(losses)),
        "skipping": float(np.mean(skipping)),
        **{f"first {k}": agreement.regret(scores, found, k) for k in (1, 5)},
        "weighted tau": agreement.weighted_tau(scores, found),
    }


def suits_a_short_search(penalties: Penalties) -> bool:
    """Over the whole catalogue, the first ten picks vary, and none takes over half of a few minutes."""
    for seconds in (180, 600):
        first = ordered(list(entries().values()), seconds, penalties)[:10]
        if max(map(nominal_seconds, first)) > seconds / 2 or len({entry.family for entry in first}) < 4:
            return False
    return True


def judge_prior(folder: Path) -> None:
    generator = np.random.default_rng(0)
    names = {one: "free {:g}, cost {:g}, similarity {:g}".format(*one) for one in CANDIDATES}
    orders: list[tuple[str, Order]] = [
        *((name, partial(ordered, penalties=one)) for one, name in names.items()),
        ("the prior, for 10 minutes always", lambda pool, _: ordered(pool)),
        ("promise alone", lambda pool, _: sorted(pool, key=lambda entry: -entry.promise)),
        ("largest first", lambda pool, _: sorted(pool, key=lambda entry: -entry.parameters)),
        ("cheapest first", lambda pool, _: sorted(pool, key=nominal_seconds)),
        *[("random", lambda pool, _: [pool[i] for i in generator.permutation(len(pool))])] * RANDOM_ORDERS,
    ]
    tables = read_tables(folder)
    rows = [
        {"table": table, "order": name, "target": number, **measures(order, target)}
        for table, targets in tables.items()
        for number, target in enumerate(targets)
        for name, order in orders
    ]
    each = pd.DataFrame(rows).groupby(["table", "order", "target"]).mean()
    means = each.groupby(["table", "order"]).mean()
    for table, targets in tables.items():
        print(f"\n{table}: up to {max(len(one.pool) for one in targets)} models, {len(targets)} targets")
        print(means.loc[table].round(2).to_string())
        for other in ("random", "promise alone"):
            gap = (each.loc[table, names[PENALTIES]] - each.loc[table, other])["within budget"]
            interval = "{:.2f} ({:.2f} to {:.2f})".format(*agreement.mean_interval(gap))
            print(f"Within budget, the prior minus {other}: {interval}")

    losses = means["within budget"].unstack("table")[list(CHOOSING_TABLES)]
    eligible = losses.loc[[name for one, name in names.items() if suits_a_short_search(one)]]
    print("\nThe candidates that suit a short search:")
    print(eligible.assign(mean=eligible.mean(axis=1)).round(2).to_string())
    print(f"Chosen on all three: {eligible.mean(axis=1).idxmin()}. The prior: {names[PENALTIES]}")
    for table in CHOOSING_TABLES:
        chosen = eligible.drop(columns=table).mean(axis=1).idxmin()
        print(f"Chosen without {table}: {chosen}, which loses {eligible.loc[chosen, table]:.2f} there")


def judge_latency() -> None:
    """In CPU time on one thread, which other programs disturb least."""
    torch.set_num_threads(1)

    def seconds(network: models.Network) -> float:
        with patch("time.perf_counter", time.process_time):
            return latency(network.module, network.native.size, torch.device("cpu"))

    weights = fitted(
        {spec.name: seconds(models.load_for_timing(spec)) for spec in models.parse_models(CALIBRATION)}
    )
    print(f"Weights of the constant, cpu_ms and gmacs: {weights}")
    errors = []
    for name in (*PRETRAINED, *UNTRAINED):
        for spec in models.parse_models(name):
            if name in PRETRAINED:
                network = models.load(spec, models.locate(spec, download=True))
            else:
                network = models.load_for_timing(spec)
            entry, size = entries()[f"{spec.backend}:{spec.model}"], network.native.size[0]
            measured, estimate = 1000 * seconds(network), 1000 * predicted(weights, entry, size)
            errors.append(estimate / measured - 1)
            print(
                f"{entry.name:<48}{size:>5}{measured:8.1f} ms, estimated{estimate:8.1f} ms{errors[-1]:+7.0%}"
            )
    print(f"Median error {np.median(np.abs(errors)):.0%}, from {min(errors):+.0%} to {max(errors):+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("prior").add_argument("tables", type=Path)
    commands.add_parser("latency")
    arguments = parser.parse_args()
    if arguments.command == "prior":
        judge_prior(arguments.tables)
    else:
        judge_latency()


if __name__ == "__main__":
    main()
