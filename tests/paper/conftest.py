import numpy as np
import pandas as pd
import pytest

from rest_repro import published
from rest_repro._presets import read_preset
from rest_repro._tables import make_table
from rest_repro.agreement import all_measures
from rest_repro.metrics import rest
from rest_repro.metrics._table import METRICS
from rest_repro.records import TABLE_COLUMNS, Results, Settings
from rest_repro.runner._replay import published_rows


def _results(rows, hubs, targets, metrics, variants, experiment):
    manifest = {
        "experiment": {"name": "", "title": "", "tables": [], "figures": [], "references": []} | experiment,
        "hubs": {hub: {"models": models, "note": ""} for hub, models in hubs.items()},
        "targets": list(targets),
        "metrics": {name: {"label": METRICS[name].label, "caveat": METRICS[name].caveat} for name in metrics},
        "variants": variants,
    }
    return Results(
        **{name: make_table(name, rows.get(name, ())) for name in TABLE_COLUMNS}, manifest=manifest
    )


@pytest.fixture
def replayed():
    """What an overlay gives on a machine without weights or images."""

    def build(overlay, hubs=("cnn", "cnn_released"), targets=tuple(published.TARGET_LABELS)):
        preset = read_preset("experiment", overlay)
        metrics, experiment = preset["metrics"]["names"], preset["experiment"]
        variants = preset.get("variants", [{"label": ""}])
        rows, labels = {}, {}
        for hub in hubs:
            config = read_preset("hub", hub)
            labels[hub] = {model["name"]: model["label"] for model in config["models"]}
            settings = [
                Settings(
                    variant=variant["label"],
                    source="mini_imagenet",
                    preprocess=config["preprocess"],
                    shift=config["shift"],
                    samples=None if "k" in variant else config["samples"],
                    **{key: value for key, value in variant.items() if key != "label"},
                )
                for variant in variants
            ]
            for name, found in published_rows(
                hub, targets, metrics, settings, experiment["references"]
            ).items():
                rows.setdefault(name, []).extend(found)
        return _results(
            rows, labels, targets, metrics, [variant["label"] for variant in variants], experiment
        )

    return build


@pytest.fixture
def made_up():
    """Random numbers in the shape of a measured run. The last model has no head, so LEEP skips it."""

    def build(models="abcd", targets=("one", "two"), seeds=(0,), truth=True, source="photos", **experiment):
        random = np.random.default_rng(0)
        models, metrics = list(models), ["rest", "leep", "lead", "sfda"]
        rows = {name: [] for name in TABLE_COLUMNS}
        weights = pd.DataFrame({"model": models, "penultimate_width": 64, "samples": 20})
        for layer in ("penultimate", "classifier"):
            weights[f"weight_{layer}"] = random.uniform(2, 30, len(models))
            weights[f"weight_{layer}_rows"] = weights[f"weight_{layer}_cols"] = 64
        for target in targets:
            accuracy = pd.Series(random.uniform(60, 95, len(models)), models)
            for model in models if truth else ():
                rows["ground_truth"].append(
                    {"hub": "mine", "model": model, "target": target, "accuracy": accuracy[model]}
                )
            for seed in seeds:
                shared = {
                    "hub": "mine",
                    "target": target,
                    "origin": "measured",
                    "seed": seed,
                    "source": source,
                }
                shared |= {"samples": 20, "alpha": 0.51, "gamma": 0.21, "shift": "absolute"}
                components = weights.copy()
                for name in (
                    "source_penultimate",
                    "source_classifier",
                    "target_penultimate",
                    "target_classifier",
                ):
                    components[name] = random.uniform(1, 9, len(models))
                rows["components"] += [row | shared for row in components.to_dict("records")]
                scores = {
                    "rest": pd.Series(rest(components), models),
                    "leep": accuracy[:-1],
                    "lead": -accuracy,
                    "sfda": pd.Series(1.0, models),
                }
                for metric, values in scores.items():
                    row = shared | {"metric": metric}
                    for model, score in values.items():
                        rows["scores"].append(row | {"model": model, "score": score})
                        for stage, seconds in (("extraction", 2.0), ("scoring", 0.25)):
                            rows["timings"].append(row | {"model": model, "stage": stage, "seconds": seconds})
                    if truth:
                        measures = all_measures(values, accuracy[values.index])
                        rows["agreement"].append(row | measures | {"models": len(values)})
        return _results(rows, {"mine": {name: name for name in models}}, targets, metrics, [""], experiment)

    return build
