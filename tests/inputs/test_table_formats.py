"""Workbooks, parquet, JSON, data frames and Hugging Face data sets give what a plain CSV gives."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from made_images import labels_of, make_files
from reading import read

from rest_repro._errors import InputError, UnavailableError
from rest_repro.inputs import DataSpec, Sampler, open_train_test, summarise

FRAME = pd.DataFrame(
    {
        "path": [f"img/{i}.png" for i in range(8)],
        "label": ["cat", "dog", "cat", None, "dog", "dog", "cat", "dog"],
        "weight": [0.5, 1.0, None, 2.25, 3.0, 1e-7, 4.0, 5.5],
        "marks": [["a", "b"], ["b"], [], ["a"], None, ["a"], ["b"], ["a", "b"]],
        "patient": [1, 1, 2, 3, 4, None, 5, 6],
        "split": ["train"] * 6 + ["test"] * 2,
    }
)


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["Our pets"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Pets", startrow=2, startcol=1)
        book.sheets["Pets"]["A1"] = "A title"


WRITERS = {
    "t.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=","),
    "t.xlsx": workbook,
    "t.parquet": lambda path: FRAME.set_index("path").to_parquet(path),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "columns.json": FRAME.to_json,
    "wrapped.json": lambda path: path.write_text(f'{{"rows": {FRAME.to_json(orient="records")}}}'),
    "t.manifest": lambda path: FRAME.to_json(path, orient="records", lines=True),
}


def check(source):
    """That `source` is read as FRAME."""
    summary = summarise(read(source, label_column="label"))
    assert (summary.images, summary.test_images, summary.unlabelled, summary.groups) == (6, 2, 1, 5)
    assert summary.classes == summarise(read(source)).classes == {"cat": 2, "dog": 3}
    assert read(source, label_column="weight").annotations.numbers == [0.5, 1, None, 2.25, 3, 1e-7]
    tags = read(source, label_column="marks").annotations.tags
    assert tags == [["a", "b"], ["b"], [], ["a"], None, ["a"]]
    assert all(image.decode().size == (16, 12) for image in Sampler(read(source)).random(6, 0).images)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_files(tmp_path, FRAME.path)


@pytest.mark.parametrize("name", WRITERS)
def test_files(folder, name):
    WRITERS[name](folder / name)
    check(folder / name)


@pytest.mark.parametrize(
    "content",
    [
        {"img/0.png": "cat", "img/1.png": "dog"},
        {"labels": [["img/0.png", "cat"], ["img/1.png", "dog"], ["img/1.png", "dog"]]},
        [{"image": {"path": f"img/{i}.png"}, "label": label} for i, label in enumerate(["cat", "dog"])],
    ],
)
def test_other_shapes_of_json(folder, content):
    (folder / "t.json").write_text(json.dumps(content))
    assert labels_of(read(folder / "t.json")) == {"img/0.png": 0, "img/1.png": 1}


def test_a_folder_of_parquet_files_names_the_way_to_read_it(tmp_path):
    FRAME.to_parquet(tmp_path / "train-00000-of-00001.parquet")
    with pytest.raises(InputError, match=r"No images in .* give hf:"):
        read(tmp_path)


def test_data_frames_of_paths_and_of_images(folder):
    check(FRAME)
    held = FRAME.assign(path=[{"bytes": (folder / file).read_bytes(), "path": None} for file in FRAME.path])
    check(held)
    held.to_parquet(folder / "t.parquet")
    check(folder / "t.parquet")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl"])
def test_a_truncated_file_is_refused_by_name(folder, name):
    WRITERS[name](path := folder / name)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is not a readable"):
        read(path)


STACK = np.random.default_rng(0).integers(0, 256, (9, 12, 16, 3), np.uint8)
KINDS = np.arange(9) % 3


@pytest.mark.parametrize(
    ("images", "labels", "kinds"),
    [
        ("{}_images", "{}_labels", KINDS[:, None]),
        ("x_{}", "y_{}", KINDS),
        ("x{}", "y{}", KINDS),
        ("{}X", "{}Y", KINDS),
        ("X_{}", "Y_{}", np.eye(3)[KINDS]),
        ("{}-pixels", "{}-kind", KINDS.astype("S1")),
    ],
)
def test_arrays_with_a_pair_for_each_split(tmp_path, images, labels, kinds):
    arrays = {"class_names": np.array(["a", "b", "c"])}
    for split, rows in ("train", slice(6)), ("val", slice(6, 7)), ("test", slice(7, 9)):
        arrays |= {images.format(split): STACK[rows], labels.format(split): kinds[rows]}
    np.savez_compressed(tmp_path / "cells.npz", **arrays)
    train = read(tmp_path / "cells.npz")
    assert (train.name, summarise(train).classes) == ("cells", {"0": 2, "1": 2, "2": 2})
    assert train.test().annotations.classes == [1, 2]
    np.testing.assert_array_equal(train.test().image(1).decode(), STACK[8])
    assert "Did not use the arrays class_names (3,): their sizes do not fit." in train.notes
    assert len(read(tmp_path / "cells.npz", test_split="val").test()) == 1


def test_arrays_without_splits_or_labels(tmp_path):
    np.savez(tmp_path / "a.npz", images=STACK[..., 0], grade=KINDS / 2, patient=np.arange(9) // 2)
    assert (summarise(read(tmp_path / "a.npz")).range, summarise(read(tmp_path / "a.npz")).groups) == (
        (0, 1),
        5,
    )
    np.save(tmp_path / "a.npy", STACK.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(read(tmp_path / "a.npy").image(2).decode(), STACK[2])


def test_arrays_with_masks_a_column_of_splits_and_a_smaller_stack(tmp_path):
    arrays = {"masks": STACK // 200, "images": STACK, "labels": KINDS, "is_train": np.arange(9) // 3}
    np.savez(tmp_path / "a.npz", **arrays, spare=STACK[:2])
    images = read(tmp_path / "a.npz", test_split=2)
    assert (len(images), len(images.test())) == (6, 3)
    np.testing.assert_array_equal(images.image(1).decode(), STACK[1])
    assert "spare (2, 12, 16, 3)" in " ".join(images.notes)


def test_json_that_lists_the_files_of_each_class(tmp_path):
    lists = {dish: [f"{dish}/{i}" for i in range(2)] for dish in ("pho", "pie", "tea")}
    make_files(tmp_path, [f"images/{file}.jpg" for files in lists.values() for file in files])
    (tmp_path / "train.json").write_text(json.dumps(lists))
    assert summarise(read(tmp_path / "train.json")).classes == dict.fromkeys(lists, 2)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


@pytest.mark.parametrize(
    ("name", "save", "cause"),
    [
        (
            "a.npz",
            lambda path: np.savez(path, x=STACK.reshape(9, -1), y=KINDS),
            r"no stack of images.*9, 576",
        ),
        ("a.npy", lambda path: np.save(path, STACK[0]), "no stack of images"),
        ("a.npz", lambda path: np.savez(path, x=STACK, y=np.array([Trap()] * 9)), "NumPy file.*pickle"),
        ("a.npz", lambda path: path.write_bytes(b"PK\x03\x04 cut short"), "not a readable NumPy file"),
        ("a.pt", lambda path: path.write_bytes(b"PK\x03\x04"), "holds arrays"),
    ],
)
def test_other_arrays_are_refused_with_the_cause_and_a_way_forward(tmp_path, name, save, cause):
    save(tmp_path / name)
    with pytest.raises(InputError, match=rf"{cause}.*rest_repro\.rank\(images"):
        read(tmp_path / name)


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    library = pytest.importorskip("datasets")
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return library


def test_data_sets_as_objects_and_saved_to_disk(folder, datasets):
    paths = datasets.Dataset.from_pandas(FRAME)
    check(paths)
    held = paths.cast_column("path", datasets.Image())
    check(held)
    parts = {"train": held.select(range(6)), "validation": held.select([6, 7])}
    whole = datasets.DatasetDict(parts).remove_columns("split")
    check(whole)
    whole.save_to_disk(folder / "saved")
    check(f"hf:{folder}/saved")


def test_a_data_set_of_plain_parquet_files_with_boxes(folder, datasets):
    images = [{"bytes": (folder / file).read_bytes(), "path": None} for file in FRAME.path]
    (folder / "set").mkdir()
    boxes = [{"category": [i % 2]} for i in range(8)]
    pd.DataFrame({"image": images, "objects": boxes}).to_parquet(folder / "set/train.parquet")
    opened = read(f"hf:{folder}/set")
    assert (len(opened), opened.annotations.task, opened.image(0).decode().size) == (8, "none", (16, 12))
    with pytest.raises(InputError, match="--exclude matches file names"):
        read(f"hf:{folder}/set", exclude="*.png")


def test_a_workbook_that_is_open_in_excel(folder):
    workbook(folder / "labels.xlsx")
    (folder / "~$labels.xlsx").write_text("owner")
    check(folder)
    assert not any("~$" in note or ".xlsx." in note for note in read(folder).notes if "Did not" in note)


def test_a_local_data_set_by_name_keeps_its_class_names_and_splits(tmp_path, datasets):
    names = [f"{split}/{c}/{i}.png" for split in ("train", "test") for c in ("cat", "dog") for i in range(3)]
    given = f"hf:{make_files(tmp_path / 'pets', names[:-1])}"
    summary = summarise(read(given, download=False))
    assert (summary.name, summary.classes, summary.test_images) == ("pets", {"cat": 3, "dog": 3}, 5)
    train, test = open_train_test(DataSpec(kind="folder", path=given), download=False)
    assert (len(train), len(test), len(Sampler(test).stratified(0).images)) == (6, 5, 5)


def test_a_data_set_that_cannot_be_had(datasets, monkeypatch):
    with pytest.raises(UnavailableError, match=r"Cannot load hf:someone/pets.*Downloads are off"):
        read("hf:someone/pets", download=False)
    for given, cause in ("hf:", "needs the name"), ("https://example.invalid/pets", "is a web address"):
        with pytest.raises(InputError, match=cause):
            read(given, download=False)
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(UnavailableError, match="needs the datasets library"):
        read("hf:someone/pets")
