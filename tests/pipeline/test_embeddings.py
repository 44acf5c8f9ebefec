"""Embeddings stand in for images and models, in memory and on disk."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from toys import at_32_pixels, class_folders, flat_folder, modules, networks, picture, small_network

from rest_repro import Embeddings, RestError, embed, metrics, rank, read_embeddings, read_results
from rest_repro.cli import main

RANKS_WITHOUT_TORCH = """
import sys
import rest_repro
rest_repro.rank(rest_repro.read_embeddings(sys.argv[1]), metrics="all", resamples=2, out=sys.argv[2])
assert not {"torch", "timm", "torchvision", "transformers"} & set(sys.modules)
"""


def assert_same(found, expected):
    for table in ("scores", "components"):
        pd.testing.assert_frame_equal(getattr(found, table), getattr(expected, table), rtol=1e-4, atol=1e-6)
    for key in ("verdict", "samples", "models", "images", "data"):
        unlike = r'"latency_ms": [^,}]+|"Of the [^"]+ could be sampled[^"]+", '
        texts = [re.sub(unlike, "", json.dumps(one.manifest[key])) for one in (found, expected)]
        assert texts[0] == texts[1]


def gaps(ranking):
    return {gap["what"]: gap["reason"] for gap in ranking.results.manifest["not_measured"]}


@pytest.fixture
def arrays():
    generator = np.random.default_rng(0)
    labels = np.arange(60) % 3
    noise = generator.normal(size=(60, 8))
    return {"good": noise + 4 * np.eye(8)[labels], "poor": noise[:, :5]}, labels


@pytest.fixture(scope="module")
def saved_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("saved_once")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        return embed(class_folders(root / "shapes"), networks(2)).save(root / "saved")


@pytest.fixture
def saved(saved_once):
    """The embeddings of `labelled`."""
    return shutil.copytree(saved_once, Path("saved"))


def test_saved_embeddings_serve_every_metric_without_torch_weights_images_or_cache(
    labelled, toy_models, private_cache, tmp_path
):
    own = [name.replace(str(Path(name.partition("@")[2]).parent), str(tmp_path / "w")) for name in toy_models]
    shutil.copytree(Path(toy_models[0].partition("@")[2]).parent, tmp_path / "w")
    main(
        [str(labelled), "--models", *own, "--metrics", "logme", "--gamma", "0", "--save-embeddings", "saved"]
    )
    expected = rank(labelled, own, metrics="all", resamples=2).save("expected")
    for folder in (labelled, private_cache, tmp_path / "w"):
        shutil.rmtree(folder)
    subprocess.run([sys.executable, "-c", RANKS_WITHOUT_TORCH, "saved", "found"], check=True)
    assert_same(read_results("found"), read_results(expected))
    assert set(read_results("found").scores["metric"]) == set(metrics.__all__) - {"stable_rank"}


@pytest.mark.parametrize(
    "options",
    [{}, {"seed": 3, "samples": 10, "labelled_samples": 9}, {"source": "none", "preprocess": "squash"}],
)
def test_embeddings_keep_the_options_that_they_were_made_with(labelled, options):
    expected = rank(labelled, networks(), resamples=3, **options).results
    embeddings = embed(labelled, networks(), **options)
    for one in (embeddings, pickle.loads(pickle.dumps(embeddings)), embeddings.save("saved")):
        assert_same(rank(one, resamples=3).results, expected)


@pytest.mark.parametrize(
    "options",
    [{"seed": 0, "source": "none"}, {"samples": 8}, {"labelled_samples": 9}, {"gamma": 0, "alpha": 0.9}],
)
def test_other_options_sample_from_the_embeddings_as_from_the_images(labelled, options):
    made_with = {"seed": 3, "samples": 12}
    folder = embed(labelled, networks(), **made_with).save("saved")
    expected = rank(labelled, networks(), resamples=3, **made_with | options).results
    assert_same(rank(folder, resamples=3, **options).results, expected)


def test_a_new_sample_of_partial_embeddings_says_what_it_could_sample(labelled):
    embeddings = embed(labelled, networks(), labelled_samples=9)
    held = len(embeddings.paths)
    assert 9 <= held <= 15
    assert "could be sampled" not in str(rank(embeddings))
    notes = rank(embeddings, labelled_samples=None).results.manifest["notes"]
    assert f"Of the 24 images of shapes, only the {held} that were embedded could be sampled." in " ".join(
        notes
    )


def test_rows_are_the_models_features_of_each_image_in_the_order_given():
    images, model = [picture(seed, seed) for seed in range(7)], small_network(0).eval()
    embeddings = embed(images, {"mine": model}, labels=[5, 1, 5, 1, 10, 10, 1], preprocess="squash")
    pixels = np.stack([image.resize((224, 224), Image.Resampling.BILINEAR) for image in images]) / 255
    batch = torch.tensor((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        np.testing.assert_allclose(embeddings["mine"], model[:-1](batch), rtol=1e-4, atol=1e-6)
    assert (embeddings.models, embeddings.labels.tolist()) == (["mine"], [5, 1, 5, 1, 10, 10, 1])
    assert embeddings.groups is None
    with pytest.raises(ValueError, match="read-only"):
        embeddings["mine"][0] = 0
    with pytest.raises(KeyError, match="models: mine"):
        embeddings["other"]


def test_embed_takes_every_readable_image_and_outlives_them(tmp_path, toy_models, private_cache):
    folder = flat_folder(tmp_path / "pile", count=9)
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:300])
    embeddings = embed(folder, toy_models, samples=4)
    shutil.rmtree(folder)
    shutil.rmtree(private_cache)
    assert embeddings.paths == [f"{index}.png" for index in range(9)]
    assert embeddings.labels is None
    assert {len(features) for features in embeddings.values()} == {9}
    assert "Skipped cut.png" in str(rank(embeddings))


def test_a_model_that_fails_stays_named_through_saving(labelled, tmp_path):
    (tmp_path / "broken.pth").write_bytes(b"not a checkpoint")
    embeddings = embed(labelled, networks() | {"broken": f"timm:test_resnet@{tmp_path / 'broken.pth'}"})
    assert embeddings.models == ["net0", "net1", "net2"]
    ranking = rank(embeddings.save("saved"))
    assert "partial" in ranking.verdict
    assert "model broken" in gaps(ranking)
    with pytest.raises(RestError, match="No model could embed"):
        embed(labelled, f"timm:test_resnet@{tmp_path / 'broken.pth'}")


def test_the_command_line_ranks_a_saved_folder_or_some_of_its_models(labelled, toy_models, forwarded, capsys):
    main([str(labelled), "--models", *toy_models, "--out", "run", "--save-embeddings", "run/embeddings"])
    first = capsys.readouterr().out
    forwarded.clear()
    main(["run/embeddings", "--out", "again"])
    assert capsys.readouterr().out.partition("Report:")[0] == first.partition("Report:")[0]
    names = read_embeddings("run/embeddings").models
    main(["run/embeddings", "--models", names[0], names[2].removeprefix("timm:"), "--out", "two"])
    assert set(read_results("two").scores["model"]) == {names[0], names[2]}
    assert not forwarded


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["net7"]}, "Did you mean net"),
        ({"models": small_network(0)}, "bring their own models"),
        ({"labels": [0] * 24}, "from_arrays"),
        ({"preprocess": "crop"}, "made with preprocess 'native'"),
        ({"precision": "float16"}, "made with precision 'float32'"),
        ({"source": "mini_imagenet"}, "made with source 'photos'"),
        ({"out": "same", "save_embeddings": "same"}, "a folder each"),
    ],
)
def test_an_option_that_embeddings_cannot_serve_is_refused(saved, options, message):
    with pytest.raises(RestError, match=message):
        rank(saved, **options)


def test_arrays_get_the_scores_of_the_metric_functions(arrays):
    features, labels = arrays
    ranking = rank(Embeddings.from_arrays(features, labels=labels), out="out")
    table = ranking.to_dataframe().set_index("model")
    for name, array in features.items():
        assert table.loc[name, "logme"] == pytest.approx(metrics.logme(array, labels), rel=1e-5)
        assert table.loc[name, "knn"] == pytest.approx(metrics.knn(array, labels))
    assert ranking.winner == "good"
    assert set(gaps(ranking)) == {"ReST", "LEEP"}
    assert "good" in Path("out/report.html").read_text(encoding="utf-8")


def test_arrays_are_copied_and_saved_with_their_labels_and_groups(arrays):
    features, labels = arrays
    names = ["<b>a/../b</b>", "=A1"]
    given = dict(zip(names, (torch.tensor(features["good"]), features["poor"].astype("f4")), strict=True))
    text = pd.Series(["007", "é", "x"], dtype="category")[labels]
    embeddings = Embeddings.from_arrays(given, labels=text, groups=np.arange(60) // 2)
    given["=A1"][:] = 0
    read = read_embeddings(embeddings.save("saved"))
    assert (read.models, read.labels.tolist()) == (names, text.tolist())
    assert read.groups.tolist() == [row // 2 for row in range(60)]
    np.testing.assert_array_equal(read["=A1"], features["poor"].astype("f4"), strict=True)


def test_labels_with_fractions_are_kept_as_numbers_and_not_scored_as_classes(arrays):
    features, _ = arrays
    numbers = np.linspace(0, 1, 60)
    embeddings = read_embeddings(Embeddings.from_arrays(features, labels=numbers).save("saved"))
    np.testing.assert_array_equal(embeddings.labels, numbers)
    assert "this task is regression" in gaps(rank(embeddings, metrics=["gbc", "knn"]))["GBC"]


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (np.ones((4, 2)), {}, "dictionary"),
        ({}, {}, "dictionary"),
        ({"a": np.ones((4, 2)), "b": np.ones((5, 2))}, {}, "a has 4, b has 5"),
        ({"a": np.ones(4)}, {}, "features of 'a' must be a matrix"),
        ({"a": np.full((4, 2), np.nan)}, {}, "features of 'a'"),
        ({"a": np.full((4, 2), 1e200)}, {}, "features of 'a'"),
        ({"a": np.ones((4, 2))}, {"labels": [0, 1]}, "2 labels for 4 images"),
        ({"a": np.ones((4, 2))}, {"groups": [0, 1]}, "2 groups"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(features, options, message):
    with pytest.raises(RestError, match=message):
        Embeddings.from_arrays(features, **options)


def test_the_files_open_without_this_package(saved):
    manifest = json.loads((saved / "manifest.json").read_bytes())
    assert manifest["format_version"] == 3
    for model in manifest["models"]:
        tensors = load_file(saved / model["file"])
        np.testing.assert_array_equal(tensors["features"], read_embeddings(saved)[model["name"]])
        assert len(tensors["source_features"]) == len(manifest["embedded_sets"]["source"]["names"])
        head = modules(2)[model["name"]][-1]
        np.testing.assert_array_equal(tensors["classifier_weight"], head.weight.detach())
        np.testing.assert_array_equal(tensors["classifier_bias"], head.bias.detach())


@pytest.mark.parametrize(("precision", "stored"), [("float32", False), ("bfloat16", True)])
def test_logits_are_stored_only_where_the_head_does_not_give_them_back(labelled, precision, stored):
    seen = []

    def look(logits):
        seen.append(logits)
        return 0

    embeddings = embed(labelled, networks(1), precision=precision)
    folder = embeddings.save("saved")
    tensors = load_file(next(folder.glob("*.safetensors")))
    assert ("logits" in tensors, "source_logits" in tensors) == (stored, stored)
    for one in (embeddings, folder):
        rank(one, metrics=look, resamples=0)
    np.testing.assert_allclose(*seen, atol=1e-6)


def test_an_array_is_saved_whatever_its_order_in_memory():
    array = np.arange(12, dtype="f4").reshape(3, 4).T
    np.testing.assert_array_equal(read_embeddings(Embeddings.from_arrays({"a": array}).save("a"))["a"], array)


def edit_manifest(change):
    def edit(folder):
        manifest = json.loads((folder / "manifest.json").read_bytes())
        change(manifest)
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return edit


def flip_a_bit(folder):
    path = next(folder.glob("*.safetensors"))
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "checksum"),
        (lambda folder: next(folder.glob("*.safetensors")).unlink(), "is missing"),
        (lambda folder: (folder / "manifest.json").write_text('{"format_ver'), "no readable manifest"),
        (edit_manifest(lambda one: one.update(format_version=4)), "Upgrade"),
        (edit_manifest(lambda one: one["embedded_sets"]["source"].update(description={})), "how many"),
        (edit_manifest(lambda one: one.pop("samples")), "damaged.*samples"),
        (edit_manifest(lambda one: one["samples"]["data"].append(24)), "not there"),
        (edit_manifest(lambda one: one["embedded_sets"]["target"]["names"].pop()), "differ in length"),
        (
            edit_manifest(lambda one: one["models"][0].update(file=f"../saved/{one['files'][0]}")),
            "is missing",
        ),
    ],
)
def test_a_damaged_folder_is_refused_and_never_misread(saved, damage, message):
    damage(saved)
    for opening in (read_embeddings, rank):
        with pytest.raises(RestError, match=message):
            opening(saved)


def test_saving_again_replaces_the_folder_and_keeps_the_users_own_files(saved, labelled):
    (saved / "notes.txt").write_text("mine")
    before = read_embeddings(saved)
    before.save(saved)
    assert len(before["net0"]) == 24
    picture(999).save(labelled / "class0" / "new.png")
    embed(labelled, networks(3)).save(saved)
    assert [len(features) for features in read_embeddings(saved).values()] == [25, 25, 25]
    assert (len(list(saved.iterdir())), (saved / "notes.txt").read_text()) == (5, "mine")
    with pytest.raises(RestError, match="replaced after it was opened"):
        before["net1"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": "pile"}, "other images"),
        ({"labelled_samples": 6}, "other images"),
        ({"models": networks(2) | at_32_pixels({"net0": small_network(7)})}, "other weights of net0"),
        ({"preprocess": "squash"}, "preprocess 'native'"),
        ({"precision": "bfloat16"}, "precision 'float32'"),
        ({"source": "none"}, "source 'photos'"),
    ],
)
def test_a_save_that_would_lose_features_is_refused_before_any_network_runs(
    saved, labelled, flat, forwarded, changes, message
):
    before = {path: path.read_bytes() for path in saved.iterdir()}
    options = {"images": labelled, "models": networks(2)} | changes
    options["images"] = flat if options["images"] == "pile" else labelled
    forwarded.clear()
    with pytest.raises(RestError, match=message):
        rank(**options, save_embeddings=saved)
    assert not forwarded
    with pytest.raises(RestError, match=message):
        embed(**options).save(saved)
    assert {path: path.read_bytes() for path in saved.iterdir()} == before


def test_the_same_command_saves_again_though_an_image_gave_way(labelled):
    whole = (labelled / "class0" / "0.png").read_bytes()
    for number in range(8):  # their headers are sound, so only decoding shows the damage
        (labelled / "class0" / f"cut{number}.png").write_bytes(whole[: 80 + number])
    for _ in range(2):
        ranking = rank(labelled, networks(2), labelled_samples=18, save_embeddings="saved")
    assert ranking.results.manifest["skipped_images"]
    assert len(read_embeddings("saved")["net0"]) >= 12


def test_arrays_may_gain_rows_and_models_but_never_lose_any():
    rows = np.random.default_rng(0).normal(size=(30, 8))
    Embeddings.from_arrays({"a": rows[:20]}).save("saved")
    Embeddings.from_arrays({"a": rows, "b": -rows}).save("saved")
    for features in ({"a": rows[:20], "b": -rows[:20]}, {"a": rows, "b": rows}):
        with pytest.raises(RestError, match="other features under the name"):
            Embeddings.from_arrays(features).save("saved")
    np.testing.assert_array_equal(read_embeddings("saved")["b"], -rows.astype(np.float32))


def test_embeddings_and_results_never_replace_each_other_or_the_images(saved, tmp_path, forwarded):
    images, results = class_folders(tmp_path / "more"), rank(saved).save("results")
    for options in ({"save_embeddings": images}, {"save_embeddings": results}, {"out": saved}):
        with pytest.raises(RestError, match="holds other files"):
            rank(images, networks(), **options)
    assert not forwarded


def test_saving_never_deletes_another_models_embeddings(saved, labelled, forwarded):
    for images, models in ((saved, ["net0"]), (labelled, networks(1))):
        with pytest.raises(RestError, match="holds the embeddings of net1"):
            rank(images, models, save_embeddings=saved)
    with pytest.raises(RestError, match="holds the embeddings of net1"):
        Embeddings.from_arrays({"net0": np.eye(3)}).save(saved)
    assert not forwarded
    assert read_embeddings(saved).models == ["net0", "net1"]


def test_numpy_numbers_are_options_like_any_others(labelled):
    plain = {"seed": 1, "samples": 8, "labelled_samples": 12}
    from_numpy = {name: np.int64(value) for name, value in plain.items()} | {"preprocess": np.str_("native")}
    expected = rank(labelled, networks(), alpha=0.5, resamples=2, **plain).results
    scoring = {"alpha": np.float32(0.5), "resamples": np.int32(2), "device": np.str_("cpu"), "out": "out"}
    assert_same(rank(labelled, networks(), **from_numpy, **scoring).results, expected)
    assert_same(rank(embed(labelled, networks(), **from_numpy).save("saved"), **scoring).results, expected)
    with pytest.raises(RestError, match=r"seed must be a whole number; got 1\.5"):
        rank(labelled, networks(), seed=1.5)


@pytest.mark.parametrize("models", [1, 2])
def test_arrays_without_labels_are_told_what_they_lack(arrays, models):
    embeddings = Embeddings.from_arrays(dict(list(arrays[0].items())[:models]))
    with pytest.raises(RestError, match=r"Ridge cannot run: it needs labels.*rankme"):
        rank(embeddings, metrics="ridge")
    assert len(rank(embeddings, metrics="rankme").to_dataframe()) == models


@pytest.mark.parametrize(
    "form", [iter, pd.DataFrame, lambda labels: torch.tensor(labels * 1.0, requires_grad=True), list]
)
def test_labels_may_come_in_any_container(arrays, form):
    features, labels = arrays
    assert Embeddings.from_arrays(features, labels=form(labels)).labels.tolist() == labels.tolist()


def test_a_model_is_found_without_its_librarys_prefix():
    embeddings = Embeddings.from_arrays({"timm:a": np.eye(3), "hf:b": np.ones((3, 1)), "b": np.ones((3, 2))})
    assert (embeddings["a"].shape, embeddings["b"].shape) == ((3, 3), (3, 2))
    assert ["a" in embeddings, "" in embeddings, "c" in embeddings] == [True, False, False]
