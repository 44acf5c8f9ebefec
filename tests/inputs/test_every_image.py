"""The listing for prediction: every image, in the given order, under the ranking's names."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from made_images import encoded, make_files, noise
from PIL import Image

from rest_repro._errors import FatalError, InputError, UnreadableImageError
from rest_repro._options import ReadOptions
from rest_repro.inputs import every_image, read_images


def names(images, **options):
    stream = every_image(images, **options)
    found = [image.name for image in stream.images]
    assert stream.total in (None, len(found))
    return found


def pixels(images, **options):
    return [np.asarray(image.decode()).tolist() for image in list(every_image(images, **options).images)]


def table(root, *lines, name="list.csv"):
    (root / name).write_text("\n".join(lines))
    return root / name


SPLIT_FILES = [f"{split}/{label}/{n}.png" for split in ("test", "train") for label in "ab" for n in range(3)]


@pytest.mark.parametrize(
    "files",
    [
        ["only.png"],
        ["cat/1.png", "cat/2.png"],
        ["2023/may/a.png", "b.png"],
        ["extra/x.png", "loose.png", *SPLIT_FILES, "unlabelled/y.png"],
        [*(f"{label}/{n}.png" for label in "ab" for n in range(6)), "loose.png"],
    ],
    ids=["one image", "one class", "nested", "outside the splits", "beside the classes"],
)
def test_a_folder_gives_every_image(files, tmp_path):
    make_files(tmp_path, files)
    assert names(tmp_path) == files


def test_a_folders_table_neither_refuses_nor_drops_an_image(tmp_path):
    files = [f"{n}.png" for n in range(6)]
    make_files(tmp_path, files)
    rows = [f"{n}.png,{'ab'[n % 2]},{'xy'[n // 2 % 2]},{'test' if n < 2 else 'train'}" for n in range(5)]
    table(tmp_path, "file,colour,shape,split", *rows, name="labels.csv")
    with pytest.raises(InputError, match="could be the label"):
        read_images(tmp_path)
    assert names(tmp_path) == files
    assert names(tmp_path, split="test") == files[:2]


def test_a_split_has_the_names_of_the_rankings_test_images(tmp_path):
    make_files(tmp_path, SPLIT_FILES)
    assert names(tmp_path, split="test") == list(read_images(tmp_path).test().names) == SPLIT_FILES[:6]
    assert names(tmp_path, split="train", exclude="b") == SPLIT_FILES[6:9]
    assert names(table(tmp_path, *SPLIT_FILES[::-1]), split="train") == SPLIT_FILES[:5:-1]
    with pytest.raises(InputError, match=r"no such split\. The splits are test, train"):
        names(tmp_path, split="val")
    with pytest.raises(InputError, match=r"no such split\. Leave it out"):
        names(tmp_path / "test", split="train")


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_table_keeps_its_order_and_its_missing_files_whatever_its_labels(as_frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_files(tmp_path, ["a.png", "b.png", "c.png"])
    path = table(tmp_path, "path,label", "c.png,x", "gone.png,y", "a.png,", "c.png,y", "b.png,x")
    images = list(every_image(pd.read_csv(path) if as_frame else path).images)
    assert [image.name for image in images] == ["c.png", "gone.png", "a.png", "b.png"]
    assert images[0].decode() == read_images([tmp_path / "c.png"]).image(0).decode()
    with pytest.raises(UnreadableImageError, match="no such file"):
        images[1].decode()


def test_a_label_with_a_bare_separator_is_no_fault(tmp_path):
    make_files(tmp_path, ["a.png", "b.png"])
    assert names(table(tmp_path, "path,label", "b.png,x,y", "a.png,x")) == ["b.png", "a.png"]


def test_a_tables_options(tmp_path):
    make_files(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    path = table(tmp_path, "before,after,fold", "b.png,d.png,1", "a.png,c.png,2")
    assert names(path, path_column="after") == ["d.png", "c.png"]
    assert names(path, split=2) == ["a.png"]
    assert names(path, exclude=["b*"]) == ["a.png"]
    with pytest.raises(InputError, match=r"do not exist, such as x\.png"):
        names(table(tmp_path, "path", "x.png"))


def test_absolute_paths_are_named_as_in_the_ranking_and_a_note_says_from_where(tmp_path):
    make_files(tmp_path / "far", SPLIT_FILES)
    rows = [f"{tmp_path / 'far' / file},{file.split('/')[1]},{file.split('/')[0]}" for file in SPLIT_FILES]
    path = table(tmp_path, "path,label,split", *rows)
    assert names(path, split="test") == list(read_images(path).test().names) == SPLIT_FILES[:6]
    assert f"The paths are given from {tmp_path}/far/." in every_image(path).notes


def test_a_numpy_file_is_numbered_as_in_the_ranking(tmp_path):
    stack = np.stack([noise(seed) for seed in range(10)])
    labels = np.arange(10) % 2
    np.savez(
        path := tmp_path / "set.npz",
        x_train=stack[:6],
        y_train=labels[:6],
        x_test=stack[6:],
        y_test=labels[6:],
    )
    test = read_images(path).test()
    assert names(path) == list(map(str, range(10)))
    assert names(path, split="test") == list(test.names)
    assert pixels(path, split="test") == stack[6:].tolist()


def test_a_hugging_face_set_gives_all_its_splits(tmp_path):
    datasets = pytest.importorskip("datasets")
    images = [Image.fromarray(noise(seed)) for seed in range(5)]
    parts = {"train": images[:3], "test": images[3:]}
    data = datasets.DatasetDict(
        {key: datasets.Dataset.from_dict({"image": part}) for key, part in parts.items()}
    )
    data.save_to_disk(tmp_path / "set")
    for given in (data, f"hf:{tmp_path / 'set'}"):
        assert pixels(given) == [noise(seed).tolist() for seed in range(5)]
        assert names(given, split="test") == list(read_images(given, ReadOptions(split="test")).names)


FORMS = {
    "pillow": Image.fromarray,
    "array": np.asarray,
    "tensor": lambda array: torch.from_numpy(array).permute(2, 0, 1) / 255,
    "bytes": encoded,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_image_comes_alone_or_in_any_iterable(form):
    arrays = [noise(seed) for seed in range(3)]
    expected = [array.tolist() for array in arrays]
    assert pixels(form(arrays[0])) == expected[:1]
    assert pixels(list(map(form, arrays))) == pixels(map(form, arrays)) == expected
    assert pixels([(form(array), "label") for array in arrays]) == expected


def test_a_stack_is_many_images_and_a_grey_array_is_one():
    assert names(np.zeros((2, 8, 8, 3), np.uint8)) == ["0", "1"]
    assert len(names(np.zeros((6, 8, 8), np.uint8))) == 6
    assert names(np.zeros((8, 8), np.uint8)) == ["0"]


def test_paths_keep_their_order_their_repeats_and_their_spelling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_files(tmp_path, ["x/a.png", "x/b.png"])
    paths = ["x/b.png", str(tmp_path / "x/a.png"), "x/b.png"]
    assert names(paths) == names(pd.Series(paths, index=[5, 3, 1])) == names(np.array(paths)) == paths
    assert names("x/a.png") == ["x/a.png"]


def test_a_generator_may_reuse_its_array():
    def frames():
        frame = np.empty_like(noise(0))
        for seed in range(3):
            frame[:] = noise(seed)
            yield frame

    assert pixels(frames()) == [noise(seed).tolist() for seed in range(3)]


def test_a_data_set_goes_on_after_an_item_that_it_cannot_load():
    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            if index == 1:
                raise OSError
            return noise(index), index

    _, broken, last = every_image(Items()).images
    assert np.array_equal(last.decode(), noise(2))
    with pytest.raises(UnreadableImageError):
        broken.decode()


def test_nothing_is_hashed(tmp_path, monkeypatch):
    make_files(tmp_path, SPLIT_FILES)
    monkeypatch.setattr("hashlib.sha256", None)
    assert len(pixels(tmp_path, split="test")) == 6
    assert len(pixels([noise(0)])) == 1


def test_a_deleted_file_is_unreadable_and_a_vanished_folder_is_fatal(tmp_path):
    make_files(tmp_path, ["a/1.png", "b/1.png"])
    first, second = every_image(tmp_path).images
    (tmp_path / "a/1.png").unlink()
    shutil.rmtree(tmp_path / "b")
    with pytest.raises(UnreadableImageError):
        first.decode()
    with pytest.raises(FatalError, match="vanished"):
        second.decode()
