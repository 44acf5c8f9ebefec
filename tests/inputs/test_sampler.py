import hashlib
import importlib.util
import shutil
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from made_images import class_names, decoded, encoded, make_files, names_of, noise, write
from PIL import Image
from reading import read
from sklearn.datasets import load_digits

from rest_repro._errors import InputError
from rest_repro.inputs import DataSpec, Sampler, open_set


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return make_files(tmp_path_factory.mktemp("uneven"), class_names({"a": 60, "b": 30, "c": 3, "d": 1}))


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: calls.append(1) or original(*args, **options))
    return calls


def test_a_sample_is_a_prefix_of_larger_ones_and_follows_the_seed(uneven):
    everything = names_of(Sampler(read(uneven)).random(500, 1))
    assert len(set(everything)) == 94
    sampler = Sampler(read(uneven))
    for n in (0, 1, 20):
        assert names_of(sampler.random(n, 1)) == everything[:n]
    assert names_of(sampler.random(20, 2)) != everything[:20]
    sample = sampler.random(20, 1)
    assert sample.annotations.classes == ["abcd".index(name[0]) for name in sample.names]


def test_a_folder_its_parent_and_a_list_of_its_files_draw_alike(uneven, tmp_path):
    shutil.copytree(uneven, tmp_path / "train")
    given = (uneven, tmp_path, sorted(uneven.glob("*/*"), reverse=True))
    samples = {tuple(p.digest for p in Sampler(read(images)).random(9, 0).images) for images in given}
    assert len(samples) == 1


@pytest.mark.parametrize(
    ("caps", "expected"),
    [
        ({}, [60, 30, 3, 1]),
        ({"total": 999}, [60, 30, 3, 1]),
        ({"total": 33}, [15, 14, 3, 1]),
        ({"total": 7}, [2, 2, 2, 1]),
        ({"total": 2}, [2, 2, 2, 1]),
        ({"per_class": 2}, [2, 2, 2, 1]),
        ({"per_class": 5, "total": 99}, [5, 5, 3, 1]),
    ],
)
def test_stratified_takes_each_class_s_first_images(uneven, caps, expected):
    sampler = Sampler(read(uneven))
    sample, order = sampler.stratified(4, **caps), names_of(sampler.random(999, 4))
    assert sample.annotations.classes == ["abcd".index(name[0]) for name in names_of(sample)]
    for label, count in zip("abcd", expected, strict=True):
        assert [n for n in names_of(sample) if n[0] == label] == [n for n in order if n[0] == label][:count]
    assert any("raised to 7" in note for note in sampler.notes()) == (caps == {"total": 2})


def test_a_rejected_image_gives_way_to_the_next(uneven):
    sampler = Sampler(read(uneven))
    before, labelled = sampler.random(6, 0), sampler.stratified(0, total=33)
    sampler.reject(before.images[0], "broken")
    assert sampler.random(5, 0).images == before.images[1:]
    after = sampler.stratified(0, total=33)
    assert set(labelled.images) - set(after.images) == {before.images[0]}
    assert Counter(after.annotations.classes) == Counter(labelled.annotations.classes)
    assert sampler.skipped == {before.images[0].name: "broken"}
    assert list(sampler.skipped) == [before.images[0].name]
    assert f"Skipped 1 unreadable image of {sampler.image_set.name}." in sampler.notes()


def test_no_labels(tmp_path):
    with pytest.raises(InputError, match="no labels"):
        Sampler(read(make_files(tmp_path, ["a.png"]))).stratified(0)


def test_copies_are_said(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}.png", encoded(noise(0)))
    for expected in ("All 3 sampled images are copies of one image.", "include 2 copies of others"):
        sampler = Sampler(read(tmp_path))
        sampler.random(9, 0)
        assert expected in sampler.notes()[-1]
        write(tmp_path / "d.png", encoded(noise(1)))


@pytest.mark.skipif(importlib.util.find_spec("pillow_heif") is not None, reason="pillow-heif is installed")
def test_heic_names_its_plug_in(tmp_path):
    write(tmp_path / "IMG_1.HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(InputError, match=r"No image .* install pillow-heif"):
        Sampler(read(tmp_path)).random(9, 0)
    sampler = Sampler(read(make_files(tmp_path, ["a.png"])))
    assert names_of(sampler.random(9, 0)) == ["a.png"]
    assert "Most .heic files cannot be read: install pillow-heif." in sampler.notes()


@pytest.mark.parametrize("count", [2000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_only_sampled_files_are_read_and_none_is_decoded(tmp_path, monkeypatch, count):
    content = encoded(noise(0, (2, 2, 3)))
    for number in range(count):
        (tmp_path / f"{number}.png").write_bytes(content if number % 10 else b"damaged")
    hashed, opened = (
        count_calls(monkeypatch, hashlib, "file_digest"),
        count_calls(monkeypatch, Image, "open"),
    )
    sampler = Sampler(read(tmp_path))
    assert len(opened) <= 24  # to look for masks
    opened.clear()
    assert sampler.random(200, 0).images == sampler.random(200, 0).images
    assert (len(hashed), len(opened)) == (200, 0)

    touched, image = set(), sampler.image_set.image
    sampler.image_set.image = lambda index: touched.add(index) or image(index)
    assert len(decoded(sampler, lambda: sampler.random(200, 0))) == 200
    assert 0 < len(touched) == len(sampler.skipped) < 50


def test_memory_does_not_grow_with_size_on_disk(tmp_path):
    for name in ("a.png", "b.png"):
        with write(tmp_path / name, encoded(noise(0))).open("ab") as file:
            file.truncate(30_000_000)
    sampler = Sampler(read(make_files(tmp_path, ["small.png"])))
    Image.init()
    tracemalloc.start()
    try:
        assert len(decoded(sampler, lambda: sampler.random(3, 0))) == 3
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_digits_are_scikit_learn_s():
    digits, images = load_digits(), open_set(DataSpec(name="digits", kind="digits"), download=False)
    assert list(images.annotations.classes) == digits.target.tolist()
    sample = Sampler(images).stratified(0, total=200)
    assert Counter(sample.annotations.classes).keys() == set(range(10))
    assert set(Counter(sample.annotations.classes).values()) <= {19, 20, 21}
    for image in sample.images:
        expected = digits.images[int(image.name)] * 255 / 16
        np.testing.assert_allclose(np.asarray(image.decode())[..., 1], expected, atol=0.5)


def test_photos_are_many_distinct_repeatable_and_named_a_stand_in(monkeypatch):
    opened = count_calls(monkeypatch, Image, "open")
    first, second = (
        Sampler(open_set(DataSpec(name="photos", kind="photos"), download=False)) for _ in range(2)
    )
    assert len({image.digest for image in first.random(1985, 0).images}) == 1985
    assert not opened
    assert first.notes()[0].startswith("ReST's reference images are built in")
    crops = [[image.decode().tobytes() for image in s.random(20, 0).images] for s in (first, second)]
    assert crops[0] == crops[1]
    assert len(set(crops[0])) == 20


@pytest.mark.parametrize("hashed_first", [False, True])
@pytest.mark.parametrize(("content", "is_noted"), [(None, False), (b"", True)], ids=["missing", "empty"])
def test_only_files_that_exist_count_against_their_format(tmp_path, content, is_noted, hashed_first):
    sampler = Sampler(read(make_files(tmp_path, [f"{number}.png" for number in range(5)])))
    if hashed_first:
        sampler.random(5, 0)
    for number in range(4):
        (tmp_path / f"{number}.png").unlink()
        if content is not None:
            write(tmp_path / f"{number}.png", content)
    assert len(decoded(sampler, lambda: sampler.random(5, 0))) == 1
    assert any(note.startswith("Most .png files cannot be read") for note in sampler.notes()) == is_noted
