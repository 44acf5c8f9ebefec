"""After any mishap, the next run gives the undisturbed result and redoes only what is unfinished."""

import errno
import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from toys import picture, save_checkpoint, shards_in

from rest_repro import RestError, rank
from rest_repro._store import Store, clear_cache
from rest_repro.features import _extractor, _pixels

SAMPLES = 6
IMAGES = 24 + SAMPLES  # the labelled folder and the source draw


def scores(images, models, **options):
    return rank(images, models, samples=SAMPLES, resamples=0, **options).results.scores


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-6)


@pytest.fixture
def undisturbed(labelled, checkpoints, forwarded):
    result = scores(labelled, checkpoints)
    clear_cache(downloads=False)
    forwarded.clear()
    return result


def test_a_second_run_and_other_weightings_run_no_network(labelled, checkpoints, forwarded):
    first = scores(labelled, checkpoints)
    assert sum(forwarded) == 3 * IMAGES
    pd.testing.assert_frame_equal(scores(labelled, checkpoints), first, check_exact=True)
    assert not scores(labelled, checkpoints, alpha=0.1, gamma=0.9)["score"].equals(first["score"])
    scores(labelled, checkpoints, metrics=["knn", "rankme"])
    assert sum(forwarded) == 3 * IMAGES


def test_changed_images_weights_and_settings_miss_the_cache(labelled, checkpoints, tmp_path, forwarded):
    models = [*checkpoints[:2], save_checkpoint("test_vit", tmp_path / "mine.safetensors", seed=1)]

    def images_run(**options):
        forwarded.clear()
        scores(labelled, models, **options)
        return sum(forwarded)

    images_run()
    picture(999).save(labelled / "class0" / "0.png")
    assert images_run() == 3
    save_checkpoint("test_vit", tmp_path / "mine.safetensors", seed=2)
    assert images_run() == IMAGES
    assert images_run(preprocess="squash") == 3 * IMAGES


def test_the_two_half_precisions_never_share_features(labelled, checkpoints, forwarded):
    def images_run(device, precision):
        forwarded.clear()
        scores(labelled, checkpoints[:2], device=device, precision=precision)
        return sum(forwarded)

    assert images_run("cpu", "half") == images_run("cpu", "float16") == 2 * IMAGES
    assert images_run("cpu", "bfloat16") == images_run("cuda", "half") == 0


def test_a_checkpoint_overwritten_during_a_run_is_not_cached_under_its_old_hash(
    flat, checkpoints, tmp_path, monkeypatch
):
    path, load = tmp_path / "last.safetensors", _extractor.models.load

    def after_another_epoch(spec, weights):
        save_checkpoint("test_vit", path, seed=2)
        return load(spec, weights)

    monkeypatch.setattr(_extractor.models, "load", after_another_epoch)
    ranking = rank(flat, [save_checkpoint("test_vit", path, seed=1), *checkpoints[:2]], resamples=0)
    assert len(ranking.to_dataframe()) == 2
    assert "changed during the run" in ranking.results.manifest["not_measured"][-1]["reason"]


def test_a_relabelled_image_changes_the_score_without_a_forward_pass(labelled, checkpoints, forwarded):
    before = scores(labelled, checkpoints, metrics="logme")
    (labelled / "class0" / "0.png").rename(labelled / "class1" / "moved.png")
    forwarded.clear()
    assert (scores(labelled, checkpoints, metrics="logme")["score"] != before["score"]).all()
    assert not forwarded


def test_each_image_is_decoded_once_for_one_geometry(labelled, checkpoints, monkeypatch):
    fitted, fit = [], _pixels.fit
    monkeypatch.setattr(
        _pixels, "fit", lambda image, geometry: fitted.append(geometry) or fit(image, geometry)
    )
    scores(labelled, checkpoints, preprocess="squash")
    assert len(set(fitted)) < len(checkpoints)
    assert len(fitted) == len(set(fitted)) * IMAGES


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))]
)
def test_a_wholly_damaged_cache_is_rebuilt(labelled, checkpoints, private_cache, damage):
    expected = scores(labelled, checkpoints)
    for path in private_cache.rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.read_bytes()))
    assert_same(scores(labelled, checkpoints), expected)


def test_one_flipped_bit_costs_one_shard(labelled, checkpoints, private_cache, forwarded, undisturbed):
    scores(labelled, checkpoints, metrics=["rest", "knn"])
    shard = shards_in(private_cache)[0]
    data = bytearray(shard.read_bytes())
    data[zipfile.ZipFile(shard).getinfo("penultimate").header_offset + 400] ^= 1
    shard.write_bytes(data)
    forwarded.clear()
    assert_same(scores(labelled, checkpoints), undisturbed)
    assert sum(forwarded) == IMAGES  # of one model


def test_a_full_disk_is_named_and_keeps_finished_work(
    labelled, checkpoints, forwarded, undisturbed, monkeypatch, private_cache
):
    save = np.save

    def fill_up(*arguments, **options):
        if shards_in(private_cache):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(np, "save", fill_up)
        with pytest.raises(RestError, match=r"No space left.*REST_REPRO_CACHE"):
            scores(labelled, checkpoints)
    assert not list(private_cache.rglob("*.partial"))
    forwarded.clear()
    assert_same(scores(labelled, checkpoints), undisturbed)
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
rank(sys.argv[1], sys.argv[2:], samples=6, resamples=0, device="cpu")
"""


def test_a_kill_in_the_middle_of_a_model_keeps_its_finished_shards(
    labelled, checkpoints, forwarded, undisturbed
):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, labelled, *checkpoints], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert_same(scores(labelled, checkpoints), undisturbed)
    assert sum(forwarded) == 3 * IMAGES - 2 * 8


def test_two_runs_on_one_cache_share_the_work(labelled, checkpoints, forwarded, undisturbed, monkeypatch):
    monkeypatch.setattr(_extractor, "_SHARD_IMAGES", 8)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: scores(labelled, checkpoints), range(2)):
            assert_same(result, undisturbed)
    assert sum(forwarded) == 3 * IMAGES


def test_an_image_that_only_a_later_model_finds_unreadable_is_dropped_for_all(
    labelled, checkpoints, monkeypatch
):
    from rest_repro._errors import UnreadableImageError

    scores(labelled, checkpoints[:1], metrics="logme")
    get = _pixels.PixelStore.get

    def without_plug_in(self, picture, geometry):
        if picture.name.endswith("0.png"):
            raise UnreadableImageError("no decoder")
        return get(self, picture, geometry)

    with monkeypatch.context() as patch:
        patch.setattr(_pixels.PixelStore, "get", without_plug_in)
        found = scores(labelled, checkpoints, metrics="logme")
    for path in labelled.glob("*/0.png"):
        path.unlink()
    assert_same(found, scores(labelled, checkpoints, metrics="logme"))


def test_a_cache_that_loses_what_it_is_given_is_an_error_and_no_endless_loop(flat, checkpoints, monkeypatch):
    monkeypatch.setattr(Store, "write", lambda *_: None)
    with pytest.raises(RestError, match="cannot be read back"):
        scores(flat, checkpoints)
