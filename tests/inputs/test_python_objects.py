import numpy as np
import pandas as pd
import pytest
import torch
from made_images import class_names, decoded, encoded, make_files, noise, write
from PIL import Image
from reading import read
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from rest_repro._errors import InputError
from rest_repro.inputs import Sampler

PIXELS = np.stack([noise(seed) for seed in range(6)])
TENSORS = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
LABELS = [0, 0, 0, 1, 1, 1]


class Counting(Dataset):
    def __init__(self, count, targets=None):
        self.count, self.targets, self.reads = count, targets, 0

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.reads += 1
        return Image.fromarray(noise(index)), index % 3


class Stream(IterableDataset):
    def __iter__(self):
        yield from TENSORS


@pytest.mark.parametrize(
    "make",
    [
        lambda: read([Image.fromarray(image) for image in PIXELS], LABELS),
        lambda: read((Image.fromarray(image) for image in PIXELS), iter("aaabbb")),
        lambda: read(PIXELS, np.array([-7, -7, -7, 40, 40, 40])),
        lambda: read(PIXELS / 255, pd.Series(LABELS, index=range(6, 0, -1), dtype=float)),
        lambda: read(list(zip(PIXELS, LABELS, strict=True))),
        lambda: read([{"image": x, "label": y} for x, y in zip(PIXELS, LABELS, strict=True)]),
        lambda: read(TENSORS, torch.tensor(LABELS)[:, None]),
        lambda: read((TENSORS / 255).half(), LABELS),
        lambda: read(TensorDataset((TENSORS / 255).requires_grad_(), torch.tensor(LABELS))),
    ],
)
def test_every_container_gives_the_same_images_and_classes(make):
    sample = Sampler(make()).stratified(0)
    rows = [int(image.name) for image in sample.images]
    assert sorted(rows) == list(range(6))
    assert list(sample.annotations.classes) == [LABELS[row] for row in rows]
    np.testing.assert_array_equal([image.decode() for image in sample.images], PIXELS[rows])


def test_inputs_are_not_modified():
    values = np.where(PIXELS[..., 0] < 9, np.nan, PIXELS[..., 0] * 9.0)
    image = Image.fromarray(noise(0, (5, 5, 4)))
    before = values.copy(), image.tobytes()
    sampler = Sampler(read([*values, image]))
    assert len(decoded(sampler, lambda: sampler.random(9, 0))) == 7
    np.testing.assert_array_equal(values, before[0])
    assert (image.mode, image.tobytes()) == ("RGBA", before[1])


def test_a_data_set_is_read_lazily_with_its_stored_labels():
    data = Counting(3000, [index % 3 for index in range(3000)])
    images = read(ConcatDataset([Subset(data, range(1, 3000, 2)), data]))
    Sampler(images).random(10, 0)
    assert list(images.annotations.classes) == data.targets[1::2] + data.targets
    assert data.reads < 40


@pytest.mark.parametrize("targets", [None, [5] * 30, [0, 1]])
def test_stored_labels_that_disagree_are_not_trusted(targets):
    assert list(read(Counting(30, targets)).annotations.classes) == [index % 3 for index in range(30)]


def test_image_folder_with_a_broken_file(tmp_path):
    make_files(tmp_path, class_names({"a": 3, "b": 3}))
    write(tmp_path / "a/0.png", b"broken")
    sampler = Sampler(read(ImageFolder(tmp_path, transforms.ToTensor())))
    assert sorted(sampler.stratified(0).annotations.classes) == [0, 0, 1, 1, 1]
    assert list(sampler.skipped) == ["0"]


def test_an_unloaded_truncated_image_is_skipped(tmp_path):
    with Image.open(write(tmp_path / "a.png", encoded(PIXELS[0])[:200])) as broken:
        sampler = Sampler(read([broken, *PIXELS]))
        assert len(decoded(sampler, lambda: sampler.random(9, 0))) == 6


def test_paths_with_labels(tmp_path):
    paths = sorted(make_files(tmp_path, class_names({"a": 2, "b": 2})).glob("*/*"))
    images = read(pd.Series(map(str, paths)), [10, 10, 9, 9])
    assert (images.names, images.annotations.classes) == (class_names({"a": 2, "b": 2}), [1, 1, 0, 0])


def test_random_transforms_are_refused(tmp_path):
    torch.manual_seed(0)
    with pytest.raises(InputError, match="random transforms"):
        read(ImageFolder(make_files(tmp_path, class_names({"a": 6})), transforms.RandomCrop(4)))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        ((TENSORS / 255 - 0.45) / 0.225, None, "already normalised"),
        (DataLoader(TensorDataset(TENSORS)), None, r"loader\.dataset"),
        (Stream(), None, "map-style"),
        (Image.fromarray(PIXELS[0]), None, "one Image"),
        ([], None, "No images"),
        ([1, 2], None, "Pass paths"),
        (np.zeros((4, 512)), None, "shape"),
        (["absent.png"], None, "None of the paths"),
        (PIXELS, [0, 1], "2 labels for 6 images"),
        (PIXELS, [0, 0, 1, 1, 1, float("inf")], "label at 5 is inf"),
        (PIXELS, np.eye(6) / 2, "several numbers"),
        (".", [0], "its own labels"),
    ],
)
def test_refusals(images, labels, message):
    with pytest.raises(InputError, match=message):
        read(images, labels)
