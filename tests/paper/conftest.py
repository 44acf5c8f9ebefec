from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rest_repro import published
from rest_repro._presets import read_preset
from rest_repro._records import ModelCard, Settings
from rest_repro.analysis import join_ground_truth, published_rows
from rest_repro.metrics import METRICS, rest
from rest_repro.results import (
    TABLE_COLUMNS,
    Experiment,
    GroundTruthRecord,
    HubRecord,
    Manifest,
    MetricRecord,
    Results,
    make_table,
)


def _record(metric):
    return MetricRecord(metric.label, metric.caveat, reads=tuple(sorted(metric.needs | metric.options)))


def _built_once(build):
    """Tests that ask for the same results each get a copy of them."""
    built = {}

    def copied(*args, **options):
        key = repr((args, options))
        if key not in built:
            built[key] = build(*args, **options)
        # Through `replace`, so that the copy reads its own manifest again.
        return replace(deepcopy(built[key]))

    return copied


def _results(rows, hubs, targets, metrics, variants, experiment, truth, sizes=None):
    manifest = Manifest(
        settings={"seed": 0},
        experiment=Experiment(**experiment),
        hubs={hub: HubRecord(labels) for hub, labels in hubs.items()},
        targets=list(targets),
        metrics={name: _record(METRICS[name]) for name in metrics},
        variants=variants,
    )
    tables = {name: make_table(name, rows.get(name, ())) for name in TABLE_COLUMNS}
    return join_ground_truth(
        Results(**tables, manifest=manifest.to_dict()),
        dict.fromkeys(hubs, truth) if len(truth) else {},
        card_of=lambda hub, model: ModelCard((sizes or {}).get(model)),
    )


@pytest.fixture(scope="session")
def replayed():
    """What an overlay gives on a machine without weights or images."""

    @_built_once
    def build(overlay, hubs=("cnn", "cnn_released"), targets=tuple(published.TARGET_LABELS)):
        preset = read_preset("experiment", overlay)
        chosen = next(one["override /metrics"] for one in preset["defaults"] if "override /metrics" in one)
        metrics, experiment = read_preset("metrics", chosen)["names"], preset["experiment"]
        variants = preset.get("variants", [{"label": ""}])
        rows, labels = {}, {}
        for hub in hubs:
            config = read_preset("hub", hub)
            labels[hub] = {model["name"]: model["label"] for model in config["models"]}
            settings = [
                Settings(
                    variant=variant["label"],
                    source="mini_imagenet",
                    labelled_samples=None,
                    preprocess=config["preprocess"],
                    shift=config["shift"],
                    samples=None if "k" in variant else config["samples"],
                    **{key: value for key, value in variant.items() if key not in ("label", "named_for")},
                )
                for variant in variants
            ]
            for name, found in published_rows(
                hub, targets, metrics, settings, experiment["references"]
            ).items():
                rows.setdefault(name, []).extend(found)
        names = [variant["label"] for variant in variants]
        return _results(rows, labels, targets, metrics, names, experiment, published.finetune_accuracy())

    return build


@pytest.fixture(scope="session")
def made_up():
    """Random numbers in the shape of a measured run. The last model has no head, so LEEP skips it."""

    @_built_once
    def build(
        models="abcd",
        targets=("one", "two"),
        seeds=(0,),
        truth=True,
        source="photos",
        accuracies=None,
    ):
        random = np.random.default_rng(0)
        models, metrics = list(models), ["rest", "leep", "lead", "sfda"]
        rows = {name: [] for name in TABLE_COLUMNS}
        weights = pd.DataFrame({"model": models, "penultimate_width": 64, "samples": 20})
        for layer in ("penultimate", "classifier"):
            weights[f"weight_{layer}"] = random.uniform(2, 30, len(models))
            weights[f"weight_{layer}_rows"] = weights[f"weight_{layer}_cols"] = 64
        for target in targets:
            accuracy = pd.Series(accuracies or random.uniform(60, 95, len(models)), models)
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
        ground_truth = pd.DataFrame(rows.pop("ground_truth"))
        hubs = {"mine": {name: name for name in models}}
        sizes = {name: 1000 * (1 + place) for place, name in enumerate(models)}
        return _results(rows, hubs, targets, metrics, [""], {}, ground_truth, sizes)

    def with_experiment(*args, **options):
        chosen = {key: options.pop(key) for key in vars(Experiment()) if key in options}
        return build(*args, **options).with_record(experiment=Experiment(**chosen))

    return with_experiment


@pytest.fixture(scope="session")
def benchmark_shaped():
    """Random numbers for five models, of which two have no head, judged by a probe under two variants."""

    @_built_once
    def build(metrics=("rest", "leep", "nleep", "logme", "sfda"), targets=4, seeds=3, source="imagenet"):
        random = np.random.default_rng(0)
        models = [
            *("timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k", "hf:google/vit-base-patch16-224"),
            *("hf:facebook/dinov2-small", "detr-resnet-50"),
        ]
        names = [f"target-set-{number}" for number in range(targets)]
        truth = pd.DataFrame(random.normal(0, 4, (5, targets)) + np.c_[[70, 74, 80, 82, 66]], models, names)
        weights = pd.DataFrame({"model": models, "penultimate_width": 64, "samples": 20})
        for layer in ("penultimate", "classifier"):
            weights[f"weight_{layer}"] = random.uniform(2, 30, 5)
            weights[f"weight_{layer}_rows"] = weights[f"weight_{layer}_cols"] = 64
        rows = {"scores": [], "components": []}
        variants = {"2 labels a class": 20, "all labels": 400}
        for target in names:
            accuracy = truth[target]
            whole = {metric: accuracy + random.normal(0, 4, 5) for metric in metrics}
            for seed in range(seeds):
                components = weights.copy()
                for layer in ("penultimate", "classifier"):
                    components[f"target_{layer}"] = random.uniform(1, 9, 5)
                    components[f"source_{layer}"] = random.uniform(1, 9, 5) * len(source) / 8
                components.loc[3:, components.columns.str.contains("classifier")] = np.nan
                few = {metric: accuracy + random.normal(0, 9, 5) for metric in metrics if metric != "nleep"}
                if "sfda" in few and target == names[0]:
                    few["sfda"] = pd.Series(1.0, models)
                for (variant, labelled), scores in zip(variants.items(), (few, whole), strict=True):
                    shared = {"hub": "mine", "target": target, "origin": "measured", "seed": seed}
                    shared |= {"variant": variant, "labelled_samples": labelled, "source": source}
                    shared |= {"samples": 20, "alpha": 0.51, "gamma": 0.21, "shift": "absolute"}
                    rows["components"] += [row | shared for row in components.to_dict("records")]
                    for metric, values in (scores | {"rest": pd.Series(rest(components), models)}).items():
                        values = values[:3] if metric in ("leep", "nce") else values
                        row = shared | {"metric": metric}
                        rows["scores"] += [
                            row | {"model": key, "score": value} for key, value in values.items()
                        ]
        long = truth.rename_axis("model").reset_index().melt("model", names, "target", "accuracy")
        results = _results(
            rows,
            {"mine": {name: name for name in models}},
            names,
            metrics,
            list(variants),
            read_preset("experiment", "audit")["experiment"],
            long,
            dict(zip(models, (11, 25, 86, 22, 23), strict=True)),
        )
        return results.with_record(ground_truth=GroundTruthRecord("probe", "a linear probe's test accuracy"))

    return build
