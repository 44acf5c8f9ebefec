"""Readers for the benchmark sets as torchvision lays them out, without torchvision."""

import json
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rest_repro.inputs._folder import file_set
from rest_repro.inputs._image_set import ImageSet, hashed_order
from rest_repro.inputs._memory import array_set
from rest_repro.inputs._walk import walk

_VOC_RULE = (
    "VOC images have several labels; for metrics, each counts as its first class in alphabetical order."
)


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


def _files(folder: Path, pairs: Iterable[tuple[str, object]], split: str, *notes: str) -> ImageSet:
    labels = dict(pairs)
    files = sorted(labels)
    if not files:
        raise ValueError("it lists no images")
    images = file_set("", files, lambda index: folder / files[index], "")
    images.split, images.notes = split, list(notes)
    images.label([str(labels[file]) for file in files])
    return images


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def _splits(part: str, *train: str) -> list[str]:
    return {"train": [*train], "test": ["test"], "all": [*train, "test"]}[part]


def _matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        with path.open("rb") as file:
            return loadmat(file, squeeze_me=True)
    except MatReadError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _aircraft(folder: Path, part: str) -> ImageSet:
    splits = _splits(part, "trainval")
    rows = [line.split(" ", 1) for s in splits for line in _lines(folder / f"data/images_variant_{s}.txt")]
    return _files(folder, ((f"data/images/{id_}.jpg", variant) for id_, variant in rows), " + ".join(splits))


def _seeded_split(files: Sequence[str], per_class: int) -> list[str]:
    """The same `per_class` files of each folder, on every machine and for every sampling seed."""
    taken: Counter[str] = Counter()
    chosen = []
    for index in hashed_order([f"split/{file}" for file in files], 0):
        folder = files[index].rpartition("/")[0]
        taken[folder] += 1
        if taken[folder] <= per_class:
            chosen.append(files[index])
    return chosen


def _caltech(folder: Path, part: str) -> ImageSet:
    folder = folder / "101_ObjectCategories"
    files = [file for file in walk(folder).images if "/" in file]
    notes = ["The background class is kept, as in SFDA."]
    if part != "all":
        train = _seeded_split(files, 30)
        files = train if part == "train" else sorted(set(files) - set(train))
        notes.append("Caltech-101 has no official split; train is a seeded 30 images of each class.")
    pairs = ((file, file.partition("/")[0]) for file in files)
    split = {"train": "seeded 30 per class", "test": "all but the seeded 30 per class", "all": "all"}[part]
    return _files(folder, pairs, split, *notes)


def _cars(folder: Path, part: str) -> ImageSet:
    beside, inside = (place / "cars_test_annos_withlabels.mat" for place in (folder, folder / "devkit"))
    tables = {"train": folder / "devkit/cars_train_annos.mat", "test": inside if inside.is_file() else beside}
    tables = {split: tables[split] for split in _splits(part, "train")}
    pairs = (
        (f"cars_{split}/{row['fname']}", int(row["class"]))
        for split, table in tables.items()
        for row in np.atleast_1d(_matlab(table)["annotations"])
    )
    return _files(folder, pairs, " + ".join(tables))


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


def _cifar(folder: Path, batches: Sequence[str], label_key: str, part: str) -> ImageSet:
    rows, labels = [], []
    for batch in batches:
        with (folder / batch).open("rb") as file:
            content = _ArrayUnpickler(file, encoding="latin1").load()
        content = {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}
        rows.append(np.asarray(content["data"], np.uint8).reshape(len(content[label_key]), 3, 32, 32))
        labels += [str(label) for label in content[label_key]]
    # Rows are numbered through each split, as a mirror's are.
    tested = 0 if part == "train" else len(rows[-1])
    names = [f"train/{row}" for row in range(len(labels) - tested)] + [f"test/{row}" for row in range(tested)]
    images = array_set("", np.concatenate(rows).transpose(0, 2, 3, 1), names, "")
    images.split = " + ".join(_splits(part, "train"))
    images.label(labels)
    return images


_CIFAR10_TRAIN = tuple(f"data_batch_{number}" for number in range(1, 6))


def _cifar10(folder: Path, part: str) -> ImageSet:
    batches = ["test_batch" if batch == "test" else batch for batch in _splits(part, *_CIFAR10_TRAIN)]
    return _cifar(folder, batches, "labels", part)


def _cifar100(folder: Path, part: str) -> ImageSet:
    return _cifar(folder, _splits(part, "train"), "fine_labels", part)


def _dtd(folder: Path, part: str) -> ImageSet:
    splits = _splits(part, "train", "val")
    files = [line for split in splits for line in _lines(folder / f"dtd/labels/{split}1.txt")]
    pairs = ((f"dtd/images/{file}", file.partition("/")[0]) for file in files)
    return _files(folder, pairs, f"{' + '.join(splits)} of partition 1")


def _flowers(folder: Path, part: str) -> ImageSet:
    splits = _splits(part, "train", "val")
    keys = {"train": "trnid", "val": "valid", "test": "tstid"}
    members, labels = _matlab(folder / "setid.mat"), _matlab(folder / "imagelabels.mat")["labels"]
    numbers = [int(number) for split in splits for number in np.atleast_1d(members[keys[split]])]
    return _files(
        folder, ((f"jpg/image_{n:05d}.jpg", int(labels[n - 1])) for n in numbers), " + ".join(splits)
    )


def _food(folder: Path, part: str) -> ImageSet:
    splits = _splits(part, "train")
    tables = [json.loads((folder / f"meta/{split}.json").read_bytes()) for split in splits]
    pairs = ((f"images/{file}.jpg", dish) for table in tables for dish in table for file in table[dish])
    return _files(folder, pairs, " + ".join(splits))


def _pets(folder: Path, part: str) -> ImageSet:
    splits = _splits(part, "trainval")
    rows = [line.split() for split in splits for line in _lines(folder / f"annotations/{split}.txt")]
    return _files(folder, ((f"images/{row[0]}.jpg", row[1]) for row in rows), " + ".join(splits))


def _sun(folder: Path, part: str) -> ImageSet:
    classes = {line.strip("/") for line in _lines(folder / "ClassName.txt")}
    files = [file for file in walk(folder).images if file.rpartition("/")[0] in classes]
    per_class = 100 if part == "all" else 50
    if part == "test":
        files = sorted(set(files) - set(_seeded_split(files, per_class)))
    pairs = ((file, file.rpartition("/")[0]) for file in _seeded_split(files, per_class))
    note = f"This layout of SUN397 has no split; a seeded {per_class} images of each class are used."
    return _files(folder, pairs, f"{'the next ' * (part == 'test')}seeded {per_class} per class", note)


def _voc(folder: Path, part: str) -> ImageSet:
    folder = folder / "VOC2007"
    splits = _splits(part, "trainval")
    labels: dict[str, list[str]] = {}
    for split in splits:
        tables = sorted((folder / "ImageSets/Main").glob(f"[!.]*_{split}.txt"))
        if not tables:
            raise ValueError(f"ImageSets/Main has no <class>_{split}.txt")
        for table in tables:
            for identifier, presence in map(str.split, _lines(table)):
                if presence == "1":  # 0 marks a difficult object, and -1 none
                    present = labels.setdefault(f"JPEGImages/{identifier}.jpg", [])
                    present.append(table.name.rpartition("_")[0])
    images = _files(
        folder, ((file, names[0]) for file, names in labels.items()), " + ".join(splits), _VOC_RULE
    )
    images.annotations = replace(images.annotations, tags=[labels[file] for file in sorted(labels)])
    return images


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
