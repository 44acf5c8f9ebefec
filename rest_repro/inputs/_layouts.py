"""Readers for the benchmark sets as torchvision lays them out, without torchvision."""

import json
import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rest_repro.inputs._image_set import Annotations, ImageSet
from rest_repro.inputs._memory import array_set
from rest_repro.inputs._on_disk import file_set
from rest_repro.inputs._orders import hashed_order
from rest_repro.inputs._spec import chosen_splits
from rest_repro.inputs._walk import walk

Entries = Iterable[tuple[str, object, str]]  # each a file, a label of it, and its split


@dataclass(frozen=True)
class Layout:
    folder: str  # under the root
    contents: tuple[str, ...]  # what the train split needs in that folder
    # Takes that folder, and which part is wanted: train, test or all.
    read: Callable[[Path, str], ImageSet]

    def is_in(self, root: Path) -> bool:
        return all((root / self.folder / part).exists() for part in self.contents)

    def __str__(self) -> str:
        return f"{self.folder}/{{{', '.join(self.contents)}}}"


def _files(
    folder: Path, entries: Entries, split: str = "", note: str = "", *, multilabel: bool = False
) -> ImageSet:
    """A file that is entered several times has the first of its labels as its class."""
    labels: dict[str, list[str]] = {}
    splits = {}
    for file, label, own_split in entries:
        labels.setdefault(file, []).append(str(label))
        splits[file] = own_split
    if not (files := sorted(labels)):
        raise ValueError("it lists no images")
    return file_set(
        "",
        folder,
        files,
        route="",
        split=split or " + ".join(dict.fromkeys(splits.values())),
        annotations=Annotations.of_classes(
            [labels[file][0] for file in files],
            tags=[labels[file] for file in files] if multilabel else None,
            splits=[splits[file] for file in files],
        ),
        notes=[note] if note else [],
    )


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def _listed(folder: Path, template: str, splits: Sequence[str]) -> list[tuple[str, str]]:
    """Each line of each split's file, with that split."""
    return [(line, split) for split in splits for line in _lines(folder / template.format(split))]


def _matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        with path.open("rb") as file:
            return loadmat(file, squeeze_me=True)
    except MatReadError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _seeded(files: Sequence[str], part: str, train: int, test: float) -> Iterator[tuple[str, str, str]]:
    """Entries for a set without a split: the same `train`, then `test`, files of each folder everywhere."""
    taken: Counter[str] = Counter()
    for index in hashed_order([f"split/{file}" for file in files], 0):
        label = files[index].rpartition("/")[0]
        taken[label] += 1
        split = "train" if taken[label] <= train else "test"
        if part in (split, "all") and taken[label] <= train + test:
            yield files[index], label, split


def _aircraft(folder: Path, part: str) -> ImageSet:
    lines = _listed(folder, "data/images_variant_{}.txt", chosen_splits(part, ["trainval"]))
    rows = [(*line.split(" ", 1), split) for line, split in lines]
    return _files(folder, ((f"data/images/{name}.jpg", variant, split) for name, variant, split in rows))


def _caltech(folder: Path, part: str) -> ImageSet:
    folder = folder / "101_ObjectCategories"
    seeded = _seeded([file for file in walk(folder).images if "/" in file], part, 30, math.inf)
    entries = ((file, file.partition("/")[0], split) for file, _, split in seeded)
    used = {"train": "seeded 30 per class", "test": "all but the seeded 30 per class", "all": "all"}[part]
    images = _files(folder, entries, used, "The background class is kept, as in SFDA.")
    if part != "all":
        images.notes.append("Caltech-101 has no official split; train is a seeded 30 images of each class.")
    return images


def _cars(folder: Path, part: str) -> ImageSet:
    beside, inside = (place / "cars_test_annos_withlabels.mat" for place in (folder, folder / "devkit"))
    tables = {"train": folder / "devkit/cars_train_annos.mat", "test": inside if inside.is_file() else beside}
    entries = (
        (f"cars_{split}/{row['fname']}", int(row["class"]), split)
        for split in chosen_splits(part, ["train"])
        for row in np.atleast_1d(_matlab(tables[split])["annotations"])
    )
    return _files(folder, entries)


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and plain containers, and refuses to look up anything else."""

    _ALLOWED: ClassVar[dict[tuple[str, str], Any]] = {
        ("numpy", "ndarray"): np.ndarray,
        ("numpy", "dtype"): np.dtype,
        ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
        ("numpy.core.numeric", "_frombuffer"): np.empty(0).__reduce_ex__(5)[0],
        ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # bytes, under protocol 2
    }

    def find_class(self, module: str, name: str) -> Any:
        try:
            return self._ALLOWED[module.replace("._core.", ".core."), name]
        except KeyError:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not allowed") from None


def _cifar(batches: dict[str, Sequence[str]], label_key: str, folder: Path, part: str) -> ImageSet:
    rows, labels, splits = [], [], []
    for split in chosen_splits(part, ["train"]):
        for batch in batches[split]:
            with (folder / batch).open("rb") as file:
                loaded = _ArrayUnpickler(file, encoding="latin1").load()
            table = {key.decode() if isinstance(key, bytes) else key: value for key, value in loaded.items()}
            rows.append(np.asarray(table["data"], np.uint8).reshape(len(table[label_key]), 3, 32, 32))
            labels += [str(label) for label in table[label_key]]
            splits += [split] * len(rows[-1])
    sizes = Counter(splits)
    # Rows are numbered through each split, as a mirror's are.
    names = [f"{split}/{row}" for split, size in sizes.items() for row in range(size)]
    pixels = np.concatenate(rows).transpose(0, 2, 3, 1)
    annotations = Annotations.of_classes(labels, splits=splits)
    return array_set("", pixels, names, route="", split=" + ".join(sizes), annotations=annotations)


_CIFAR10_TRAIN = tuple(f"data_batch_{number}" for number in range(1, 6))
_cifar10 = partial(_cifar, {"train": _CIFAR10_TRAIN, "test": ["test_batch"]}, "labels")
_cifar100 = partial(_cifar, {"train": ["train"], "test": ["test"]}, "fine_labels")


def _dtd(folder: Path, part: str) -> ImageSet:
    splits = chosen_splits(part, ["train", "val"])
    files = _listed(folder, "dtd/labels/{}1.txt", splits)
    entries = ((f"dtd/images/{file}", file.partition("/")[0], split) for file, split in files)
    return _files(folder, entries, f"{' + '.join(splits)} of partition 1")


def _flowers(folder: Path, part: str) -> ImageSet:
    keys = {"train": "trnid", "val": "valid", "test": "tstid"}
    members, labels = _matlab(folder / "setid.mat"), _matlab(folder / "imagelabels.mat")["labels"]
    entries = (
        (f"jpg/image_{number:05d}.jpg", int(labels[number - 1]), split)
        for split in chosen_splits(part, ["train", "val"])
        for number in map(int, np.atleast_1d(members[keys[split]]))
    )
    return _files(folder, entries)


def _food(folder: Path, part: str) -> ImageSet:
    entries = (
        (f"images/{file}.jpg", dish, split)
        for split in chosen_splits(part, ["train"])
        for dish, files in json.loads((folder / f"meta/{split}.json").read_bytes()).items()
        for file in files
    )
    return _files(folder, entries)


def _pets(folder: Path, part: str) -> ImageSet:
    lines = _listed(folder, "annotations/{}.txt", chosen_splits(part, ["trainval"]))
    return _files(folder, ((f"images/{line.split()[0]}.jpg", line.split()[1], s) for line, s in lines))


def _sun(folder: Path, part: str) -> ImageSet:
    classes = {line.strip("/") for line in _lines(folder / "ClassName.txt")}
    files = [file for file in walk(folder).images if file.rpartition("/")[0] in classes]
    per_class = 100 if part == "all" else 50
    used = f"{'the next ' * (part == 'test')}seeded {per_class} per class"
    note = f"This layout of SUN397 has no split; a seeded {per_class} images of each class are used."
    return _files(folder, _seeded(files, part, 50, 50), used, note)


def _voc(folder: Path, part: str) -> ImageSet:
    folder = folder / "VOC2007"
    entries = []
    for split in chosen_splits(part, ["trainval"]):
        if not (tables := sorted((folder / "ImageSets/Main").glob(f"[!.]*_{split}.txt"))):
            raise ValueError(f"ImageSets/Main has no <class>_{split}.txt")
        entries += [
            (f"JPEGImages/{name}.jpg", table.name.rpartition("_")[0], split)
            for table in tables
            for name, presence in map(str.split, _lines(table))
            if presence == "1"  # 0 marks a difficult object, and -1 none
        ]
    note = (
        "VOC images have several labels; for metrics, each counts as its first class in alphabetical order."
    )
    return _files(folder, entries, note=note, multilabel=True)


LAYOUTS = {
    "aircraft": Layout("fgvc-aircraft-2013b", ("data/images", "data/images_variant_trainval.txt"), _aircraft),
    "caltech101": Layout("caltech101", ("101_ObjectCategories",), _caltech),
    "cars": Layout("stanford_cars", ("cars_train", "devkit/cars_train_annos.mat"), _cars),
    "cifar10": Layout("cifar-10-batches-py", _CIFAR10_TRAIN, _cifar10),
    "cifar100": Layout("cifar-100-python", ("train",), _cifar100),
    "dtd": Layout("dtd", ("dtd/images", "dtd/labels"), _dtd),
    "flowers": Layout("flowers-102", ("jpg", "imagelabels.mat", "setid.mat"), _flowers),
    "food": Layout("food-101", ("images", "meta/train.json"), _food),
    "pets": Layout("oxford-iiit-pet", ("images", "annotations/trainval.txt"), _pets),
    "sun397": Layout("SUN397", ("ClassName.txt",), _sun),
    "voc2007": Layout("VOCdevkit", ("VOC2007/JPEGImages", "VOC2007/ImageSets/Main"), _voc),
}
