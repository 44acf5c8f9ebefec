from collections import Counter
from dataclasses import replace

import pytest
from made_images import class_names, make_files, write

from rest_repro._errors import InputError
from rest_repro._presets import read_preset
from rest_repro.inputs import DataSpec, open_set, open_train_test

TRAIN = class_names({"cat": 5, "dog": 5, "eel": 5}, "train/")


def pair(path):
    return open_train_test(DataSpec(kind="folder", path=str(path)), download=False)


def classes_of(images):
    return [images.annotations.class_names[label] for label in images.annotations.classes]


@pytest.mark.parametrize(
    ("others", "split"),
    [
        (["test/dog/a.png", "test/eel/a.png", "val/cat/a.png"], "test"),
        (["valid/dog/a.png", "valid/eel/a.png"], "valid"),
        (["test/a.png", "val/dog/a.png", "val/eel/a.png"], "val"),
        (["Testing/Dog/a.png", "Testing/EEL/a.png"], "Testing"),
        (["test/unpacked/dog/a.png", "test/unpacked/eel/a.png"], "test"),
    ],
)
def test_test_folders_get_train_s_class_numbers(tmp_path, others, split):
    train, test = pair(make_files(tmp_path, TRAIN + others))
    assert (len(train), test.split, test.annotations.classes) == (15, split, [1, 2])


def test_val_is_train_where_there_is_no_train(tmp_path):
    train, test = pair(make_files(tmp_path, ["val/a/1.png", "val/b/1.png", "test/b/2.png"]))
    assert (train.split, test.split, test.annotations.classes) == ("val", "test", [1])


@pytest.mark.parametrize(("prefix", "others"), [("", []), ("train/", ["test/flat.png"]), ("test/", [])])
def test_without_a_test_split_a_fifth_is_held_out(tmp_path, prefix, others):
    names = class_names({"cat": 10, "dog": 2, "eel": 1}, prefix)
    train, test = pair(make_files(tmp_path, names + others))
    assert Counter(classes_of(test)) == {"cat": 2, "dog": 1}
    assert sorted([*train.names, *test.names]) == sorted(names)
    for images in (train, test):
        assert [images.image(i).name.split("/")[-2] for i in range(len(images))] == classes_of(images)
        assert sorted(images.order(3)) == list(range(len(images)))
    assert "held out" in test.notes[0]
    assert (
        open_set(DataSpec(kind="folder", path=str(tmp_path), split="test"), download=False).names
        == test.names
    )


def test_digits_are_all_drawn_from_but_split_for_training():
    spec = DataSpec(**read_preset("target", "digits"))
    train, test = open_train_test(replace(spec, split="all"), download=False)
    assert len(open_set(spec, download=False)) == len({*train.names, *test.names}) == 1797
    assert (len(train), len(test)) == (1438, 359)


def test_a_class_that_train_lacks_is_left_out_by_name(tmp_path):
    _, test = pair(make_files(tmp_path, [*TRAIN, "test/ant/a.png", "test/eel/a.png"]))
    assert (test.names, test.annotations.classes, test.image(0).name) == (
        ["test/eel/a.png"],
        [2],
        "test/eel/a.png",
    )
    assert test.notes[-1] == "Left out 1 test image of classes that train lacks: ant."


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png", "b.png"], "no labels"),
        (["train/a.png", "test/cat/b.png"], "no labels"),
        (["cat/a.png", "cat/b.png"], "only one class"),
        (["cat/a.png", "dog/b.png"], "one image of each class"),
        ([*TRAIN, "test/0/a.png", "test/1/a.png"], "no class of the split test"),
    ],
)
def test_a_set_that_cannot_give_an_accuracy_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        pair(make_files(tmp_path, names))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("e.png,Dog,test\nf.png,cat,val\n", (4, "test", ["dog"])),
        ("e.png,,test\nf.png,cat,validation\n", (4, "validation", ["cat"])),
        ("e.png,,test\n", (2, "a seeded fifth of train", ["cat", "dog"])),
    ],
)
def test_a_table_s_split_column(tmp_path, rows, expected):
    make_files(tmp_path, [f"{letter}.png" for letter in "abcdef"])
    head = "path,label,split\na.png,cat,train\nb.png,cat,train\nc.png,dog,train\nd.png,dog,train\n"
    train, test = pair(write(tmp_path / "labels.csv", head + rows))
    assert (len(train), test.split, sorted(classes_of(test))) == expected
