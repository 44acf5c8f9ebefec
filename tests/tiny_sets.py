"""Tiny copies of the benchmark sets in their real layouts: files, archives, and a mirror's parquet.

Image `n` is flat grey at level 20 n. Images 0-3 are train, 4-5 validation and 6-7 test; the class is n % 2.
"""

import hashlib
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import HfFileSystem, constants
from made_images import encoded, write
from scipy.io import savemat

SPLITS = {"train": range(4), "val": range(4, 6), "test": range(6, 8), "trainval": range(6)}
ALL = range(8)
COMMIT = "c0ffee" * 6 + "c0ff"


def grey(n):
    return np.full((32, 32, 3), 20 * n, np.uint8)


def jpeg(n):
    return encoded(grey(n), "JPEG")


def number_of(image):
    return round(np.asarray(image).mean() / 20)


def _lines(template, numbers):
    return "".join(template(n) + "\n" for n in numbers)


def _mat(**arrays):
    buffer = io.BytesIO()
    savemat(buffer, arrays)
    return buffer.getvalue()


def _aircraft():
    variants, data = ["Cessna 172", "F/A-18"], "fgvc-aircraft-2013b/data"
    yield f"{data}/variants.txt", _lines(str, variants)
    yield from ((f"{data}/images/{n:07d}.jpg", jpeg(n)) for n in ALL)
    for split, numbers in SPLITS.items():
        yield f"{data}/images_variant_{split}.txt", _lines(lambda n: f"{n:07d} {variants[n % 2]}", numbers)


def _caltech101():
    for n in ALL:
        folder = ["BACKGROUND_Google", "Faces"][n % 2]
        yield f"caltech101/101_ObjectCategories/{folder}/image_{n // 2 + 1:04d}.jpg", jpeg(n)
    yield "caltech101/101_ObjectCategories/BACKGROUND_Google/tmp", "stray"


def _cars():
    yield "stanford_cars/devkit/cars_meta.mat", _mat(class_names=np.array(["a", "b"], object))
    tables = {"train": "devkit/cars_train_annos.mat", "test": "cars_test_annos_withlabels.mat"}
    for split, numbers in (("train", SPLITS["trainval"]), ("test", SPLITS["test"])):
        rows = [(1, n % 2 + 1, f"{place + 1:05d}.jpg") for place, n in enumerate(numbers)]
        annotations = np.array(rows, [("bbox_x1", "O"), ("class", "O"), ("fname", "O")])
        yield f"stanford_cars/{tables[split]}", _mat(annotations=annotations)
        for row, n in zip(rows, numbers, strict=True):
            yield f"stanford_cars/cars_{split}/{row[2]}", jpeg(n)


def _batch(numbers, key):
    content = {"data": np.stack([grey(n).ravel() for n in numbers]), "coarse_labels": [0] * len(numbers)}
    return pickle.dumps(content | {key: [n % 2 for n in numbers]}, protocol=2)


def _cifar10():
    for batch, numbers in enumerate(np.array_split(SPLITS["trainval"], 5), 1):
        yield f"cifar-10-batches-py/data_batch_{batch}", _batch(numbers.tolist(), "labels")
    yield "cifar-10-batches-py/test_batch", _batch(SPLITS["test"], "labels")


def _cifar100():
    yield "cifar-100-python/train", _batch(SPLITS["trainval"], "fine_labels")
    yield "cifar-100-python/test", _batch(SPLITS["test"], "fine_labels")


def _dtd():
    names = [f"{['banded', 'woven'][n % 2]}/{n:04d}.jpg" for n in ALL]
    yield from ((f"dtd/dtd/images/{names[n]}", jpeg(n)) for n in ALL)
    for split in ("train", "val", "test"):
        yield f"dtd/dtd/labels/{split}1.txt", _lines(names.__getitem__, SPLITS[split])


def _flowers():
    yield from ((f"flowers-102/jpg/image_{n + 1:05d}.jpg", jpeg(n)) for n in ALL)
    yield "flowers-102/imagelabels.mat", _mat(labels=np.array([n % 2 + 1 for n in ALL], np.uint8))
    keys = {"trnid": "train", "valid": "val", "tstid": "test"}
    yield "flowers-102/setid.mat", _mat(**{key: np.array(SPLITS[split]) + 1 for key, split in keys.items()})


def _food():
    dishes = ["apple_pie", "waffles"]
    yield from ((f"food-101/images/{dishes[n % 2]}/{n}.jpg", jpeg(n)) for n in ALL)
    for split, numbers in (("train", SPLITS["trainval"]), ("test", SPLITS["test"])):
        table = {dish: [f"{dish}/{n}" for n in numbers if dishes[n % 2] == dish] for dish in dishes}
        yield f"food-101/meta/{split}.json", json.dumps(table)


def _pets():
    names = [f"{['Abyssinian', 'american_bulldog'][n % 2]}_{n}" for n in ALL]
    yield from ((f"oxford-iiit-pet/images/{names[n]}.jpg", jpeg(n)) for n in ALL)
    for split in ("trainval", "test"):
        rows = _lines(lambda n: f"{names[n]} {n % 2 + 1} 1 1", SPLITS[split])
        yield f"oxford-iiit-pet/annotations/{split}.txt", rows


def _sun397():
    classes = ["/a/abbey", "/c/church/indoor"]
    yield "SUN397/ClassName.txt", _lines(str, classes)
    yield from ((f"SUN397{classes[n % 2]}/sun_{n}.jpg", jpeg(n)) for n in ALL)


def _voc2007():
    yield from ((f"VOCdevkit/VOC2007/JPEGImages/{n:06d}.jpg", jpeg(n)) for n in ALL)
    for split, numbers in SPLITS.items():
        main = "VOCdevkit/VOC2007/ImageSets/Main"
        yield f"{main}/{split}.txt", _lines("{:06d}".format, numbers)
        # Every image shows a person. Even ones also show a bird, and image 1 a difficult one.
        yield f"{main}/person_{split}.txt", _lines("{:06d}  1".format, numbers)
        yield f"{main}/bird_{split}.txt", _lines(lambda n: f"{n:06d} {[1, -(n > 1)][n % 2]:2d}", numbers)


_MAKERS = (
    _aircraft,
    _caltech101,
    _cars,
    _cifar10,
    _cifar100,
    _dtd,
    _flowers,
    _food,
    _pets,
    _sun397,
    _voc2007,
)
MAKERS = {maker.__name__[1:]: maker for maker in _MAKERS}


def files_of(name):
    return {path: body.encode() if isinstance(body, str) else body for path, body in MAKERS[name]()}


def write_layout(name, root):
    for path, content in files_of(name).items():
        write(root / path, content)
    return root


def tar_of(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
    return buffer.getvalue()


def archives_of(name):
    """The files that the original host serves, by name."""
    files = files_of(name)
    inside = {path.partition("/")[2]: content for path, content in files.items()}

    def below(folder):
        return tar_of({path: content for path, content in inside.items() if path.startswith(folder)})

    if name == "caltech101":
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zipped:
            zipped.writestr("caltech-101/101_ObjectCategories.tar.gz", below("101"))
        return {"caltech-101.zip": buffer.getvalue()}
    if name == "flowers":
        return {"102flowers.tgz": below("jpg")} | {
            mat: inside[mat] for mat in ("imagelabels.mat", "setid.mat")
        }
    if name == "pets":
        return {f"{folder}.tar.gz": below(folder) for folder in ("images", "annotations")}
    if name == "voc2007":
        test = {path: content for path, content in files.items() if path.endswith("test.txt")}
        rest = {path: content for path, content in files.items() if path not in test}
        return {
            "VOCtrainval_06-Nov-2007.tar": tar_of(rest, "w"),
            "VOCtest_06-Nov-2007.tar": tar_of(test, "w"),
        }
    if name == "dtd":
        return {"dtd-r1.0.1.tar.gz": below("dtd")}
    stems = {"aircraft": "fgvc-aircraft-2013b", "cifar10": "cifar-10-python", "cifar100": "cifar-100-python"}
    return {f"{stems.get(name, 'food-101')}.tar.gz": tar_of(files)}


def parquet_of(images, labels, image_column="image", label_column="label", group=3):
    cells = [{"bytes": image, "path": None} for image in images]
    table = pa.table({image_column: cells, label_column: labels})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, row_group_size=group, write_statistics=False)
    return buffer.getvalue()


def serve_mirror(server, spec, files):
    """Make the loopback server answer as Hugging Face does for one data set."""
    siblings = [{"rfilename": "README.md", "size": 1}]
    for name, content in files.items():
        lfs = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 134}
        siblings.append({"rfilename": name, "size": len(content), "lfs": lfs})
        server.add(
            f"datasets/{spec.mirror}/resolve/{COMMIT}/{name}", content, headers={"X-Repo-Commit": COMMIT}
        )
    listing = json.dumps({"id": spec.mirror, "sha": COMMIT, "siblings": siblings}).encode()
    for revision in (spec.revision, COMMIT):
        server.add(f"api/datasets/{spec.mirror}/revision/{revision}", listing)


def serve_model(server, repository, weights):
    """Likewise for one model."""
    server.add(f"{repository}/resolve/main/model.safetensors", weights, headers={"X-Repo-Commit": COMMIT})


def use_endpoint(monkeypatch, url):
    """Point huggingface_hub, which read its settings when it was imported, at this address."""
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    HfFileSystem.clear_instance_cache()
