"""`load_model(...).predict`: its columns, its pixels, and its agreement with the ranking."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
from PIL import ExifTags, Image
from released.common import COLOURS, tinted, write_colours
from saved_models import predictor
from sklearn.metrics import average_precision_score, r2_score
from torch import nn

from rest_repro import RestError, load_model, rank
from rest_repro._records import Geometry, Preprocessing
from rest_repro.features import Execution
from rest_repro.inputs import every_image
from rest_repro.predict._predictor import Predictor
from rest_repro.saved import SavedModel

VERSION_1 = Path(__file__).parents[1] / "formats" / "model" / "v1"


def mean_colour(task="classification", names=COLOURS, std=1.0):
    """A model whose outputs are the mean red, green and blue, from -0.5 to 0.5."""
    pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.ConstantPad1d((0, len(names) - 3), 0))
    preprocessing = Preprocessing(Geometry((4, 4), 4), (0.5,) * 3, (std,) * 3)
    return Predictor(
        SavedModel(pooled, preprocessing, tuple(names), task, True, None), Execution(device="cpu")
    )


def plain(*colours):
    return [Image.new("RGB", (4, 4), colour) for colour in colours]


def test_classes_get_a_softmax():
    frame = mean_colour().predict(plain("blue", "red"))
    high, low = np.e / (np.e + 2), 1 / (np.e + 2)
    assert list(frame) == ["path", "predicted", "confidence", *COLOURS]
    assert frame.iloc[:, :2].to_numpy().tolist() == [["0", "blue"], ["1", "red"]]
    np.testing.assert_allclose(frame.iloc[:, 2:], [[high, low, low, high], [high, high, low, low]])


def test_labels_get_a_sigmoid_each():
    frame = mean_colour("multilabel").predict(plain("yellow", "black"))
    high = 1 / (1 + np.exp(-0.5))
    assert frame["predicted"].tolist() == ["red;green", ""]
    np.testing.assert_allclose(frame.iloc[0, 2:].tolist(), [high**3, high, high, 1 - high])


def test_a_regression_has_a_number_and_no_more_columns():
    frame = mean_colour("regression", ["redness"]).predict([*plain("red", "blue"), None])
    assert list(frame) == ["path", "predicted", "confidence"]
    np.testing.assert_allclose(frame.iloc[:, 1:], [[0.5, np.nan], [-0.5, np.nan], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("names", "headings"),
    [
        (["path", "predicted", "confidence"], ["path.1", "predicted.1", "confidence.1"]),
        (["a", "a", "a.1"], ["a", "a.2", "a.1"]),
    ],
)
def test_a_name_that_is_taken_costs_no_column(names, headings):
    frame = mean_colour(names=names).predict(plain("red", "lime", "blue"))
    assert list(frame) == ["path", "predicted", "confidence", *headings]
    assert frame["predicted"].tolist() == names
    assert frame[headings].idxmax(axis=1).tolist() == headings


def test_unreadable_images_keep_their_places_across_batches(caplog, monkeypatch):
    monkeypatch.setattr("rest_repro._progress.log.propagate", True)
    colours = [None if n % 7 in (0, 1) or n > 590 else COLOURS[n % 3] for n in range(600)]
    frame = mean_colour().predict(plain(colour)[0] if colour else b"junk" for colour in colours)
    assert frame["path"].tolist() == list(map(str, range(600)))
    assert frame["predicted"].fillna("").tolist() == [colour or "" for colour in colours]
    assert frame["red"].isna().tolist() == [colour is None for colour in colours]
    assert "No prediction for 7: it is not an image" in caplog.text


def test_no_readable_image_is_an_error_and_no_image_is_an_empty_frame():
    with pytest.raises(RestError, match="No image could be read"):
        mean_colour().predict([b"junk", "nowhere.png"])
    empty = mean_colour().predict([])
    assert (len(empty), list(empty)) == (0, ["path", "predicted", "confidence", *COLOURS])


def test_outputs_that_are_not_numbers_are_an_error():
    with pytest.raises(RestError, match="NaN or infinite"):
        mean_colour(std=0.0).predict(plain("red"))


def test_an_endless_stream_is_read_only_a_little_ahead():
    asked, given = itertools.count(), 0
    for frame in mean_colour().frames(every_image(plain("red")[0] for _ in asked)):
        if (given := given + len(frame)) > 2000:
            break
    assert next(asked) - given < 200


def test_deep_transparent_and_turned_files_are_read_as_the_ranking_reads_them(tmp_path):
    grey = np.asarray(toys.picture(0).convert("L"))
    Image.fromarray(grey).save(tmp_path / "1.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "2.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "3.png", exif=exif)
    Image.new("RGB", (40, 40), "white").save(tmp_path / "4.png")
    Image.new("RGBA", (40, 40), (0, 0, 0, 0)).save(tmp_path / "5.png")
    scores = load_model(VERSION_1 / "timm").predict(tmp_path)[list(COLOURS)].to_numpy()
    np.testing.assert_allclose(scores, scores[[0, 0, 0, 3, 3]], atol=1e-5)
    assert not np.allclose(scores[0], scores[3], atol=1e-2)


@pytest.mark.parametrize("form", ["timm", "torchvision", "transformers", "transformers_head"])
def test_version_1_gives_the_scores_of_its_readme_and_no_confidence(form, tmp_path):
    paths = [tmp_path / f"{colour}.png" for colour in COLOURS]
    for label, path in enumerate(paths):
        tinted(999, label, 0.4).save(path)
    frame = load_model(VERSION_1 / form).predict(paths)
    scores, answers = zip(*map(predictor(VERSION_1 / form), paths), strict=True)
    assert tuple(frame["predicted"]) == answers == COLOURS
    assert frame["confidence"].isna().all()
    np.testing.assert_allclose(frame.iloc[:, 3:], scores, atol=1e-4)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_the_test_split_gives_the_rankings_test_figure(task, tmp_path):
    write_colours(tmp_path)
    paths = sorted(tmp_path.glob("colours/*/*/*.png"))
    truth = pd.DataFrame([path.parts[-3:-1] for path in paths], columns=["split", "colour"])
    truth["path"] = [path.relative_to(tmp_path).as_posix() for path in paths]
    truth["redness"] = [np.asarray(Image.open(path))[..., 0].mean() - 150 for path in paths]
    truth["warm"], truth["purple"] = (1 * (truth["colour"] != other) for other in ("blue", "green"))
    truth.to_csv(table := tmp_path / "truth.csv", index=False)
    columns = {"classification": "colour", "multilabel": ["warm", "purple"], "regression": "redness"}[task]
    model = toys.save_checkpoint("test_resnet", tmp_path / "toy.safetensors", size=32)
    ranking = rank(table, model, label_column=columns, metrics="ridge", save_model=tmp_path / "model")

    found = load_model(tmp_path / "model").predict(table, split="test")
    truth = truth.set_index("path").loc[found["path"]]
    if task == "classification":
        figure = 100 * np.mean(found["predicted"].to_numpy() == truth[columns].to_numpy())
    elif task == "multilabel":
        figure = 100 * average_precision_score(truth[columns], found[columns])
    else:
        figure = r2_score(truth[columns], found["predicted"])
    test = ranking.to_dict()["test"]
    assert (len(found), figure) == (test["images"], pytest.approx(test["value"], abs=1e-3))
