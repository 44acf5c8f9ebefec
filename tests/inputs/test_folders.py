import json
import os
import subprocess
import sys

import numpy as np
import pytest
from made_images import (
    class_names,
    decoded,
    labels_of,
    make_files,
    make_twins,
    names_of,
)
from reading import read

from rest_repro._errors import InputError
from rest_repro.inputs import DataSpec, Sampler, expand, open_set

PETS = {"cat": 5, "dog": 5}
TRAIN, TEST = class_names(PETS, "train/"), class_names({"cat": 2, "dog": 2}, "test/")

# The files; then the images used, the classes and the split.
SHAPES = {
    "flat": (["a.png", "b.png"], 2, None, "all"),
    "nested": (["2023/may/a.png", "2023/june/b.png", "2024/july/c.png"], 3, None, "all"),
    "flat with a subfolder": (["a.png", "b.png", "old/c.png"], 3, None, "all"),
    "flat with subfolders": (["a.png", "b.png", "old/c.png", "new/d.png"], 4, None, "all"),
    "classes": (class_names(PETS), 10, 2, "all"),
    "classes and a cover": ([*class_names(PETS), "cover.png"], 10, 2, "all"),
    "classes with a subfolder": ([*class_names(PETS), "cat/more/a.png"], 11, 2, "all"),
    "class/images": (["cat/images/a.png", "dog/images/b.png"], 2, 2, "all"),
    "one class": (class_names({"cat": 3}), 3, 1, "all"),
    "train and test": (TRAIN + TEST, 10, 2, "train"),
    "train and val": (TRAIN + class_names(PETS, "val/"), 10, 2, "train"),
    "train alone": (TRAIN, 10, 2, "train"),
    "train and a flat extra": ([*TRAIN, "extra/a.png"], 10, 2, "train"),
    "flat splits": (["train/a.png", "train/b.png", "test/c.png"], 2, None, "train"),
    "no train": (TEST + class_names(PETS, "valid/"), 10, 2, "valid"),
    "other spellings": (class_names(PETS, "Training/") + class_names(PETS, "Testing/"), 10, 2, "Training"),
    "doubled": (
        class_names(PETS, "seg_train/seg_train/") + class_names(PETS, "seg_test/"),
        10,
        2,
        "seg_train",
    ),
    "unpacked": ([f"pets/v1/{name}" for name in TRAIN + TEST], 10, 2, "train"),
    "the vehicle": (class_names({"bus": 2, "train": 2}), 4, 2, "all"),
    "the vehicle in a split": (class_names({"bus": 2, "train": 2}, "train/") + TEST, 4, 2, "train"),
    "ImageNet's names": (class_names({"bullet_train": 2, "test_tube": 2, "tench": 2}), 6, 3, "all"),
    "valid and not": (class_names({"valid": 2, "not_valid": 2}), 4, 2, "all"),
    "two tests": (class_names({"positive test": 2, "negative test": 2}), 4, 2, "all"),
    "two trains": (class_names({"freight_train": 2, "passenger_train": 2}), 4, 2, "all"),
    "a train and a test": (class_names({"bus": 2, "train": 2, "crash_test": 2}), 6, 3, "all"),
    "a train one level down": (["rail/train/a.png", "road/bus/b.png"], 2, None, "all"),
    "a stray train": ([*class_names(PETS), "cat/train/a.png"], 11, 2, "all"),
    "splits beside other folders": ([*TRAIN, *TEST, "docs/figures/a.png"], 10, 2, "train"),
    "flat splits beside another": (["train/a.png", "test/b.png", "docs/c.png"], 1, None, "train"),
    "splits one level down": ([*(f"data/{n}" for n in TRAIN + TEST), "docs/a.png"], 10, 2, "train"),
    "splits within classes": (["cat/train/a.png", "dog/train/b.png", "dog/test/c.png"], 2, 2, "train"),
    "flat splits in a wrapper": (["pets/train/a.png", "pets/test/b.png"], 1, None, "train"),
    "YOLO": (["train/images/a.png", "train/images/b.png", "valid/images/c.png"], 2, None, "train"),
    "parts": (["images_part_1/a.png", "images_part_2/b.png"], 2, None, "all"),
    "numbered classes": (["class_1/a.png", "class_2/b.png"], 2, 2, "all"),
    "letter case": (["Cat/a.png", "cat/b.png", "dog/c.png"], 3, 3, "all"),
    "letters": (["A/a.png", "a/b.png"], 2, 2, "all"),
    "face masks": (class_names({"mask": 2, "no_mask": 2, "face": 2}), 6, 3, "all"),
    "folders named like marks": (class_names({"None": 2, "-1": 2, "0.5": 2, "a;b": 2}), 8, 4, "all"),
    "dev": (TRAIN + class_names(PETS, "dev/"), 10, 2, "train"),
    "split and class in one name": (class_names(PETS, "train_") + class_names(PETS, "test_"), 10, 2, "train"),
    "CycleGAN": (class_names({"trainA": 2, "trainB": 2, "testA": 1, "testB": 1}), 4, 2, "train"),
    "split and format in one name": (["train-jpg/a.png", "test-jpg/b.png"], 1, None, "train"),
    "a station and a tube": (class_names({"train_station": 2, "test_tube": 2}), 4, 2, "all"),
    "a camera": (["DCIM/100CANON/a.png", "DCIM/101CANON/b.png"], 2, None, "all"),
    "dates": (["2024-01-31/a.png", "2024-02-01/b.png"], 2, None, "all"),
    "patients": (["patient001/a.png", "patient002/b.png"], 2, None, "all"),
    "valid and invalid": (class_names({"valid": 2, "invalid": 2}), 4, 2, "all"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(tmp_path, shape):
    names, count, classes, split = SHAPES[shape]
    images = read(make_files(tmp_path, names))
    assert (len(images), images.class_count, images.split) == (count, classes, split)
    assert len(decoded(sampler := Sampler(images), lambda: sampler.random(99, 0))) == count


def test_the_split_is_named_and_all_joins_them(tmp_path):
    make_files(tmp_path, TRAIN + TEST)
    assert read(tmp_path).notes == [
        "Not used to choose a model: test (4). --split picks another split, or all."
    ]
    images = open_set(DataSpec(kind="folder", path=str(tmp_path), split="all"), download=False)
    assert labels_of(images) == {name: int("dog" in name) for name in TRAIN + TEST}
    assert images.annotations.splits == [name.partition("/")[0] for name in images.names]


def test_clutter_is_ignored_and_counted(tmp_path):
    hidden = [".cache/a.png", "__MACOSX/cat/._0.png", "cat/._0.png", "cat/.ipynb_checkpoints/0.png"]
    make_files(tmp_path, [*class_names(PETS), *hidden, "notes.txt", "docs/a.pdf", "cat/Thumbs.db"])
    (tmp_path / "empty").mkdir()
    for name, target in {
        "cat/up": "..",
        "cat/out": "../..",
        "alias": "dog",
        "me": "me",
        "a.png": "no",
    }.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "cat/pipe.png")
    images = read(tmp_path)
    assert (images.names, images.class_count) == (class_names(PETS), 2)
    assert images.notes[0].startswith(
        "Ignored 2 broken links, 1 empty folder, 4 hidden items, 3 link loops, 4 other files"
    )


def test_linked_classes_and_files_are_followed(tmp_path):
    make_files(tmp_path / "store", class_names(PETS))
    (tmp_path / "set/dog").mkdir(parents=True)
    (tmp_path / "set/cat").symlink_to(tmp_path / "store/cat")
    (tmp_path / "set/dog/0.png").symlink_to(tmp_path / "store/dog/0.png")
    images = read(tmp_path / "set")
    assert images.names == class_names({"cat": 5, "dog": 1})
    assert "1 class with only one image: dog." in images.notes


def test_awkward_names(tmp_path):
    names = ["=1+1 <b>&%/A B.JPG", "=1+1 <b>&%/[x].Png", "café (1)/epoch=3.jpeg", "café (1)/日本.TIF"]
    sampler = Sampler(read(make_files(tmp_path / "Photos (1) [é]", names)))
    assert sorted(names_of(sampler.stratified(0))) == names
    assert len(decoded(sampler, lambda: sampler.random(9, 0))) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8(tmp_path):
    sampler = Sampler(read(make_files(tmp_path, [os.fsdecode(b"caf\xe9.png")])))
    assert names_of(sampler.random(1, 0)) == ["caf\\udce9.png"]


def test_one_class_is_said(tmp_path):
    assert "only one class (cat)" in read(make_files(tmp_path, class_names({"cat": 3}))).notes[-1]


def test_all_faults_at_once_give_the_pixels_of_the_clean_twin(tmp_path):
    make_twins(tmp_path)
    clean, faulty = (Sampler(read(tmp_path / name)) for name in ("clean", "faulty"))
    for draw in (lambda s: s.random(9, 3), lambda s: s.stratified(3, per_class=4), lambda s: s.stratified(3)):
        twins = [decoded(sampler, lambda s=sampler, draw=draw: draw(s)) for sampler in (clean, faulty)]
        np.testing.assert_array_equal(*twins)
    assert len(faulty.skipped) == 26


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "does not exist"),
        ("docs", r"No images.*\.pdf"),
        ("a.png", "single image"),
        ("a.zip", "Unpack"),
    ],
)
def test_refusals(tmp_path, name, message):
    make_files(tmp_path, ["docs/a.pdf", "a.png", "a.zip"])
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_expand_names_folders(tmp_path, monkeypatch):
    make_files(tmp_path, ["pets/train/cat/a.png", "flat/a.png", ".git/a.png", "docs/a.txt", "cover.png"])
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [spec.name for spec in expand(DataSpec(name="folders", kind="folders", path="~"))] == [
        "flat",
        "pets",
    ]
    assert expand(DataSpec(name="folder", kind="folder", path="~/pets/train/"))[0].name == "pets"
    assert expand(DataSpec(name="mine", kind="folder", path="~/pets"))[0].name == "mine"
    with pytest.raises(InputError, match="target=folder"):
        expand(DataSpec(name="folders", kind="folders", path="~/flat"))
    with pytest.raises(InputError, match="needs a path"):
        expand(DataSpec(name="folder", kind="folder"))


def test_no_heavy_import(tmp_path):
    code = """
import json, sys
from rest_repro.inputs import *
for spec in (DataSpec(kind="folder", path=sys.argv[1]), DataSpec(kind="photos"), DataSpec(kind="digits")):
    Sampler(open_set(spec, download=False)).random(1, 0).images[0].decode()
print(json.dumps(list(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", code, make_files(tmp_path, TRAIN)])
    assert not {"torch", "sklearn", "skimage", "pyarrow", "httpx2", "huggingface_hub"} & set(
        json.loads(output)
    )


def test_real_photographs(shared_images):
    sets = {
        s.name: open_set(s, download=False) for s in expand(DataSpec(kind="folders", path=str(shared_images)))
    }
    found = {name: (len(sets[name]), sets[name].class_count) for name in ("imagenet", "cifar100", "dtd")}
    assert found == {"imagenet": (500, None), "cifar100": (600, 100), "dtd": (300, 10)}
