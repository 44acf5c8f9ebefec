"""After any mishap, the next run gives the undisturbed result and redoes only what is unfinished."""

import errno
import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import BmpImagePlugin, Image
from toys import class_folders, picture, save_checkpoint, shards_in

from rest_repro import RestError, rank
from rest_repro.features import _extractor

SAMPLES = 6
IMAGES = 24 + SAMPLES  # the labelled folder and the source's sample


@pytest.fixture
def scores(source):
    def run(images, models, **options):
        return rank(images, models, source=source, samples=SAMPLES, resamples=0, **options).results.scores

    return run


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-6)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, toy_models, source):
    """The scores of `labelled`, from a cache of their own."""
    root = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        images = class_folders(root / "shapes")
        return rank(images, toy_models, source=source, samples=SAMPLES, resamples=0).results.scores


def test_a_second_run_and_other_weightings_run_no_network(scores, labelled, toy_models, forwarded):
    first = scores(labelled, toy_models)
    assert sum(forwarded) == 3 * IMAGES
    pd.testing.assert_frame_equal(scores(labelled, toy_models), first, check_exact=True)
    assert not scores(labelled, toy_models, alpha=0.1, gamma=0.9)["score"].equals(first["score"])
    scores(labelled, toy_models, metrics=["knn", "rankme"])
    assert sum(forwarded) == 3 * IMAGES


def test_changed_images_weights_and_settings_miss_the_cache(
    scores, labelled, toy_models, tmp_path, forwarded
):
    models = [
        *toy_models[:2],
        save_checkpoint("test_vit", tmp_path / "mine.safetensors", seed=1, size=32),
    ]

    def images_run(**options):
        forwarded.clear()
        scores(labelled, models, **options)
        return sum(forwarded)

    images_run()
    picture(999).save(labelled / "class0" / "0.png")
    assert images_run() == 3
    save_checkpoint("test_vit", tmp_path / "mine.safetensors", seed=2, size=32)
    assert images_run() == IMAGES
    assert images_run(preprocess="squash") == 3 * IMAGES


def test_the_two_half_precisions_never_share_features(scores, labelled, toy_models, forwarded):
    def images_run(device, precision):
        forwarded.clear()
        scores(labelled, toy_models[:2], device=device, precision=precision)
        return sum(forwarded)

    assert images_run("cpu", "half") == images_run("cpu", "float16") == 2 * IMAGES
    assert images_run("cpu", "bfloat16") == images_run("cuda", "half") == 0


def test_a_checkpoint_overwritten_during_a_run_is_not_cached_under_its_old_hash(
    flat, toy_models, source, tmp_path, on_batch
):
    path = tmp_path / "last.safetensors"
    last = save_checkpoint("test_vit", path, seed=1)
    save_checkpoint("test_vit", tmp_path / "next.safetensors", seed=2)
    next_epoch = (tmp_path / "next.safetensors").read_bytes()
    on_batch(lambda _: path.write_bytes(next_epoch))
    ranking = rank(flat, [*toy_models[:2], last], source=source, resamples=0)
    assert len(ranking.to_dataframe()) == 2
    assert "changed during the run" in ranking.results.manifest["not_measured"][-1]["reason"]


def test_a_relabelled_image_changes_the_score_without_a_forward_pass(scores, labelled, toy_models, forwarded):
    before = scores(labelled, toy_models, metrics="logme")
    (labelled / "class0" / "0.png").rename(labelled / "class1" / "moved.png")
    forwarded.clear()
    assert (scores(labelled, toy_models, metrics="logme")["score"] != before["score"]).all()
    assert not forwarded


def test_each_image_is_decoded_once_for_one_geometry(scores, labelled, checkpoints, monkeypatch):
    resized, resize = [], Image.Image.resize
    monkeypatch.setattr(
        Image.Image,
        "resize",
        lambda image, size, *a, **k: resized.append(size) or resize(image, size, *a, **k),
    )
    models = [f"{checkpoints[0]}#size=36", f"{checkpoints[1]}#size=36", checkpoints[2]]  # the ViT takes 160
    scores(labelled, models, preprocess="squash")
    assert (resized.count((36, 36)), resized.count((160, 160))) == (IMAGES, IMAGES)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))]
)
def test_a_wholly_damaged_cache_is_rebuilt(scores, labelled, toy_models, private_cache, damage):
    expected = scores(labelled, toy_models)
    for path in private_cache.rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.read_bytes()))
    assert_same(scores(labelled, toy_models), expected)


def test_one_flipped_bit_costs_one_shard(scores, labelled, toy_models, private_cache, forwarded, undisturbed):
    scores(labelled, toy_models, metrics=["rest", "knn"])
    shard = shards_in(private_cache)[0]
    data = bytearray(shard.read_bytes())
    data[zipfile.ZipFile(shard).getinfo("penultimate").header_offset + 400] ^= 1
    shard.write_bytes(data)
    forwarded.clear()
    assert_same(scores(labelled, toy_models), undisturbed)
    assert sum(forwarded) == IMAGES  # of one model


def test_a_full_disk_is_named_and_keeps_finished_work(
    scores, labelled, toy_models, forwarded, undisturbed, monkeypatch, private_cache
):
    save = np.save

    def fill_up(*arguments, **options):
        if shards_in(private_cache):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(np, "save", fill_up)
        with pytest.raises(RestError, match=r"No space left.*REST_REPRO_CACHE"):
            scores(labelled, toy_models)
    assert not list(private_cache.rglob("*.partial"))
    forwarded.clear()
    assert_same(scores(labelled, toy_models), undisturbed)
    assert sum(forwarded) == 2 * IMAGES


KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from rest_repro import rank
from rest_repro.features import _extractor
_extractor._SHARD_IMAGES = 8
replace, shards = pathlib.Path.replace, []
def die_on_third_shard(self, target):
    if target.parent.parent.name == "features":
        shards.append(target)
    if len(shards) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)
pathlib.Path.replace = die_on_third_shard
rank(sys.argv[1], sys.argv[3:], source=sys.argv[2], samples=6, resamples=0, device="cpu")
"""


def test_a_kill_in_the_middle_of_a_model_keeps_its_finished_shards(
    scores, labelled, toy_models, source, forwarded, undisturbed
):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_WRITING, labelled, source, *toy_models], check=False
    )
    assert killed.returncode == -signal.SIGKILL
    assert_same(scores(labelled, toy_models), undisturbed)
    assert sum(forwarded) == 3 * IMAGES - 2 * 8


def test_two_runs_on_one_cache_share_the_work(
    scores, labelled, toy_models, forwarded, undisturbed, monkeypatch
):
    monkeypatch.setattr(_extractor, "_SHARD_IMAGES", 8)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: scores(labelled, toy_models), range(2)):
            assert_same(result, undisturbed)
    assert sum(forwarded) == 3 * IMAGES


def test_an_image_that_only_a_later_model_finds_unreadable_is_dropped_for_all(
    scores, labelled, toy_models, monkeypatch
):
    def without_decoder(_):
        raise OSError("no decoder")

    for path in list(labelled.glob("*/0.png")):
        Image.open(path).save(path.with_suffix(".bmp"))
        path.unlink()
    scores(labelled, toy_models[:1], metrics="logme")
    with monkeypatch.context() as patch:
        patch.setattr(BmpImagePlugin.BmpImageFile, "load", without_decoder)
        found = scores(labelled, toy_models, metrics="logme")
    for path in labelled.glob("*/0.bmp"):
        path.unlink()
    assert_same(found, scores(labelled, toy_models, metrics="logme"))


def test_a_cache_that_loses_what_it_is_given_is_an_error_and_no_endless_loop(
    scores, flat, toy_models, monkeypatch
):
    monkeypatch.setattr(Path, "replace", lambda *_: None)
    with pytest.raises(RestError, match="cannot be read back"):
        scores(flat, toy_models)
