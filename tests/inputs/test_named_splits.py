"""Splits that the user names, and those that the reader can only point to."""

import re

import pytest
from made_images import class_names, make_files, write
from reading import read

from rest_repro._errors import InputError
from rest_repro.inputs import DataSpec, open_set, open_train_test


def files_of(*splits):
    """The later a split, the fewer its images. The last lacks the first class."""
    sizes = {f"{split}/{kind}": len(splits) - at for at, split in enumerate(splits) for kind in "abc"}
    return class_names(sizes | {f"{splits[-1]}/a": 0})


def as_folder(root, files):
    return make_files(root, files)


def as_table(heading):
    def make(root, files):
        make_files(root, [f"{row}.png" for row in range(len(files))])
        rows = [f"{row}.png,{','.join(file.split('/')[:2])}" for row, file in enumerate(files)]
        return write(root / "t.csv", "\n".join([f"path,{heading},label", *rows]))

    return make


def as_paths_in_a_table(root, files):
    make_files(root, files)
    return write(
        root / "t.csv", "\n".join(["path,label", *(f"{file},{file.split('/')[1]}" for file in files)])
    )


FORMS = [as_folder, as_table("split"), as_table("fold"), as_table("part"), as_paths_in_a_table]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("splits", "options", "sampled"),
    [
        (("1", "0"), {"split": 1, "test_split": 0}, "1"),
        (("0", "1", "2"), {"test_split": "2"}, "0 + 1"),
        (("0e+00", "1e+00"), {"test_split": 1}, "0e+00"),
        (("b", "c"), {"test_split": "c"}, "b"),
        (("gallery", "spare", "Query"), {"split": "gallery", "test_split": "query"}, "gallery"),
        (("train", "test", "holdout"), {"test_split": "holdout"}, "train"),
        (("train", "test", "Validation"), {"test_split": "val"}, "train"),
        (("train", "test", "val"), {"split": "test", "test_split": "val"}, "test"),
    ],
)
def test_the_named_split_is_tested_on_with_train_s_numbers(tmp_path, form, splits, options, sampled):
    images = read(form(tmp_path, files_of(*splits)), **options)
    test = images.test()
    assert (images.split, images.annotations.class_names) == (sampled, ["a", "b", "c"])
    assert (test.split, test.annotations.classes) == (splits[-1], [1, 2])
    assert not set(test.names) & set(images.names)


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize("options", [{"test_split": "none"}, {"split": "all"}, {"split": "test"}])
def test_no_test_split(tmp_path, form, options):
    assert read(form(tmp_path, files_of("train", "val", "test")), **options).test is None


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"test_split": "tset"}, "no split 'tset'. Pass --test-split with one of test, train, val"),
        ({"test_split": "train"}, "must differ from the split that is sampled, train"),
        ({"split": "val", "test_split": "val"}, "must differ"),
        ({"split": "all", "test_split": "test"}, "must differ from the split that is sampled, all"),
    ],
)
def test_refusals(tmp_path, form, options, cause):
    with pytest.raises(InputError, match=cause):
        read(form(tmp_path, files_of("train", "val", "test")), **options)


def test_a_named_test_split_without_labels_is_refused(tmp_path):
    make_files(tmp_path, [*files_of("train", "val"), "test/x.png"])
    assert read(tmp_path).test().split == "val"
    with pytest.raises(InputError, match="no image there has a label"):
        read(tmp_path, test_split="test")


def test_a_test_folder_that_only_stores_images_gives_way(tmp_path):
    make_files(tmp_path, [*files_of("train", "val"), "test/unknown/x.png"])
    _, test = open_train_test(DataSpec(kind="folder", path=str(tmp_path)), download=False)
    assert read(tmp_path).test().split == test.split == "val"


def test_a_test_folder_beside_the_classes(tmp_path):
    images = read(make_files(tmp_path, class_names({"a": 3, "b": 3, "later/b": 2})), test_split="later")
    assert (images.annotations.classes, images.test().annotations.classes) == ([0, 0, 0, 1, 1, 1], [1, 1])


@pytest.mark.parametrize("form", FORMS[:3])
def test_splits_named_by_numbers_are_pointed_out(tmp_path, form):
    assert "--test-split" in " ".join(read(form(tmp_path, files_of("1", "2"))).notes)
    with pytest.raises(InputError, match="1, 2"):
        read(form(tmp_path, files_of("1", "2")), test_split="3")


def test_splits_in_the_paths_of_a_table_are_pointed_out(tmp_path):
    images = read(as_paths_in_a_table(tmp_path, files_of("train", "test")))
    assert images.notes == ["Pooled the folders test, train. To test on one, name it with --test-split."]


def test_two_columns_that_could_hold_the_splits_are_named(tmp_path):
    make_files(tmp_path, ["a.png", "b.png"])
    path = write(tmp_path / "t.csv", "path,label,early,seen\na.png,x,0,1\nb.png,y,1,0\n")
    with pytest.raises(InputError, match="Any of 'early', 'seen' could hold the splits"):
        read(path, test_split=0)


def test_ground_truth_is_measured_on_the_named_splits(tmp_path):
    path = str(make_files(tmp_path, files_of("1", "2", "3")))
    train, test = open_train_test(
        DataSpec(kind="folder", path=path, split="2", test_split="3"), download=False
    )
    assert (train.split, test.split, test.annotations.classes) == ("2", "3", [1, 2])
    spec = DataSpec(kind="folder", path=path, split="test", test_split="3")
    assert open_set(spec, download=False).names == test.names
    spec = DataSpec(kind="folder", path=path, split="1", test_split="none")
    assert open_train_test(spec, download=False)[1].split == "a seeded fifth of 1"


BIRDS = class_names({"images/gull": 4, "images/tern": 4})


@pytest.mark.parametrize("name", ["train_test_split.txt", "eval/list_partition.txt", "folds.mat"])
def test_a_split_in_a_list_that_is_not_read_is_named_with_the_way_to_give_it(tmp_path, name):
    make_files(tmp_path, BIRDS)
    for other in [name, *(f"{letter}.txt" for letter in "abcdefg")]:
        write(tmp_path / other, "".join(f"{row + 1} {row % 2}\n" for row in range(8)))
    named = f"Did not read {name}.* one table with a column of paths.*split"
    assert any(re.match(named, note) for note in read(tmp_path).notes)
    with pytest.raises(InputError, match=named):
        read(tmp_path, split="test")


def test_a_table_points_to_the_splits_beside_it(tmp_path):
    make_files(tmp_path, BIRDS)
    for name in ("train.csv", "test.csv"):
        write(tmp_path / name, "\n".join(["path,label", *(f"{file},{file[7:11]}" for file in BIRDS)]))
    assert read(tmp_path / "train.csv").notes[0].startswith("Did not read test.csv.")


@pytest.mark.parametrize("labels", [False, True])
def test_a_table_of_splits_is_joined_to_the_classes(tmp_path, labels):
    make_files(tmp_path, BIRDS)
    rows = [f"{file},{'test' if row % 4 == 0 else 'train'}" for row, file in enumerate(BIRDS)]
    write(tmp_path / "splits.csv", "\n".join(["path,split", *rows]))
    if labels:
        write(tmp_path / "labels.csv", "\n".join(["path,label", *(f"{file},{file[7]}" for file in BIRDS)]))
    images = read(tmp_path)
    assert (len(images), images.test().annotations.classes) == (6, [0, 1])
    assert images.annotations.class_names == (["g", "t"] if labels else ["gull", "tern"])


@pytest.mark.parametrize(("train", "test"), [("train.txt", "test.txt"), ("train.csv", "holdout.csv")])
def test_lists_of_files_are_read_once_their_split_is_named(tmp_path, train, test):
    make_files(tmp_path, BIRDS)
    for name, files in (train, BIRDS[1:7]), (test, BIRDS[::7]):
        write(tmp_path / "meta" / name, "\n".join(file[7:-4] for file in files))
    assert f"Did not read meta/{test}" in " ".join(read(tmp_path).notes)
    images = read(tmp_path, test_split=test[:-4])
    assert (images.names, images.test().names) == (BIRDS[1:7], BIRDS[::7])
    assert images.annotations.class_names == ["gull", "tern"]


def test_the_labels_of_a_named_list_and_of_trainval(tmp_path):
    make_files(tmp_path, [f"images/pet_{i}.jpg" for i in range(6)])
    for name, rows in ("trainval", range(4)), ("test", (4, 5)):
        write(tmp_path / f"annotations/{name}.txt", "\n".join(f"pet_{i} {1 + i % 2} 1" for i in rows))
    for options in ({}, {"split": "trainval"}):
        images = read(tmp_path, test_split="test", **options)
        assert (images.annotations.classes, images.test().annotations.classes) == ([0, 1, 0, 1], [0, 1])


def test_a_table_of_splits_is_not_a_split_for_its_name(tmp_path):
    make_files(tmp_path, BIRDS)
    rows = [f"{file},{'test' if row % 4 == 0 else 'train'}" for row, file in enumerate(BIRDS)]
    write(tmp_path / "train_test_split.csv", "\n".join(["path,split", *rows]))
    assert read(tmp_path, test_split="test").test().names == BIRDS[::4]


def test_a_named_fold_of_a_table_wins_over_the_split_folders(tmp_path):
    make_files(tmp_path, [*(f"train_images/{i}.png" for i in range(6)), "test_images/a.png"])
    write(tmp_path / "train.csv", "\n".join(["id,label,fold", *(f"{i},{i % 2},{i // 2}" for i in range(6))]))
    images = read(tmp_path, test_split=2)
    assert (images.split, len(images), len(images.test())) == ("0 + 1", 4, 2)


def test_a_named_fold_may_be_the_name_of_a_class_too(tmp_path):
    files = class_names({"train/0": 2, "train/1": 2})
    make_files(tmp_path, files)
    write(tmp_path / "splits.csv", "\n".join(["path,fold", *(f"{file},{file[-5]}" for file in files)]))
    assert read(tmp_path, test_split=1).test().names == files[1::2]


def test_one_group_as_the_test_split(tmp_path):
    images = read(as_table("site")(tmp_path, files_of("X", "Y", "Z")), group_column="site", test_split="Z")
    assert (set(images.annotations.groups), images.test().annotations.groups) == ({"X", "Y"}, ["Z", "Z"])


def test_a_level_that_splits_hide_names_the_way_out(tmp_path):
    make_files(tmp_path, class_names({"bus": 2, "train": 2, "test": 2}))
    with pytest.raises(InputError, match="--split none"):
        read(tmp_path, label_column=1)
