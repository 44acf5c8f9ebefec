"""`ranking.predictions`, `predictions.csv` and the recommended model's mistakes."""

import base64
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import precision_score, recall_score
from toys import class_folders, picture

from rest_repro import Embeddings, rank, read_results

pytestmark = pytest.mark.usefixtures("shared_cache")

QUICK = {"metrics": "ridge", "source": "none", "resamples": 0}
COLUMNS = ["path", "split", "label", "predicted", "confidence"]


def of_arrays(labels, features, **options):
    return rank(Embeddings.from_arrays({"a": features}, labels, **options))


def blobs(seed, classes, count, separation):
    generator = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return labels, separation * generator.normal(size=(classes, 12))[labels] + generator.normal(
        size=(count, 12)
    )


@pytest.fixture
def split(tmp_path):
    class_folders(tmp_path / "set" / "train", each=12)
    class_folders(tmp_path / "set" / "test", each=5, seed=1)
    return tmp_path / "set"


def test_every_image_has_a_row_and_the_test_rows_give_the_test_figure(split, toy_models):
    ranking = rank(split, toy_models[:2], out="out", **QUICK)
    table = ranking.predictions
    assert list(table.columns) == COLUMNS
    assert sorted(table["path"]) == sorted(
        path.relative_to(split).as_posix() for path in split.rglob("*.png")
    )
    assert list(table["split"] + "/" + table["label"]) == [path.rpartition("/")[0] for path in table["path"]]
    test = table[table["split"] == "test"]
    assert 100 * (test["label"] == test["predicted"]).mean() == pytest.approx(
        ranking.to_dict()["test"]["value"]
    )
    pd.testing.assert_frame_equal(read_results("out").predictions, table)
    mistakes = ranking.results.record.mistakes
    assert (mistakes.model, mistakes.split, mistakes.images) == (ranking.recommended, "test", 15)
    assert sum(cell.images for cell in mistakes.confusions) == 15


def test_a_training_image_is_predicted_by_a_head_that_has_not_learnt_it():
    """With more features than images, a head gives every training image its own label, right or wrong."""
    labels, features = blobs(0, 2, 60, 3)
    features = np.hstack([features, np.random.default_rng(1).normal(size=(60, 300))])
    labels[[4, 7]] ^= 1
    ranking = of_arrays(labels, features)
    wrong = ranking.predictions.query("label != predicted")
    assert list(wrong["path"]) == ["4", "7"]
    assert {one.path for one in ranking.results.record.mistakes.examples} == {"4", "7"}


@pytest.mark.parametrize(("classes", "separation"), [(2, 0.3), (10, 0.6), (10, 1.2), (40, 1)])
def test_the_mean_confidence_is_the_accuracy(classes, separation):
    table = of_arrays(*blobs(0, classes, 1200, separation)).predictions
    assert table["confidence"].mean() == pytest.approx(
        (table["label"] == table["predicted"]).mean(), abs=0.03
    )


def test_a_wrong_label_shows_with_its_picture_and_so_does_a_copy_under_another_label(split, toy_models):
    picture([9, 9], tint=0).save(split / "train" / "class1" / "misfiled.png")
    shutil.copy(split / "train" / "class0" / "0.png", split / "train" / "class2" / "twin.png")
    shutil.copy(split / "train" / "class1" / "1.png", split / "test" / "class0" / "across.png")
    shutil.copy(split / "train" / "class2" / "2.png", split / "train" / "class2" / "harmless.png")
    mistakes = rank(split, toy_models[:2], **QUICK).results.record.mistakes
    (example,) = (one for one in mistakes.examples if one.path.endswith("misfiled.png"))
    assert (example.label, example.predicted) == ("class1", "class0")
    assert Image.open(io.BytesIO(base64.b64decode(example.picture))).size == (112, 112)
    confidences = [one.confidence for one in mistakes.examples]
    assert confidences == sorted(confidences, reverse=True)
    assert sorted(sorted(one.path for one in copies) for copies in mistakes.conflicts) == [
        ["test/class0/across.png", "train/class1/1.png"],
        ["train/class0/0.png", "train/class2/twin.png"],
    ]


def test_each_label_has_its_recall_and_precision_at_the_threshold():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(300, 8))
    flags = features[:, :2] + generator.normal(size=(300, 2)) > [0, 1.5]
    ranking = of_arrays([list(np.array(["common", "rare"])[row]) for row in flags], features)
    for number, name in enumerate(["common", "rare"]):
        said = ranking.predictions["predicted"].str.contains(name)
        recall, precision = (100 * score(flags[:, number], said) for score in (recall_score, precision_score))
        assert f"{name} (recall {recall:.0f}%, precision {precision:.0f}%)" in ranking.verdict


def test_a_regression_gives_its_error_in_the_labels_units(tmp_path):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(400, 4))
    ranking = of_arrays(-5000 + 1000 * features[:, 0] + 100 * generator.normal(size=400), features)
    table = read_results(ranking.save(tmp_path / "out")).predictions
    error = (table["label"] - table["predicted"]).abs().mean()
    assert error == pytest.approx(80, abs=8)
    assert f"mean absolute error out of fold is {error:.3g}, in the labels' units" in ranking.verdict
    assert table["confidence"].isna().all()


def test_labels_stay_text_in_the_file(tmp_path):
    labels, features = blobs(0, 5, 50, 3)
    names = np.array(["=1+1", "007", "1e3", 'a,"b"', "<b>x</b>"])[labels]
    folder = of_arrays(names, features).save(tmp_path / "out")
    assert "'=1+1" in (folder / "predictions.csv").read_text(encoding="utf-8")
    assert list(read_results(folder).predictions["label"]) == list(names)


def test_a_rerun_without_labels_leaves_no_stale_predictions(split, flat, toy_models):
    rank(split, toy_models[:2], out="out", **QUICK)
    assert rank(flat, toy_models[:2], out="out", source="none").predictions is None
    assert read_results("out").predictions is None
    assert "predictions.csv" not in read_results("out").manifest["files"]


def test_a_hydra_run_that_recommends_a_model_has_them_too(hydra_main, toy_hub, split):
    hydra_main(*toy_hub, "target=folder", f"target.path={split}", "source=none", "out=out")
    assert read_results("out").predictions["split"].value_counts().to_dict() == {"train": 36, "test": 15}


def uneven(count=1500):
    generator = np.random.default_rng(0)
    labels = np.where(np.arange(count) % 25, "good", "defect")
    return labels, generator.normal(size=(count, 6)) + 1.5 * (labels == "defect")[:, None] * np.eye(6)[0]


def test_under_the_cap_precision_is_still_that_of_the_whole_set():
    embeddings = Embeddings.from_arrays({"a": uneven()[1]}, uneven()[0])
    whole, capped = (rank(embeddings, labelled_samples=cap).results.record.mistakes for cap in (None, 200))
    assert (whole.sampled_from, capped.sampled_from, capped.images) == (None, 1500, 200)
    assert whole.labels[0].name == capped.labels[0].name == "defect"
    assert capped.labels[0].precision == pytest.approx(whole.labels[0].precision, abs=5)


def test_the_answer_says_where_the_probabilities_assume_equal_classes_and_the_remedy_holds():
    embeddings = Embeddings.from_arrays({"a": uneven()[1]}, uneven()[0])
    balanced = rank(embeddings)
    said = balanced.predictions.query("predicted == 'defect'")
    assert (
        f"where it says defect, it is right {(said['label'] == 'defect').mean():.0%} of" in balanced.verdict
    )
    assert "equally common" not in rank(embeddings, measure="accuracy").verdict


def test_a_regressions_example_shows_its_label_in_full():
    features = np.random.default_rng(0).normal(size=(60, 3))
    labels = 1_000_000 + np.round(features[:, 0] * 3 + np.arange(60) % 2, 1)
    example = of_arrays(labels, features, task="regression").results.record.mistakes.examples[0]
    assert float(example.label) == labels[int(example.path)]
    assert float(example.predicted) == pytest.approx(float(example.label), abs=3)
