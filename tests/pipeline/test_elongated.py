"""A centre crop that cuts off much of the images is tried against `squash`."""

import json
from pathlib import Path

import numpy as np
import pytest
from toys import networks, picture

from rest_repro import embed, rank

LABELS = [number % 3 for number in range(60)]


def strips(subject_at, tiles=3):
    """Squares side by side, of which only one shows the class."""
    tints = np.random.default_rng(0).integers(3, size=(len(LABELS), tiles))
    tints[:, subject_at] = LABELS
    return [
        np.hstack([np.asarray(picture([number, at], tint)) for at, tint in enumerate(row)])
        for number, row in enumerate(tints)
    ]


def ranked(images, models=None, **options):
    ranking = rank(images, models or networks(2), labels=LABELS, source="none", **options)
    return ranking, set(ranking.results.scores["preprocess"]).pop()


@pytest.mark.parametrize("search", [False, True])
def test_a_subject_at_the_edge_is_squashed_into_view(search):
    images = [
        np.hstack([np.asarray(picture(seed, LABELS[seed])), np.full((40, 80, 3), 90, np.uint8)])
        for seed in range(60)
    ]
    for seed, image in enumerate(images):
        image[:, 40:80] = np.asarray(picture([seed, 1], seed // 3))
    ranking, preprocess = ranked(images, search=search)
    assert preprocess == "squash"
    assert "squashed to a square" in str(ranking)
    cropped, preprocess = ranked(images, preprocess="native")
    assert (preprocess, cropped.recommended) == ("native", None)
    assert ranking.to_dataframe()["estimate"][0] > cropped.to_dataframe()["estimate"][0] + 20


def test_a_subject_in_the_middle_keeps_the_crop():
    ranking, preprocess = ranked(strips(1))
    assert preprocess == "native"
    assert "centre-cropped" in str(ranking)


def test_square_images_are_embedded_once(forwarded):
    ranking, preprocess = ranked(strips(0, tiles=1))
    assert (preprocess, sum(forwarded)) == ("native", 2 * 60)
    assert "elongated" not in str(ranking)


def test_embeddings_and_the_saved_model_keep_the_choice(toy_models):
    images = strips(0, tiles=2)
    for seed, image in enumerate(images):
        image[:, 16:] = np.asarray(picture(seed, 0).resize((64, 40))) // 8
    ranking, preprocess = ranked(images, toy_models[:1], save_model="model")
    assert preprocess == "squash"
    assert json.loads(Path("model/config.json").read_bytes())["pretrained_cfg"]["crop_mode"] == "squash"
    again = rank(embed(images, toy_models[:1], labels=LABELS, source="none"))
    assert again.to_dict()["models"][0]["estimate"] == ranking.to_dict()["models"][0]["estimate"]
