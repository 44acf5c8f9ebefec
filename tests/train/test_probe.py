import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from tiny_sets import write_layout
from toys import save_checkpoint, shards_in, small_network

import rest_repro
from rest_repro._errors import InputError, UnreadableImageError
from rest_repro._presets import read_preset
from rest_repro._store import cache_usage, clear_cache
from rest_repro.inputs import DataSpec, _decode
from rest_repro.train import TruthConfig, open_splits
from rest_repro.train._linear import LeastSquares, Logistic

PROBE = TruthConfig("probe")
SHORT = TruthConfig(**read_preset("truth", "short") | {"image_size": 32})


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("columns", [8, 90])
def test_the_fit_is_scikit_learn_s(columns, multilabel):
    generator = np.random.default_rng(0)
    labels = np.arange(60) % 3
    targets = np.eye(3, dtype=bool)[labels] | (multilabel & (generator.random((60, 3)) < 0.2))
    features = (generator.normal(size=(60, columns)) + targets @ generator.normal(size=(3, columns))) * 40 + 9
    unseen = generator.normal(size=(20, columns)) * 40
    model = Logistic(features, targets, multilabel=multilabel)
    assert all(model.fit(penalty) for penalty in (1e-1, 1e-3))

    mean, length = features.mean(0), np.sqrt(features.var(0).sum())

    def theirs(labels):
        fitted = LogisticRegression(C=1 / (60 * 1e-3), tol=1e-10).fit((features - mean) / length, labels)
        return fitted.predict_proba((unseen - mean) / length)

    expected = np.stack([theirs(column)[:, 1] for column in targets.T], 1) if multilabel else theirs(labels)
    found = expit(model.logits(unseen)) if multilabel else softmax(model.logits(unseen), 1)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [2, 9])
def test_constant_features_give_the_classes_shares(columns):
    model = Logistic(np.ones((4, columns)), np.eye(2, dtype=bool)[[0, 0, 0, 1]], multilabel=False)
    model.fit(1e-3)
    np.testing.assert_allclose(softmax(model.logits(np.ones((1, columns)))), [[0.75, 0.25]], atol=1e-3)


def test_the_probe_learns_and_the_test_split_decides_nothing(cell, target):
    result = cell(PROBE)
    assert result == json.loads(json.dumps(result, allow_nan=False))
    assert result["accuracy"] > 75  # chance is 33
    assert result["images"] == {"train": 30, "validation": 6, "test": 15}
    assert [point["penalty"] for point in result["grid"]] == PROBE.penalties
    for old, new in (("class0", "aside"), ("class1", "class0"), ("aside", "class1")):
        (target / "test" / old).rename(target / "test" / new)
    swapped = cell(PROBE)
    assert swapped["accuracy"] < 50
    assert (swapped["grid"], swapped["chosen"]) == (result["grid"], result["chosen"])


def test_the_cache_follows_content_and_protocol_but_not_names(cell, target, private_cache):
    def entries():
        return {path: path.stat().st_ino for path in private_cache.glob("*/truth/*.entry")}

    first, written = cell(PROBE), entries()
    (target / "train/class0/0.png").rename(target / "train/class0/renamed.png")
    assert cell(TruthConfig("probe", steps=1)) == first
    assert len(written) == 1
    assert entries() == written  # a second fit would have replaced the file
    cell(PROBE, seed=1)
    assert cell(TruthConfig("probe", penalties=[1e-3]))["images"]["validation"] == 0
    cell(PROBE, {"model": small_network(1), "size": 32})
    cell(PROBE, data=DataSpec(kind="folder", path=str(target), measure="mean_per_class"))
    (target / "train/class0/renamed.png").rename(target / "train/class1/renamed.png")
    cell(PROBE)
    assert len(entries()) == 6
    assert cache_usage()["truth"] > 0
    clear_cache(downloads=False)
    assert cache_usage() == {}


def test_the_probe_reuses_the_features_of_a_ranking(cell, target, private_cache, tmp_path):
    model = save_checkpoint("test_resnet", tmp_path / "model.safetensors")
    for split in ("train", "test"):
        rest_repro.rank(
            target / split,
            [model],
            metrics=["logme"],
            preprocess="crop",
            resamples=0,
        )
    shards = set(shards_in(private_cache))
    cell(PROBE, model)
    assert set(shards_in(private_cache)) == shards != set()


@pytest.mark.parametrize(
    "config", [PROBE, TruthConfig("finetune", learning_rates=[0.1], weight_decays=[0], steps=2)]
)
def test_unreadable_images_are_named_and_change_nothing(cell, target, config):
    clean = cell(config)
    (target / "train/class0/empty.png").touch()
    (target / "test/class1/cut.png").write_bytes((target / "test/class1/0.png").read_bytes()[:200])
    faulty = cell(config)
    assert {split: list(names) for split, names in faulty["skipped"].items()} == {
        "train": ["train/class0/empty.png"],
        "test": ["test/class1/cut.png"],
    }
    assert all(faulty[key] == clean[key] for key in ("images", "grid", "repeats"))
    assert cell(config) == faulty


def test_an_image_that_becomes_decodable_is_used(cell, target, monkeypatch):
    decode = _decode._decode_unchanged

    def picky(path, digest):
        if path == target / "train/class0/0.png":
            raise UnreadableImageError("no plug-in")
        return decode(path, digest)

    with monkeypatch.context() as patch:
        patch.setattr(_decode, "_decode_unchanged", picky)
        assert cell(PROBE)["images"]["train"] == 29
    assert cell(PROBE)["images"]["train"] == 30


def test_a_leak_is_named_and_an_unreadable_test_split_refused(cell, target):
    shutil.copy(target / "train/class0/0.png", target / "test/class0/leak.png")
    note = "The training images include copies of 1 test image, which inflates accuracy."
    assert note in cell(PROBE)["notes"]
    for path in target.glob("test/*/*"):
        path.write_text("no image")
    with pytest.raises(InputError, match="lacks a readable test image"):
        cell(PROBE)


def test_voc_is_trained_and_evaluated_on_all_its_labels(cell, tmp_path):
    spec = DataSpec(**read_preset("target", "voc2007"), path=str(write_layout("voc2007", tmp_path / "voc")))
    splits = open_splits(spec, download=False)
    assert splits.train.annotations.counts()["sizes"] == {"bird": 3, "person": 6}
    assert splits.test.annotations.counts()["sizes"] == {"bird": 1, "person": 2}
    assert cell(PROBE, data=spec)["measure"] == "11-point mAP"


WARM = """
import json, sys
from rest_repro import inputs as data, features as extract, train as finetune, models
(spec,) = models.parse_models([sys.argv[1]])
splits = finetune.open_splits(data.DataSpec(kind="folder", path=sys.argv[2]), download=False)
options = {"preprocess": "crop", "seed": 0, "execution": extract.Execution()}
weights = models.locate(spec, download=False)
configs = [finetune.TruthConfig(**values) for values in json.loads(sys.argv[3])]
print(json.dumps([finetune.measure(spec, weights, splits, config, **options) for config in configs]))
assert not {"torch", "sklearn", "scipy.optimize"} & set(sys.modules)
"""


@pytest.mark.slow
def test_a_cached_cell_needs_no_torch(cell, target, tmp_path):
    model = save_checkpoint("test_resnet", tmp_path / "weights.safetensors")
    (target / "train/class0/text.png").write_text("no image")
    tuning = {"method": "finetune", "learning_rates": [0.01], "steps": 1, "repeats": 1, "image_size": 32}
    configs = [{"method": "probe"}, tuning]
    cold = [cell(TruthConfig(**values), model) for values in configs]
    command = [sys.executable, "-c", WARM, model, target, json.dumps(configs)]
    assert json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) == cold


@pytest.mark.parametrize("config", [PROBE, SHORT])
@pytest.mark.parametrize(
    ("task", "measure"), [("multilabel", "mean average precision"), ("regression", "R² in percent")]
)
def test_multilabel_and_regression_are_learnt_in_their_usual_measures(cell, target, config, task, measure):
    labels = {"multilabel": ["red;warm", "green", "blue;warm"], "regression": [1000.5, 1200.25, 1400.75]}[
        task
    ]
    rows = [
        f"{path.relative_to(target)},{labels[int(path.parent.name[-1])]},{path.parent.parent.name}"
        for path in sorted(target.rglob("*.png"))
    ]
    (target / "labels.csv").write_text("\n".join(["path,label,split", *rows]))
    result = cell(config, data=DataSpec(kind="folder", path=str(target / "labels.csv"), task=task))
    assert (result["measure"], result["images"]["test"]) == (measure, 15)
    # The chance levels are 42 and 0. The pictures' noise hides part of their tint from an untrained network.
    assert result["accuracy"] > (80 if task == "multilabel" else 60 if config is PROBE else 35)


def test_the_probe_for_regression_is_ridge_regression():
    generator = np.random.default_rng(0)
    features, numbers = generator.normal(size=(30, 5)) * 40 + 9, generator.normal(size=(30, 1)) + 100
    model = LeastSquares(features, numbers)
    model.fit(0.1)
    design = (features - features.mean(0)) / np.sqrt(features.var(0).sum())
    weights = np.linalg.solve(design.T @ design / 30 + 0.1 * np.eye(5), design.T @ numbers / 30)
    np.testing.assert_allclose(model.logits(features), design @ weights + numbers.mean())
