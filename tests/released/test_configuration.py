"""Every key of `python -m rest_repro`, and every option of every group."""

import hashlib
import io
import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from released import surface
from released.common import MODELS, assert_released, assert_whole, image, only, scores_of, size_of

from rest_repro import read_results

TOYS = {"hub.models": MODELS, "target": "folder", "target.path": "targets/first", "source": "none"}
TWO_TARGETS = TOYS | {"target": "folders", "target.path": "targets"}
# A run that measures nothing still writes its folder if it has a name.
NO_WEIGHTS = {"download": False, "experiment.name": "bare"}
FEATURE_BYTES = 18 * 96 * 4  # of one model on the first target
RUNS = []


def given(*runs):
    """Give a test the `run` of each of these overrides, and count their keys and options as covered."""
    RUNS.extend(runs)
    return pytest.mark.parametrize("run", runs, indirect=True, ids=lambda run: run.get("+experiment", ""))


def as_arguments(overrides):
    # Hydra's grammar is JSON's without quotes around the keys.
    values = {key: re.sub(r'"(\w+)":', r"\1:", json.dumps(value)) for key, value in overrides.items()}
    return [f"{key}={overrides[key] if key in surface.GROUPS else value}" for key, value in values.items()]


@pytest.fixture
def run(request, hydra_main, tmp_path):
    def run(*flags, **changes):
        overrides = {"out": str(tmp_path / "out")} | request.param | changes
        hydra_main(*flags, *as_arguments(overrides))
        return read_results(overrides["out"]) if Path(overrides["out"]).exists() else None

    run.overrides = request.param
    return run


VALUES = {"k": 3, "alpha": 0.3, "gamma": 0.6, "preprocess": "crop", "shift": "signed"}


@given(
    TOYS
    | VALUES
    | {"source": "folder", "source.path": "pile", "metrics.names": ["rest", "leep", "logme"]}
    | {"labelled_samples": 12, "logarithm": False, "seed": 4, "repeats": 2, "ground_truth": "truth.csv"}
    | {"device": "cpu", "precision": "float32", "strict": True, "out": "values"}
    | {"experiment.figures": ["rank_difference"]}
)
def test_the_plain_values_give_the_released_scores(run):
    results = run()
    assert_whole(results, "overrides", "files")
    assert_released("values", scores_of(results))
    assert {key: only(results.scores.query("metric == 'rest'")[key]) for key in VALUES} == VALUES
    assert only(results.scores.query("metric == 'leep'")["labelled_samples"]) == 12
    assert results.manifest["devices"] == ["cpu"]
    assert list(results.ground_truth["accuracy"]) == [60, 67, 74]
    assert len(results.agreement.query("metric == 'rest'")) == 2
    assert len(list(Path("values").glob("figure_rank_difference*.pdf"))) == 1
    for key in ("device", "precision"):
        with pytest.raises(SystemExit, match=key):
            run(**{key: "abacus"})


@given(
    {"hub.models": MODELS, "target": "digits", "source": "photos", "metrics": "core"}
    | {"samples": 8, "labelled_per_class": 2}
)
def test_a_sweep_on_the_built_in_images_gives_the_released_scores(run, tmp_path):
    results = run("-m", "alpha=0.2,0.8", f"hydra.sweep.dir={tmp_path}/jobs")
    assert_whole(results, "jobs", "overrides")
    assert {"rest", "leep", "logme", "sfda"} <= set(results.scores["metric"])
    rest = results.scores.query("metric == 'rest'")
    assert_released("sweep", {f"{row.variant} {row.model}": row.score for row in rest.itertuples()})
    assert only(rest["samples"]) == 8
    assert only(results.scores.query("metric == 'logme'")["labelled_samples"]) == 20


@given(
    TOYS
    | {"hub.name": "mine", "hub.note": "A note.", "hub.preprocess": "squash", "hub.shift": "signed"}
    | {"hub.samples": 5, "hub.path": ".", "metrics.names": ["rest", "logme"]}
    | {
        "hub.models": [
            {"model": "timm:test_resnet", "name": "a", "label": "The first", "by_hand": "Ask."},
            {"model": "timm:test_resnet", "name": "url", "url": "${oc.env:SERVER}/net.safetensors"},
            {"model": "timm:test_resnet", "name": "repo", "repo": "lab/net", "revision": "tested"},
            {"model": "timm:test_resnet@a_and_b.safetensors", "name": "prefix", "prefix": "teacher."},
            {"model": MODELS[0], "name": "mean", "mean": [0.1, 0.2, 0.3]},
            {"model": MODELS[0], "name": "std", "std": [0.1, 1, 4]},
            {"model": MODELS[0], "name": "size", "size": 64},
            {"model": MODELS[0], "name": "arguments", "arguments": {"act_layer": "gelu"}},
            {"model": MODELS[0], "name": "layers"}
            | {"penultimate_layer": "layer1.0.conv1", "classifier_layer": "none"},
        ]
    }
)
def test_every_key_of_a_hub_and_of_its_entries_has_its_effect(run, server):
    weights = Path("b.safetensors").read_bytes()
    server.files |= {"net.safetensors": weights, "lab/net/model.safetensors": weights}
    results = run()
    assert_released("hub entries", scores_of(results))
    logme = results.scores.query("metric == 'logme'").set_index("model")["score"]
    assert logme[["url", "repo"]].tolist() == pytest.approx([logme["prefix"]] * 2)
    assert (logme[["prefix", "mean", "std", "size", "arguments"]] - logme["a"]).abs().min() > 0.002
    assert results.components.set_index("model")["penultimate_layer"]["layers"] == "layer1.0.conv1"
    rest = results.scores.query("metric == 'rest'")
    assert [only(rest[key]) for key in ("hub", "preprocess", "shift", "samples")] == [
        "mine",
        "squash",
        "signed",
        5,
    ]
    assert results.manifest["hubs"]["mine"]["note"] == "A note."
    assert results.manifest["hubs"]["mine"]["models"]["a"] == "The first"


@given(
    NO_WEIGHTS
    | {"hub": "ssl", "hub.include": ["cnn"], "hub.ground_truth": False}
    | {"target": "cifar", "target.each": ["dtd", "pets"], "strict": True}
)
def test_a_hub_includes_others_and_a_strict_run_fails_on_what_is_missing(run, tmp_path):
    with pytest.raises(SystemExit, match="strict"):
        run()
    results = read_results(tmp_path / "out")
    assert len(results.manifest["hubs"]["ssl"]["models"]) == 12 + 11
    assert results.manifest["targets"] == ["dtd", "pets"]
    assert {"hub", "target", "what", "reason"} <= set(results.manifest["not_measured"][0])
    assert results.ground_truth.empty


@given(
    NO_WEIGHTS
    | {"hub": "cnn_both", "hub.each": ["cnn", "small"], "target": "cifar10", "metrics": "all"}
    | {"experiment.references": ["rest_table1"]}
)
def test_hubs_run_side_by_side_and_beside_the_printed_numbers(run):
    results = run()
    assert list(results.manifest["hubs"]) == ["cnn", "small"]
    assert set(surface.FUNCTIONS["rest_repro.metrics"]) - set(results.manifest["metrics"]) == {"stable_rank"}
    assert only(results.agreement.query("metric == 'rest' and origin == 'reported'")["tau_w"]) == 0.921


@given(
    TWO_TARGETS
    | {"source": "mini_imagenet", "source.path": "pile", "ground_truth": "truth.csv", "truth": "none"}
    | {"experiment.name": "mine", "experiment.title": "My title", "metrics.names": ["rest", "logme"]}
    | {"experiment.tables": ["scores"]}
    | {
        "variants": [
            {"label": "few", "k": 1, "labelled_per_class": 2, "alpha": 0.9},
            {"label": "many", "samples": 7, "gamma": 0.8},
        ]
    }
)
def test_an_experiment_has_variants_and_tables(run):
    results = run()
    rest = results.scores.query("metric == 'rest'").groupby("variant")[["samples", "alpha", "gamma"]].first()
    assert rest.loc[["few", "many"]].to_numpy().tolist() == [[3, 0.9, 0.21], [7, 0.51, 0.8]]
    assert only(results.scores.query("metric == 'rest'")["source"]) == "mini_imagenet"
    assert only(results.scores.query("metric == 'logme' and variant == 'few'")["labelled_samples"]) == 6
    assert results.manifest["targets"] == ["first", "second"]
    assert [results.manifest["experiment"][key] for key in ("name", "title")] == ["mine", "My title"]
    files = " ".join(results.manifest["files"])
    assert set(re.findall(r"table_(\w+)\.tex", files)) == {"scores"}


@given(TOYS | {"hub.models": MODELS[:1], "metrics.names": ["logme"], "experiment.fresh_cache": True})
def test_a_fresh_cache_keeps_no_features(run, empty_cache):
    run()
    without_features = size_of(empty_cache)
    run(**{"experiment.fresh_cache": False})
    assert size_of(empty_cache) - without_features > FEATURE_BYTES


@given(TOYS | {"hub.models": MODELS[:1], "metrics.names": ["logme"], "shards": 2, "shard": 1})
def test_a_shard_fills_its_part_of_the_cache_and_writes_no_result(run, empty_cache):
    assert run() is None
    without_features = size_of(empty_cache)
    run(shard=0)
    assert size_of(empty_cache) - without_features > FEATURE_BYTES


@given({"+cluster": "joblib"}, {"+cluster": "local"}, {"+cluster": "slurm"})
def test_a_cluster_option_sets_up_its_launcher(run, capsys):
    """Hydra's own launchers do the rest; the slow tests run the two that need no Slurm."""
    run("--cfg=hydra")
    hydra = yaml.safe_load(capsys.readouterr().out)["hydra"]
    assert hydra["launcher"]["_target_"].endswith(f"{run.overrides['+cluster'].title()}Launcher")
    assert hydra["sweeper"]["params"] == {"shard": "range(${shards})"}


@given({"redraw": str(Path(__file__).parents[1] / "formats" / "v1" / "ranking")})
def test_a_stored_folder_is_drawn_again(run):
    results = run()
    pd.testing.assert_frame_equal(results.scores, read_results(run.overrides["redraw"]).scores)
    assert "report.html" in results.manifest["files"]


@given(
    TOYS
    | {"truth": "probe", "metrics": "none", "target.measure": "mean_per_class"}
    | {"truth.penalties": [0.1, 0.001], "truth.validation": 0.4}
)
def test_a_probe_measures_the_released_ground_truth(run):
    results = run()
    assert results.scores.empty
    assert_released("probe", list(results.ground_truth["accuracy"]))
    cell = results.manifest["ground_truth"]["cells"][0]
    assert [point["penalty"] for point in cell["grid"]] == [0.1, 0.001]
    assert cell["images"] == {"train": 15, "validation": 6, "test": 3}
    assert "class" in cell["measure"]


PROTOCOL = {"steps": 2, "batch_size": 4, "repeats": 2, "image_size": 32}


@given(
    TOYS
    | {"hub.models": MODELS[:1], "metrics": "none", "truth": "finetune", "truth.method": "finetune"}
    | {"truth.learning_rates": [0.01, 0.001], "truth.weight_decays": [0], "truth.checkpoint_seconds": 0}
    | {f"truth.{key}": value for key, value in PROTOCOL.items()}
)
def test_fine_tuning_follows_the_given_protocol(run):
    results = run()
    truth = results.manifest["ground_truth"]
    assert {key: truth[key] for key in PROTOCOL} == PROTOCOL
    assert (truth["method"], truth["protocol"]) == ("finetune", "reduced")
    (cell,) = truth["cells"]
    assert [(point["learning_rate"], point["weight_decay"]) for point in cell["grid"]] == [
        (0.01, 0),
        (0.001, 0),
    ]
    assert len(cell["repeats"]) == 2
    assert only(results.ground_truth["accuracy"]) == pytest.approx(sum(cell["repeats"]) / 2)
    assert results.manifest["settings"]["truth"]["checkpoint_seconds"] == 0


def png(seed):
    image(seed).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def textures():
    """Six images in the layout of DTD, two for each split, in an archive inside an archive."""
    names = [f"class{seed % 2}/{seed}.png" for seed in range(6)]
    files = {f"dtd/images/{name}": png(seed) for seed, name in enumerate(names)}
    for start, split in ((0, "train"), (2, "val"), (4, "test")):
        files[f"dtd/labels/{split}1.txt"] = "\n".join(names[start : start + 2])
    return zipped({"inner.zip": zipped(files)})


def parquet(seeds):
    rows = [{"photo": {"bytes": png(seed), "path": None}, "kind": seed % 2} for seed in seeds]
    return pd.DataFrame(rows).to_parquet(row_group_size=2)


ARCHIVE = {
    "name": "archived",
    "kind": "named",
    "classes": 77,
    "measure": "top1",
    "split": "all",
    "layout": "dtd",
    "archive_bytes": 123_000_000,
    "archives": [
        {"url": "${oc.env:SERVER}/set.zip", "md5": hashlib.md5(textures()).hexdigest()}
        | {"into": "dtd", "inner": "inner.zip"}
    ],
}
MIRROR = ARCHIVE | {
    "name": "mirrored",
    "layout": "pets",
    "archives": [{"url": "${oc.env:SERVER}/second_choice.zip"}],
    "mirror": "lab/set",
    "revision": "tested",
    "prefer_mirror": True,
    "mirror_bytes": 456_000_000,
    "mirror_note": "Not the original.",
    "image_column": "photo",
    "label_column": "kind",
    "train_splits": ["early", "late"],
    "test_splits": ["held"],
}


def data_sets(**roles):
    rest = TOYS | {"hub.models": MODELS[:2], "source": "photos", "metrics.names": ["rest"], "samples": 4}
    keys = {f"{role}.{key}": value for role, spec in roles.items() for key, value in spec.items()}
    return rest | {"target.path": None} | keys


@given(
    data_sets(target=ARCHIVE, source=MIRROR | {"row_groups": 2}),
    data_sets(source=ARCHIVE, target=MIRROR | {"row_groups": 0}),
)
def test_data_sets_come_from_an_archive_and_from_a_mirror(run, server, empty_cache, capsys):
    server.files["set.zip"] = textures()
    for start, split in ((0, "early"), (4, "late"), (8, "held"), (12, "other")):
        file = f"datasets/lab/set/data/{split}-00000-of-00001.parquet"
        server.files[file] = parquet(range(start, start + 4))
    manifest = run().manifest
    found = {name: (facts["images"], facts["classes"]) for name, facts in manifest["data"].items()}
    # Labels are not read where row groups are fetched singly.
    assert found == {
        "archived": (6, 2),
        "mirrored": (12, None if "source.row_groups" in run.overrides else 2),
    }
    assert "second_choice.zip" not in server.asked
    assert "Not the original." in manifest["notes"]
    assert "77" in " ".join(manifest["notes"])
    assert "123" in re.findall(r"\d+", capsys.readouterr().err)  # the mirror tells its own size


@given(data_sets(target={"path": "targets/first"}, source={"kind": "group", "each": ["digits"]}))
def test_a_source_may_be_a_group_of_one(run):
    assert only(run().scores["source"]) == "digits"


HUBS = {
    "benchmark": {"benchmark": 10},
    "cnn": {"cnn": 11},
    "cnn_both": {"cnn": 11, "cnn_released": 10},
    "cnn_released": {"cnn_released": 10},
    "mixed": {"mixed": 33},
    "published": {"cnn": 11, "cnn_released": 10, "ssl": 12, "vit": 10},
    "small": {"small": 4},
    "ssl": {"ssl": 12},
    "vit": {"vit": 10},
}
TARGETS = {
    "ablation": "cifar10 cifar100 aircraft food",
    "cifar": "cifar10 cifar100",
    "paper": "aircraft caltech101 cars cifar10 cifar100 dtd flowers food pets sun397 voc2007",
}
SAMPLINGS = {"default": None, "k0": 0, "k1": 1, "k2": 2, "k5": 5}
WEIGHTINGS = {
    "cnn": [0.51, 0.21],
    "k1": [0.95, 0.56],
    "k2": [0.54, 0.2],
    "k5": [0.64, 0.41],
    "transformers": [0.885, 0.65],
    "zero_shot": [0.43, 0],
}
# Each run takes one option of each group, so fifteen runs take them all.
OPTIONS = """
    +experiment  hub           target      sampling  weighting
    table1       cnn_released  cifar       default   cnn
    table2       cnn_both      cifar10     k0        zero_shot
    table3       vit           cifar100    k2        transformers
    audit        cnn           aircraft    k1        k1
    benchmark    benchmark     digits      k2        k2
    ensemble     mixed         caltech101  k5        k5
    figure2      published     cars        k1        cnn
    figure3      small         paper       default   cnn
    figure4      small         ablation    default   cnn
    figure5a     small         dtd         default   cnn
    low_shot     small         flowers     default   cnn
    measures     small         food        default   cnn
    runtime      small         pets        default   cnn
    sample_size  small         sun397      default   cnn
    ssl          ssl           voc2007     default   cnn
"""
OFFLINE = {"source": "mini_imagenet", "download": False, "experiment.figures": []}
CHOICES = [row | OFFLINE for row in pd.read_csv(io.StringIO(OPTIONS), sep=r"\s+").to_dict("records")]


@given(*CHOICES)
def test_an_option_of_a_group_sets_what_it_did(run, capsys):
    run("--cfg=job")
    chosen, config = run.overrides, yaml.safe_load(capsys.readouterr().out)
    assert config["experiment"]["name"] == chosen["+experiment"]
    for group in ("hub", "target", "source"):
        assert config[group]["name"] == chosen[group]
    assert config["k"] == SAMPLINGS[chosen["sampling"]]
    assert [config["alpha"], config["gamma"]] == WEIGHTINGS[chosen["weighting"]]


@pytest.mark.slow
@given(*CHOICES)
def test_an_option_of_a_group_runs_what_it_did(run):
    chosen, results = run.overrides, run()
    manifest = results.manifest
    assert manifest["experiment"]["name"] == chosen["+experiment"]
    assert {name: len(hub["models"]) for name, hub in manifest["hubs"].items()} == HUBS[chosen["hub"]]
    assert manifest["targets"] == TARGETS.get(chosen["target"], chosen["target"]).split()
    assert "measured" not in set(results.scores["origin"])
    if chosen["+experiment"] == "table1":
        replayed = results.agreement.query("metric == 'rest' and origin == 'replayed'")
        assert list(replayed["tau_w"].round(4)) == [0.9214, 0.8727]


def test_every_key_and_option_is_used_above():
    used = set()
    for overrides in RUNS:
        for key, value in overrides.items():
            used.add(f"{key}={value}" if key in surface.GROUPS else key)
            entries = value if isinstance(value, list) else []
            used |= {f"{key}.{name}" for entry in entries if isinstance(entry, dict) for name in entry}
    keys = {f"{parent}.{key}".lstrip(".") for parent, keys in surface.KEYS.items() for key in keys.split()}
    options = {f"{group}={option}" for group, options in surface.GROUPS.items() for option in options.split()}
    assert (keys | options) - used == set()
