"""Classes, tags, numbers, unlabelled images and groups, from tables and from Python."""

import re

import numpy as np
import pytest
from made_images import make_files, noise, write
from reading import read

from rest_repro._errors import InputError
from rest_repro.inputs import Sampler, summarise
from rest_repro.inputs._train_test import hold_out

COUNT = 12


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_files(tmp_path_factory.mktemp("set"), [f"{i:02}.png" for i in range(COUNT)])


@pytest.fixture
def table(folder):
    """Opens a table whose rows take these cells in turn."""

    def opened(headings, cells, **options):
        rows = [f"{i:02}.png,{cells[i % len(cells)]}" for i in range(COUNT)]
        return read(write(folder / "t.csv", "\n".join([f"path,{headings}", *rows])), **options)

    return opened


def said(images):
    return " ".join(summarise(images).lines())


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("label", ["a;b", "b;a", "a", "c"]),
        ("label", ["a|b", "b | a", "a", "c"]),
        ("label", ['"a,b"', '"b, a"', "a", "c"]),
        ("label", ["a b", "b a", "a", "c"]),
        ("tags", ["a b", "a b", "a", "c"]),
        ("label", ["\"['a', 'b']\"", '"[""b"", ""a""]"', "['a']", "[c]"]),
        ("a,b,c", ["1,1,0", "1,1,0", "1,0,0", "0,0,1"]),
        ("a,b,c", ["yes,True,no", "yes,True,no", "yes,False,no", "no,False,yes"]),
        ("a,b,c", ["x,x,", "x,x,", "x,,", ",,x"]),
    ],
)
def test_tags(table, headings, cells):
    known = table(headings, cells).annotations
    assert (known.task, known.target_names) == ("multilabel", ["a", "b", "c"])
    assert known.targets(range(4)).tolist() == [[1, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    "names",
    [
        ["early blight", "late blight", "healthy", "tomato early blight", "tomato late blight"],
        ["red shirt", "blue shirt", "red dress", "blue dress", "red hat", "blue hat"],
        ["tumor", "no tumor"],
        ["tench, Tinca tinca", "goldfish, Carassius", "shark"],
    ],
)
def test_names_of_several_words_stay_classes(table, names):
    assert table("label", [f'"{name}"' for name in names]).annotations.class_names == sorted(names)


def test_either_reading_of_several_words_names_the_flag_for_the_other(table):
    assert "--task multilabel" in said(table("label", ["cat dog", "dog"]))
    assert table("label", ["cat dog", "dog"], task="multilabel").annotations.target_names == ["cat", "dog"]
    assert "--task classification" in said(table("label", ["a;b", "a"]))
    assert table("label", ["a;b", "a"], task="classification").annotations.class_names == ["a", "a;b"]


@pytest.mark.parametrize("mark", ["NaN", "?", "#N/A"])
def test_a_flag_that_is_not_known_leaves_its_image_unlabelled(table, mark):
    images = table("a,b", ["1,1.0e0", "0,0", f"1,{mark}"], task="multilabel")
    assert images.annotations.tags[:3] == [["a", "b"], [], None]


@pytest.mark.parametrize("name", ["", "learn"])
def test_rows_that_are_not_for_testing_are_for_training(table, name):
    summary = summarise(table("label,split", [f"a,{name}", f"b,{name}", "a,test"]))
    assert (summary.images, summary.test_images) == (8, 4)


def test_one_flag_a_row_is_a_class(table):
    assert table("red,green,blue", ["1,0,0", "0,1,0", "0,0,1"]).annotations.classes[:3] == [2, 1, 0]


def test_a_file_in_several_rows_has_tags_on_request(folder):
    path = write(folder / "t.csv", "path,label\n00.png,a\n00.png,b\n01.png,b\n")
    assert read(path, task="multilabel").annotations.tags == [["a", "b"], ["b"]]


@pytest.mark.parametrize(
    "cells", [["0.5", "1.25", "-1", ""], ['"0,5"', '"1,25"', '"-1,0"', "NaN"], ["50%", "125%", "-100%", "?"]]
)
def test_numbers(table, cells):
    images = table("label", [*cells, "-2"])
    assert images.annotations.numbers[:4] == [0.5, 1.25, -1, None]
    assert "--task classification" in said(images)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1 234,567", "2"], [1234.567, 2]),
        (["$1,200.50", "3 €"], [1200.5, 3]),
    ],
)
def test_the_column_decides_the_decimal_mark(table, cells, numbers):
    assert (
        table("label", [f'"{cell}"' for cell in cells], task="regression").annotations.numbers[:2] == numbers
    )


def test_names_that_a_paper_would_read_as_numbers_stay_classes(table):
    assert table("label", ["1.5k", "2.5m", "3.5*"]).annotations.class_names == ["1.5k", "2.5m", "3.5*"]


def test_whole_numbers_are_classes_unless_asked(table):
    assert table("grade", "012").annotations.class_names == ["0", "1", "2"]
    assert "--task regression" in said(table("grade", "012"))
    assert table("grade", "012", task="regression").annotations.numbers[:3] == [0, 1, 2]
    with pytest.raises(InputError, match=r"Regression needs numbers, not a, b.*--label-column"):
        table("label", "ab", task="regression")


@pytest.mark.parametrize("mark", ["-1", "?", "None", "", "NA", "unlabeled"])
def test_unlabelled_rows_stay_in_for_label_free_samples(table, mark):
    images = table("label", ["a", "b", mark])
    assert (summarise(images).classes, summarise(images).unlabelled) == ({"a": 4, "b": 4}, 4)
    assert (len(Sampler(images).random(99, 0).images), len(Sampler(images).stratified(0).images)) == (12, 8)
    assert "Unlabelled: 4 images" in said(images)


def test_a_mark_beside_one_label_alone_is_a_class(table):
    assert summarise(table("label", ["1", "-1", "?"])).classes == {"-1": 4, "1": 4}
    assert summarise(table("label", ["dent", "None"])).classes == {"dent": 6, "None": 6}
    assert table("label", ["1", "-1", "0"], task="classification").class_count == 3


def test_a_column_that_is_not_headed_like_a_label_is_never_taken_in_silence(table):
    assert "the labels are from 'width'. If that is wrong, pass --label-column" in said(
        table("width", ["640", "800"])
    )
    assert table("label", "ab").notes == table("width", ["640", "800"], label_column="width").notes == []
    for headings, cells in ("part_id", "123"), ("split", ["val", "test"]):
        assert table(headings, cells).annotations.task == "none"
    assert table("Finding Labels,Sex", ["a,m", "b,m", "a,f"]).label_columns == ["Finding Labels"]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("malignant,blurry", ["1,1", "0,1", "0,0"]),
        ("grade,blurry", ["0,1", "2,1", "3,0", "1,0"]),
        ("dx,blurry,flash", ["a,1,1", "b,0,1", "c,0,0"]),
        ("dx,blurry,flash,ruler", ["a,1,1,0", "b,0,1,1", "c,0,0,0"]),
    ],
)
def test_a_label_beside_flags_is_refused_with_the_candidates(table, headings, cells):
    names = headings.split(",")
    with pytest.raises(InputError, match=f"Any of {', '.join(map(repr, names))} could be.*--label-column"):
        table(headings, cells)
    assert table(headings, cells, label_column=names[0]).annotations.task == "classification"


def test_the_refusal_of_two_flags_names_the_way_to_use_both(table):
    with pytest.raises(InputError, match="pass --task multilabel"):
        table("rust,scab", ["1,1", "0,1", "0,0"])


def test_a_lone_column_of_groups_is_offered_as_the_label(table):
    assert "--label-column group" in said(table("group", ["control", "ill"]))


@pytest.mark.parametrize("heading", ["is_train", "fold", "Train/test split"])
def test_a_column_of_splits_is_never_a_label(table, heading):
    images = table(f"malignant,{heading}", ["1,1", "0,1", "0,0"])
    assert images.label_columns == ["malignant"]
    assert re.search(f"Did not use '{heading}'.*--test-split", said(images))


def test_two_columns_of_a_classes_file_are_labels_whatever_their_names(folder):
    path = write(folder / "_classes.csv", "filename, part, label\n00.png, 1, 1\n01.png, 0, 1\n02.png, 0, 0\n")
    assert read(path).annotations.tags == [["label", "part"], ["label"], []]


def test_cells_are_not_merged_or_blanked_for_what_they_resemble(table):
    for names in (["10", "10,000", "50"], ["dent", "no_label", "non-labelled"]):
        assert sorted(table("label", [f'"{name}"' for name in names]).annotations.class_names) == names
    assert table("label", ["labelled", "unlabelled"]).class_count == 2
    assert table("label", ["a", "b", "unlabelled"], task="classification").class_count == 3


def test_labels_that_are_named_like_splits_are_labels(table):
    assert summarise(table("label", ["train", "test"])).classes == {"test": 6, "train": 6}


@pytest.mark.parametrize(
    ("heading", "option"), [("group", None), ("Patient ID", None), ("video", None), ("Plot", "plot")]
)
def test_groups_stay_on_one_side_of_the_held_out_fifth(table, heading, option):
    images = table(f"label,{heading}", [f"{'ab'[i % 2]},g{i}" for i in range(6)], group_column=option)
    train, test = (set(part.annotations.groups) for part in hold_out(images))
    assert (summarise(images).groups, len(train), len(test), train & test) == (6, 4, 2, set())


def test_groups_can_be_declined_and_other_identifiers_are_pointed_out(table):
    cells = [f"{'ab'[i % 2]},g{i}" for i in range(6)]
    assert table("label,group", cells, group_column="none").annotations.groups is None
    assert re.search("Did not use 'plant_id'.*--group-column", said(table("label,plant_id", cells)))
    assert "The splits share 2 groups" in said(
        table("label,group,split", ["a,1,train", "b,2,train", "a,3,train", "a,1,test", "b,2,test"])
    )


@pytest.mark.parametrize("option", ["path_column", "label_column", "group_column"])
def test_a_column_that_is_not_there(table, option):
    with pytest.raises(InputError, match=r"-column: there is no column 'x', only 'path', 'My Label'"):
        table("My Label", "ab", **{option: "x"})


@pytest.mark.parametrize(
    ("labels", "task", "first"),
    [
        (np.array([[1, 1], [0, 1], [0, 0]]), "multilabel", [True, True]),
        ([{"b", "a"}, ["b"], []], "multilabel", [True, True]),
        (np.eye(3)[[2, 0, 1]], "classification", 2),
        ([0.5, None, np.float32(2)], "regression", 0.5),
    ],
)
def test_python_values(labels, task, first):
    known = read([noise(i) for i in range(3)], labels, groups=[7, 7, None]).annotations
    assert (known.task, known.targets([0])[0].tolist(), len(set(known.groups))) == (task, first, 2)
