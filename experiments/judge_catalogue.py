"""Judge the catalogue's two guesses: the order of its prior, and its estimate of latency.

    python experiments/judge_catalogue.py prior TABLES
    python experiments/judge_catalogue.py latency

TABLES is as for build_catalogue.py. docs/catalogue.md has the results.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from build_catalogue import facts, promise

from rest_repro import agreement, models
from rest_repro.catalogue._latency import CALIBRATION, fitted, predicted
from rest_repro.catalogue._prior import ordered
from rest_repro.features._latency import latency
from rest_repro.models import Entry, entries

RANDOM_ORDERS = 1000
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


def measures(order: list[Entry], accuracy: dict[str, float]) -> dict[str, float]:
    """Points lost by the best of the first few, and of those that fit a share of the whole cost."""
    found = np.array([accuracy[entry.name] for entry in order])
    scores, cost = -np.arange(len(order)), np.array([entry.cpu_ms for entry in order])
    row = {"weighted tau": agreement.weighted_tau(scores, found)}
    row |= {f"first {k}": agreement.regret(scores, found, k) for k in (1, 5)}
    for share in (0.02, 0.1, 0.25):
        left, best = share * cost.sum(), -np.inf
        for one, value in zip(cost, found, strict=True):
            if one <= left:  # a search passes over what it cannot afford
                left, best = left - one, max(best, value)
        row[f"{share:.0%} of cost"] = found.max() - best
    return row


def judge_prior(folder: Path) -> None:
    table = facts(pd.read_csv(folder / "timm.csv"))
    probes = pd.read_csv(folder / "mieb.csv").dropna(subset="timm_name")
    pool = [entries()[f"timm:{name}"] for name in probes["timm_name"].unique()]

    def promising(evidence: pd.DataFrame) -> list[Entry]:
        values = dict(zip(table["name"], promise(table, evidence), strict=True))
        return [replace(entry, promise=values[entry.name]) for entry in pool]

    generator, rows = np.random.default_rng(0), []
    unaided = ordered(promising(probes[:0]))
    for target, held_out in probes.groupby("target"):
        accuracy = dict(zip("timm:" + held_out["timm_name"], held_out["accuracy"], strict=True))
        guessed = promising(probes[probes["target"] != target])
        orders = [
            ("prior", ordered(guessed)),
            ("prior, without MIEB", unaided),
            ("promise alone", sorted(guessed, key=lambda entry: -entry.promise)),
            ("largest first", sorted(pool, key=lambda entry: -entry.parameters)),
            ("smallest first", sorted(pool, key=lambda entry: entry.parameters)),
            *(("random", [pool[i] for i in generator.permutation(len(pool))]) for _ in range(RANDOM_ORDERS)),
        ]
        rows += [{"target": target, "order": name, **measures(order, accuracy)} for name, order in orders]
    each = pd.DataFrame(rows).groupby(["order", "target"], sort=False).mean()
    print(f"{len(pool)} models, {probes['target'].nunique()} targets\n")
    print(each.groupby("order", sort=False).mean().round(2).to_string())
    for other in ("largest first", "smallest first", "random"):
        print(f"\nThe prior minus {other}, with 95% intervals over targets:")
        for name, values in (each.loc["prior"] - each.loc[other]).items():
            print("  {:<14}{:6.2f} ({:.2f} to {:.2f})".format(name, *agreement.mean_interval(values)))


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
