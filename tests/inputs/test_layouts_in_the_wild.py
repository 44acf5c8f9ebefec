"""Folders and tables as public data sets and annotation tools lay them out."""

import json

import numpy as np
import pytest
from made_images import class_names, encoded, labels_of, make_files, write
from reading import read

from rest_repro._errors import InputError
from rest_repro.inputs import _walk, summarise


def summary_of(path, **options):
    return summarise(read(path, **options))


def said(summary):
    return " ".join(summary.lines())


def table(path, *lines):
    return write(path, "\n".join(lines) + "\n")


def make_masks(root, names):
    for seed, name in enumerate(names):
        write(root / name, encoded(np.uint8(255) * (np.random.default_rng(seed).random((9, 9)) > 0.8)))


@pytest.mark.parametrize(
    ("photograph", "mask", "classes"),
    [
        ("{c}/Imgs/{c}{i}.jpg", "{c}/Imgs/{c}{i}.png", {"a": 4, "b": 4}),
        ("{c}/{c} ({i}).png", "{c}/{c} ({i})_mask.png", {"a": 4, "b": 4}),
        ("{c}/images/{i}.png", "{c}/masks/{i}.png", {"a": 4, "b": 4}),
        ("images/{c}{i}.jpg", "masks/{c}{i}.png", None),
        ("images/train/{c}{i}.jpg", "annotations/train/{c}{i}_mask.png", None),
        ("JPEGImages/{c}{i}.jpg", "SegmentationClass/{c}{i}.png", None),
    ],
)
def test_masks_named_after_photographs_are_left_out(tmp_path, photograph, mask, classes):
    make_files(tmp_path, [photograph.format(c=c, i=i) for c in "ab" for i in range(4)])
    make_masks(tmp_path, [mask.format(c=c, i=i) for c in "ab" for i in range(4)])
    summary = summary_of(tmp_path)
    assert (summary.images, summary.classes) == (8, classes)
    assert "Left out 8 masks" in said(summary)
    assert summary_of(tmp_path, exclude="!*", task="none").images == 16


@pytest.mark.parametrize(
    ("photograph", "mask"),
    [
        ("leftImg8bit/ulm_{i}_leftImg8bit.png", "gtFine/ulm_{i}_gtFine_color.png"),
        ("img/{i}.jpg", "ann/{i}.png"),
        ("{i}_training.tif", "{i}_manual1.gif"),
        ("{i}.png", "{i}_m.png"),
    ],
)
def test_masks_under_any_other_name_get_a_warning_whose_flag_works(tmp_path, photograph, mask):
    photographs = sorted(photograph.format(i=i) for i in range(30))
    make_files(tmp_path, photographs)
    make_masks(tmp_path, [mask.format(i=i) for i in range(30)])
    (warning,) = [note for note in summary_of(tmp_path).notes if "If they are masks, pass --exclude" in note]
    assert read(tmp_path, exclude=warning.split("'")[-2]).names == photographs


@pytest.mark.parametrize("make", [make_files, make_masks])
@pytest.mark.parametrize(
    "classes",
    [("beef", "ground_beef"), ("face", "face_mask"), ("bottle", "bottle_label"), ("ford", "ford_gt")],
)
def test_a_class_is_not_a_mask_for_its_name(tmp_path, classes, make):
    make(tmp_path, class_names(dict.fromkeys(classes, 4)))
    assert (summary_of(tmp_path).classes, summary_of(tmp_path).notes) == (dict.fromkeys(classes, 4), [])


def test_only_the_true_masks_go_from_beside_a_class_that_is_named_like_them(tmp_path):
    photographs = class_names({"face": 4, "face_mask": 4})
    make_files(tmp_path, photographs)
    make_masks(tmp_path, [name.replace(".", "_mask.") for name in photographs])
    assert read(tmp_path).names == photographs


def test_files_that_are_named_like_masks_and_look_like_photographs_are_kept_and_named(tmp_path):
    summary = summary_of(make_files(tmp_path, ["a.png", "a_mask.png", "b.png", "b_mask.png"]))
    assert (summary.images, summary.notes[0][:30]) == (4, "Kept files such as a_mask.png.")


def test_masks_saved_as_jpeg_are_left_out(tmp_path):
    make_files(tmp_path, [f"images/{i}.jpg" for i in range(4)])
    for i in range(4):
        disc = np.hypot(*np.mgrid[-64:64, -64:64]) < 20 + 10 * i
        write(tmp_path / f"masks/{i}.jpg", encoded(np.uint8(255) * disc, "JPEG"))
    assert read(tmp_path).names == [f"images/{i}.jpg" for i in range(4)]


@pytest.mark.parametrize("task", ["auto", "classification"])
@pytest.mark.parametrize(
    "names",
    [
        ("10", "50", "10,000", "50,000"),
        ("1", "1.0", "1."),
        ("Co", "CO"),
        ("torn", "fine", "no_label", "#REF!"),
    ],
)
def test_a_folder_s_name_is_its_class_as_typed(tmp_path, names, task):
    files = class_names(dict.fromkeys(names, 2))
    make_files(tmp_path / "set", files)
    listed = table(tmp_path / "list.tsv", "path\tcamera", *(f"set/{file}\tA" for file in files))
    assert summary_of(tmp_path / "set", task=task).classes == dict.fromkeys(names, 2)
    assert summary_of(listed, label_column="folder", task=task).classes == dict.fromkeys(names, 2)


def test_classes_that_differ_only_in_spelling_are_pointed_out(tmp_path):
    assert "'cat' and 'Cat' differ only" in said(summary_of(make_files(tmp_path, ["Cat/a.png", "cat/b.png"])))


@pytest.mark.parametrize(
    "names", [("part_1", "part_2"), ("cat", "dog", "unlabelled"), ("2024-01", "2024-02")]
)
def test_asking_for_classification_makes_every_folder_a_class(tmp_path, names):
    make_files(tmp_path, class_names(dict.fromkeys(names, 2)))
    assert summary_of(tmp_path).classes != dict.fromkeys(names, 2)
    assert summary_of(tmp_path, task="classification").classes == dict.fromkeys(names, 2)


def test_unlabelled_is_a_class_beside_labelled_alone_and_never_outside_the_splits(tmp_path):
    make_files(tmp_path / "bottles", class_names({"labelled": 2, "unlabelled": 3}, "all/"))
    assert summary_of(tmp_path / "bottles").classes == {"labelled": 2, "unlabelled": 3}
    make_files(tmp_path / "stl", class_names({"train/a": 2, "train/b": 2, "test/a": 1, "unlabeled": 3}))
    for task in ("auto", "classification"):
        summary = summary_of(tmp_path / "stl", task=task)
        assert (summary.classes, summary.unlabelled, summary.test_images) == ({"a": 2, "b": 2}, 3, 1)


@pytest.mark.parametrize("picture", ["overview.png", "data/overview.png"])
@pytest.mark.parametrize("inner", [("Imgs", "Imgs"), ("Imgs", "images"), ("raw", "raw")])
@pytest.mark.parametrize("above", ["", "data/"])
def test_classes_with_a_folder_of_images_each_beside_a_picture(tmp_path, picture, inner, above):
    make_files(tmp_path, [picture, *class_names({f"ant/{inner[0]}": 5, f"bee/{inner[1]}": 5}, above)])
    assert {"ant": 5, "bee": 5}.items() <= summary_of(tmp_path).classes.items()


def test_a_table_that_contradicts_the_folders_is_refused_with_the_candidates(tmp_path):
    files = class_names({"north": 4, "south": 4})
    make_files(tmp_path, files)
    rows = [f"{file},{'ab'[i % 2]},{i % 3 % 2}" for i, file in enumerate(files)]
    table(tmp_path / "metadata.csv", "file,dx,blurry", *rows)
    with pytest.raises(InputError, match=r"metadata\.csv: Any of 'dx', 'blurry' or the folders' names"):
        summary_of(tmp_path)
    assert summary_of(tmp_path, label_column="dx").classes == {"a": 4, "b": 4}
    assert summary_of(tmp_path, label_column=1).classes == {"north": 4, "south": 4}


@pytest.mark.parametrize(("headings", "row"), [("side,blurry", "{side},{flag}"), ("width", "{flag}640")])
def test_a_table_that_agrees_with_the_folders_or_holds_sizes_leaves_them_the_classes(tmp_path, headings, row):
    files = class_names({"north": 4, "south": 4})
    make_files(tmp_path, files)
    rows = [f"{file},{row.format(side=file[0] * 2, flag=i % 2)}" for i, file in enumerate(files)]
    table(tmp_path / "metadata.csv", f"file,{headings}", *rows)
    assert summary_of(tmp_path).classes == {"north": 4, "south": 4}
    assert f"Did not use '{headings.split(',')[0]}'" in said(summary_of(tmp_path))


@pytest.mark.parametrize(("heading", "cells"), [("camera", "AB"), ("width", ("32", "64"))])
def test_metadata_leaves_the_folders_the_classes_but_a_table_of_labels_does_not(tmp_path, heading, cells):
    files = class_names({"cat": 4, "dog": 4})
    make_files(tmp_path, files)
    rows = [f"{file},{cells[i % 2]}" for i, file in enumerate(files)]
    path = table(tmp_path / "metadata.csv", f"file,{heading}", *rows)
    assert summary_of(tmp_path).classes == {"cat": 4, "dog": 4}
    assert f"Did not use '{heading}'" in said(summary_of(tmp_path))
    path.rename(tmp_path / "labels.csv")
    with pytest.raises(InputError, match=f"Any of '{heading}' or the folders' names"):
        summary_of(tmp_path)


def test_a_subfolder_of_a_class_is_not_unlabelled_for_its_name(tmp_path):
    make_files(tmp_path, class_names({"can": 9, "jar": 9, "jar/unlabelled": 2}))
    assert summary_of(tmp_path).classes == {"can": 9, "jar": 11}


def test_a_readme_is_not_taken_for_a_list(tmp_path):
    make_files(tmp_path, [*class_names({"a": 2, "b": 2}), "README.roboflow.txt", "license.txt"])
    assert summary_of(tmp_path).notes == ["Ignored 2 other files (.txt)."]


def test_a_table_of_boxes_gives_no_labels_and_says_why(tmp_path):
    make_files(tmp_path, ["a.jpg", "b.jpg"])
    table(tmp_path / "_annotations.csv", "filename,class,xmin", "a.jpg,cat,1", "a.jpg,dog,2", "b.jpg,cat,3")
    assert summary_of(tmp_path).task == "none"
    assert "a.jpg is listed twice" in said(summary_of(tmp_path))


def test_drawings_are_no_masks(tmp_path):
    make_masks(tmp_path, class_names({"star": 9, "ring": 9}))
    assert summary_of(tmp_path).notes == []


@pytest.fixture
def two_parts(tmp_path):
    make_files(tmp_path, [f"images_part_{1 + i // 8}/SCAN_{i}.jpg" for i in range(16)])
    rows = [f"L_{i // 2},SCAN_{i},{'ab'[i // 2 % 2]},{'xy'[i % 3 == 0]}" for i in range(16)]
    return table(tmp_path / "metadata.csv", "lesion_id,image_id,dx,dx_type", *rows)


def test_images_in_two_parts(two_parts):
    assert summary_of(two_parts.parent, task="none").images == 16
    for path in (two_parts, two_parts.parent):
        with pytest.raises(InputError, match=r"'dx', 'dx_type'.*--label-column"):
            summary_of(path)
        summary = summary_of(path, label_column="dx")
        assert (summary.classes, summary.groups) == ({"a": 8, "b": 8}, 8)


def test_an_annotation_tool_s_export(tmp_path):
    make_files(tmp_path, [f"upload/1/{i:08x}-p.jpg" for i in range(6)])
    rows = [
        f"{i + 1},1,{'ab'[i % 2]},2024-01-01T00:00:0{i}Z,/data/upload/1/{i:08x}-p.jpg,{1 + i / 7:.3f}"
        for i in range(6)
    ]
    path = table(tmp_path / "p.csv", "annotation_id,annotator,choice,created_at,image,lead_time", *rows)
    assert (summary_of(path).classes, summary_of(path).label_columns) == ({"a": 3, "b": 3}, ["choice"])


OWN_TABLES = {
    "metadata.csv": ("file_name,label", "{i}.png,{label}"),
    "metadata.jsonl": ("", '{{"file_name": "{i}.png", "label": "{label}"}}'),
    "_classes.csv": ("filename, a, b", "{i}.png, {a}, {b}"),
}


@pytest.mark.parametrize("name", OWN_TABLES)
def test_a_folder_s_own_tables(tmp_path, name):
    heading, row = OWN_TABLES[name]
    for split, count in ("train", 6), ("valid", 2), ("test", 4):
        make_files(tmp_path / split, [f"{i}.png" for i in range(count)])
        rows = [row.format(i=i, label="ab"[i % 2], a=1 - i % 2, b=i % 2) for i in range(count)]
        table(tmp_path / split / name, heading, *rows)
    images = read(tmp_path)
    assert labels_of(images) == {f"train/{i}.png": i % 2 for i in range(6)}
    assert labels_of(images.test()) == {f"test/{i}.png": i % 2 for i in range(4)}
    assert (
        summary_of(tmp_path / "train" / name).classes
        == summary_of(tmp_path / "train").classes
        == {"a": 3, "b": 3}
    )


def test_a_competition_s_folder_is_read_with_its_train_table(tmp_path):
    make_files(tmp_path, [f"{split}/{i}.png" for split in ("train", "test") for i in range(6)])
    table(tmp_path / "trainLabels.csv", "id,label", *(f"{i},{'ab'[i % 2]}" for i in range(6)))
    table(tmp_path / "sample_submission.csv", "id,label", *(f"{i},a" for i in range(6)))
    table(tmp_path / "classes.csv", "name,meaning", "a,apple", "b,bean")
    for path in (tmp_path, tmp_path / "trainLabels.csv"):
        assert labels_of(read(path)) == {f"train/{i}.png": i % 2 for i in range(6)}
        assert summary_of(path).test_images is None


@pytest.mark.parametrize("folder", ["", "annotations/"])
def test_tables_named_after_splits_give_them(tmp_path, folder):
    make_files(tmp_path, [f"images/{i}.png" for i in range(6)])
    table(tmp_path / f"{folder}train.csv", "file", *(f"{i}.png" for i in range(4)))
    table(tmp_path / f"{folder}val.csv", "file", "4.png", "5.png")
    table(tmp_path / "labels.csv", "file,label", *(f"{i}.png,{'ab'[i % 2]}" for i in range(6)))
    assert (summary_of(tmp_path).classes, summary_of(tmp_path).test_images) == ({"a": 2, "b": 2}, 2)
    assert summary_of(tmp_path, split="all").images == 6


def test_a_list_among_the_annotations_finds_the_photographs_and_not_their_masks(tmp_path):
    photographs = [f"images/{name}_{i}.jpg" for name in ("pug", "tabby") for i in range(3)]
    make_files(tmp_path, photographs)
    make_masks(tmp_path, [f"annotations/trimaps/{file[7:-4]}.png" for file in photographs])
    rows = [f"{file[7:-4]} {1 + i // 3} 1" for i, file in enumerate(photographs)]
    path = table(tmp_path / "annotations/list.txt", "#Image CLASS-ID SPECIES", "#ID: 1:37 Class ids", *rows)
    assert labels_of(read(path)) == {file: i // 3 for i, file in enumerate(photographs)}


def test_classes_in_the_files_names_are_pointed_out_and_read_on_request(tmp_path):
    make_files(tmp_path, [*(f"train/{c}.{i}.jpg" for c in ("cat", "dog") for i in range(3)), "test1/1.jpg"])
    assert "If cat, dog in the files' paths are the classes, pass --label-column prefix" in said(
        summary_of(tmp_path)
    )
    summary = summary_of(tmp_path, label_column="prefix")
    assert (summary.classes, summary.test_images) == ({"cat": 3, "dog": 3}, None)


def test_a_list_of_paths_takes_classes_and_groups_from_them_on_request(tmp_path):
    stems = [f"{c}/{c}{video}_{frame}" for c in ("run", "sit") for video in range(2) for frame in range(2)]
    make_files(tmp_path, [f"images/{stem}.jpg" for stem in stems])
    path = table(tmp_path / "meta/train.txt", *stems)
    assert "pass --label-column folder" in said(summary_of(path))
    summary = summary_of(path, label_column="folder", group_column="prefix")
    assert (summary.classes, summary.groups) == ({"run": 4, "sit": 4}, 4)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("labels.csv", "cells"),
        ("train/_classes.csv", "cells"),
        ("meta/TrainLabels_2.csv", "cells"),
        ("cracks.csv", "cracks"),
    ],
)
def test_a_table_of_a_generic_name_is_called_after_its_folder(tmp_path, file, name):
    make_files(tmp_path / "cells", ["train/a.png"])
    assert summary_of(table(tmp_path / "cells" / file, "path", "a.png")).name == name


def test_test_images_of_unknown_classes_are_in_the_reading(tmp_path):
    make_files(tmp_path, class_names({"train/good": 4, "test/good": 1, "test/bent": 2}))
    assert "Left out 2 test images of classes that train lacks: bent." in summary_of(tmp_path).notes


def test_a_legend_of_classes_does_not_displace_the_folders(tmp_path):
    make_files(tmp_path, [f"{i % 2}/{i}.png" for i in range(10)])
    table(tmp_path / "labels.csv", "id,label", "0,cat", "1,dog")
    assert summary_of(tmp_path).classes == {"0": 5, "1": 5}
    assert "Did not use labels.csv" in said(summary_of(tmp_path))


def test_nested_classes_are_read_alike_from_both_paths(tmp_path):
    kinds = dict.fromkeys(["Fruit/Apple/Red", "Fruit/Apple/Green", "Fruit/Plum", "Greens/Leek"], 2)
    make_files(tmp_path, class_names(kinds, "train/") + class_names(kinds, "test/"))
    for path in (tmp_path, tmp_path / "train"):
        assert summary_of(path).classes == {"Fruit": 6, "Greens": 2}
        assert "Merged 4 deeper folders" in said(summary_of(path))
        assert summary_of(path, label_column=[1, 2, 3]).classes == kinds
        assert summary_of(path, group_column=2).groups == 3
    make_files(tmp_path / "videos", class_names({"run/a": 2, "run/b": 2, "sit/c": 2}))
    assert summary_of(tmp_path / "videos", group_column=2).classes == {"run": 4, "sit": 2}


def test_a_test_folder_of_images_alone_is_unlabelled(tmp_path):
    make_files(tmp_path, class_names({"a/images": 2, "b/images": 2}, "train/"))
    make_files(tmp_path, [f"{split}/images/{split}_{i}.png" for split in ("val", "test") for i in range(6)])
    assert (summary_of(tmp_path).classes, summary_of(tmp_path).test_images) == ({"a": 2, "b": 2}, None)
    rows = [f"val_{i}.png\t{'ab'[i % 2]}\t{i % 4}\t{i % 5}\t63\t{60 + i % 2}" for i in range(6)]
    assert summary_of(table(tmp_path / "val/val_annotations.txt", *rows)).classes == {"a": 3, "b": 3}


def test_an_unlabelled_folder_stays_in_without_a_class(tmp_path):
    make_files(tmp_path, class_names({"cat": 2, "dog": 2, "unlabelled": 9}))
    summary = summary_of(tmp_path)
    assert (summary.images, summary.classes, summary.unlabelled) == (13, {"cat": 2, "dog": 2}, 9)


@pytest.mark.parametrize(
    ("heading", "row", "classes"),
    [
        ("id_code,diagnosis", "x{i},{n}", {"0": 2, "1": 2, "2": 2}),
        ("", "x{i} {name}", {"707-320": 2, "A380": 2, "Cessna 172": 2}),
        ("", "images/x{i}.jpg  {n}.0    flat", {"0.0": 2, "1.0": 2, "2.0": 2}),
        ("6\nBald Male Young", "x{i}.jpg {n} -1 1", None),
        ('"file","kind"', '"{i}","x{i}.jpg","{name}"', {"707-320": 2, "A380": 2, "Cessna 172": 2}),
    ],
)
def test_lists_without_endings_or_with_too_few_headings(tmp_path, heading, row, classes):
    make_files(tmp_path, [f"images/x{i}.jpg" for i in range(6)])
    rows = [row.format(i=i, n=i % 3, name=["707-320", "Cessna 172", "A380"][i % 3]) for i in range(6)]
    summary = summary_of(table(tmp_path / "list.txt", heading, *rows))
    assert summary.images == 6
    assert summary.classes == classes if classes else summary.label_columns == ["Bald"]


def test_identifiers_that_lost_their_leading_zeros(tmp_path):
    make_files(tmp_path, [f"{i:04}.png" for i in (0, 1, 10, 100)])
    path = table(tmp_path / "labels.csv", "id,label", "0,a", "1,b", "10,a", "100,b")
    assert labels_of(read(path)) == {"0000.png": 0, "0001.png": 1, "0010.png": 0, "0100.png": 1}


def test_boxes_are_said_not_to_be_labels(tmp_path):
    make_files(tmp_path / "yolo", ["train/images/a.jpg", "train/images/b.jpg", "train/labels/a.txt"])
    make_files(tmp_path / "coco", ["a.jpg"])
    coco = {"images": [{"id": 0, "file_name": "a.jpg"}], "annotations": [{"bbox": [1, 2, 3, 4]}]}
    for indent in (None, 2):
        with pytest.raises(InputError, match=r"Boxes.*are not used as labels"):
            summary_of(write(tmp_path / "coco/_annotations.coco.json", json.dumps(coco, indent=indent)))
    for name in ("yolo", "coco"):
        assert "are not used as labels" in said(summary_of(tmp_path / name))


def test_exclude_takes_names_folders_and_paths_from_a_shell(tmp_path):
    make_files(tmp_path, [*class_names({"cat": 2, "dog": 2, "old": 3}), "cat/0_thumb.png"])
    for globs in (["old", "*_thumb*"], ["old/*", "**/*_THUMB.png"], [f"{tmp_path}/old/", "cat/*thumb*"]):
        assert summary_of(tmp_path, exclude=globs).classes == {"cat": 2, "dog": 2}
    with pytest.raises(InputError, match="leaves no image"):
        summary_of(tmp_path, exclude="*.png")


def test_split_picks_one_or_all_or_says_that_there_are_none(tmp_path):
    for split, size in ("train", 3), ("Validation", 2), ("test", 1):
        make_files(tmp_path, class_names({"a": size, "b": size}, f"{split}/"))
    found = {split: summary_of(tmp_path, split=split) for split in ("train", "val", "test", "all")}
    assert [(one.images, one.test_images) for one in found.values()] == [
        (6, 2),
        (4, 2),
        (2, None),
        (12, None),
    ]
    assert list(summary_of(tmp_path, split="none", label_column=1).classes) == ["test", "train", "Validation"]
    with pytest.raises(InputError, match=r"no split 'dev'\. Pass --split with one of"):
        summary_of(tmp_path, split="dev")


def test_limits_of_nesting_and_of_files(tmp_path, monkeypatch):
    make_files(tmp_path / "deep", ["d/" * 99 + "a.png"])
    assert summary_of(tmp_path / "deep").images == 1
    make_files(tmp_path / "deep", ["d/" * 101 + "a.png"])
    with pytest.raises(InputError, match="past the limit of 100 levels"):
        summary_of(tmp_path / "deep")
    monkeypatch.setattr(_walk, "MAX_ENTRIES", 3)
    with pytest.raises(InputError, match="or 3 files"):
        summary_of(make_files(tmp_path / "flat", [f"{i}.png" for i in range(5)]))
