"""A folder or a disk that goes away ends the run. One lost file does not."""

import errno
import itertools
import os
import shutil

import pytest
from made_images import class_names, decoded, make_files, write
from reading import read
from torchvision.datasets import ImageFolder
from toys import small_network

import rest_repro
from rest_repro._errors import FatalError
from rest_repro.inputs import Sampler, _decode

NAMES = class_names({"cat": 12, "dog": 12})


def table_of(folder):
    return write(folder.parent / "list.csv", "".join(f"{folder.name}/{n},{n[:3]}\n" for n in NAMES))


def unmount(folder):
    folder.rename(folder.with_name("elsewhere"))
    folder.mkdir()


def delete_images(folder):
    for path in folder.rglob("*.png"):
        path.rename(path.with_suffix(".txt"))


FORMS = {
    "folder": lambda folder: folder,
    "table": table_of,
    "paths": lambda folder: [folder / name for name in NAMES],
    "data set": ImageFolder,
}


@pytest.fixture
def folder(tmp_path):
    return make_files(tmp_path / "images", NAMES)


def failing_disk(*arguments, **options):
    raise OSError(errno.EIO, os.strerror(errno.EIO))


@pytest.mark.parametrize("vanish", [shutil.rmtree, unmount, delete_images])
@pytest.mark.parametrize("form", FORMS)
def test_hashing_and_decoding_name_the_cause(folder, form, vanish):
    sampler = Sampler(read(FORMS[form](folder)))
    hashed = sampler.random(1, 0).images[0]
    vanish(folder)
    for step in (hashed.decode, lambda: sampler.random(5, 0)):
        with pytest.raises(FatalError, match="vanished during the run"):
            step()
    assert not sampler.skipped


@pytest.mark.parametrize("form", FORMS)
def test_deleted_files_are_skipped_by_name_without_advice_on_formats(folder, form):
    sampler = Sampler(read(FORMS[form](folder)))
    for name in NAMES[1:11] + NAMES[13:]:
        (folder / name).unlink()
    assert len(decoded(sampler, lambda: sampler.random(99, 0))) == 3
    assert len(sampler.skipped) == 21
    assert not any("save them again" in note for note in sampler.notes())


def test_one_class_folder_that_vanishes_ends_the_run(folder):
    sampler = Sampler(read(folder))
    shutil.rmtree(folder / "dog")
    with pytest.raises(FatalError, match="dog vanished"):
        sampler.stratified(0)


def test_with_a_folder_for_each_image_only_the_loss_of_all_is_fatal(tmp_path):
    make_files(tmp_path / "scans", ["a/1.png", "b/1.png", "c/1.png"])
    images = read(tmp_path / "scans")
    shutil.rmtree(tmp_path / "scans/a")
    assert len(Sampler(images).random(9, 0).images) == 2
    shutil.rmtree(tmp_path / "scans")
    with pytest.raises(FatalError, match="vanished"):
        Sampler(images).random(9, 0)


def test_a_listed_folder_that_was_never_there_is_left_out(folder):
    shutil.rmtree(folder / "dog")
    sampler = Sampler(read(table_of(folder)))
    assert len(sampler.random(99, 0).images) == 12
    assert any("12 rows whose file was not found" in note for note in sampler.notes())


def test_many_absent_files_cost_a_few_lookups_each(folder, monkeypatch):
    absent = [folder / f"cat/{side}{number}.png" for side in "-~" for number in range(200)]
    lookups, isfile = [], os.path.isfile
    monkeypatch.setattr(os.path, "isfile", lambda path: lookups.append(path) or isfile(path))
    sampler = Sampler(read([*absent[:200], folder / NAMES[0], *absent[200:]]))
    assert (len(sampler.random(999, 0).images), len(sampler.skipped)) == (1, 400)
    assert len(lookups) < 3 * len(absent)


@pytest.mark.parametrize("step", ["os.scandir", "hashlib.file_digest", "PIL.Image.open"])
def test_an_input_output_error_ends_the_run(folder, monkeypatch, step):
    monkeypatch.setattr(step, failing_disk)
    with pytest.raises(FatalError, match=os.strerror(errno.EIO)):
        Sampler(read(folder)).random(1, 0).images[0].decode()


def test_a_folder_that_vanishes_while_it_is_listed(folder, monkeypatch):
    scandir = os.scandir

    def unplugged(path):
        if path.name == "cat":
            unmount(folder)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", unplugged)
    with pytest.raises(FatalError, match=r"Cannot list .*cat"):
        read(folder)


def test_rank_ends_with_the_cause_and_no_partial_ranking(folder, monkeypatch):
    decode, calls = _decode.decode, itertools.count()

    def decode_until_unplugged(file):
        if next(calls) == 10:
            unmount(folder)
        return decode(file)

    monkeypatch.setattr(_decode, "decode", decode_until_unplugged)
    models = {f"net{seed}": small_network(seed) for seed in range(3)}
    with pytest.raises(FatalError, match="vanished during the run"):
        rest_repro.rank(folder, models, metrics=["knn"])
