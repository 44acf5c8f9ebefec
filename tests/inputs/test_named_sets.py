import io
import json
import pickle
import random
import shutil
import socket
import subprocess
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import close_session, constants
from loopback import Loopback, unreachable_url
from made_images import class_names, encoded, make_files, names_of, noise, write
from omegaconf import OmegaConf
from tiny_sets import (
    COMMIT,
    MAKERS,
    archives_of,
    files_of,
    jpeg,
    number_of,
    parquet_of,
    serve_mirror,
    tar_of,
    use_endpoint,
    write_layout,
)
from torchvision import datasets

from rest_repro._errors import FatalError, InputError, UnavailableError
from rest_repro._presets import preset_names, read_preset
from rest_repro._store import clear_cache
from rest_repro.inputs import DataSpec, Sampler, access_to, expand, open_set, open_train_test

WITHOUT_SPLIT = ("caltech101", "sun397")
# Each mirror's image column, label column, and the names of its splits but train.
MIRRORS = dict.fromkeys(MAKERS, ("image", "label", ["test"])) | {
    "aircraft": ("image", "variant", ["test"]),
    "cifar10": ("img", "label", ["test"]),
    "cifar100": ("img", "fine_label", ["test"]),
    "flowers": ("image", "label", ["validation", "test"]),
    "food": ("image", "label", ["validation"]),
    "voc2007": ("image", "classes", ["test"]),
}


def contents(spec, *, download=False):
    """Each image's number and class, as the set really yields them."""
    return yielded(open_set(spec, download=download))


def yielded(images):
    sample = Sampler(images).stratified(0)
    return sorted(
        (number_of(p.decode()), y) for p, y in zip(sample.images, sample.annotations.classes, strict=True)
    )


def first(count):
    return [(n, n % 2) for n in range(count)]


def add_mirror(server, spec):
    image, label, others = MIRRORS[spec.name]
    shards = {"train-00000-of-00002": range(4), "train-00001-of-00002": [4, 5]}
    if len(others) == 2:
        shards = {"train-00000-of-00001": range(4), f"{others[0]}-00000-of-00001": [4, 5]}
    shards[f"{others[-1]}-00000-of-00001"] = [6, 7]
    label_of = (lambda n: [14] if n % 2 else [14, 2]) if label == "classes" else (lambda n: n % 2)
    files = {
        f"data/{name}.parquet": parquet_of(map(jpeg, numbers), list(map(label_of, numbers)), image, label)
        for name, numbers in shards.items()
    }
    serve_mirror(server, spec, files)


def test_every_preset_fits_the_schema():
    for group in ("target", "source"):
        for name in preset_names(group):
            spec = OmegaConf.to_object(
                OmegaConf.merge(OmegaConf.structured(DataSpec), read_preset(group, name))
            )
            assert spec == DataSpec(**read_preset(group, name))
            assert spec.name == name


def test_a_group_passes_on_path_and_split(preset, tmp_path):
    members = expand(preset("paper", path=str(tmp_path), split="all"))
    assert [(spec.name, spec.path, spec.split) for spec in members] == [
        (n, str(tmp_path), "all") for n in MAKERS
    ]
    assert [spec.classes for spec in members] == [100, 102, 196, 10, 100, 47, 102, 101, 37, 397, 20]
    assert [spec.name for spec in expand(preset("ablation"))] == ["cifar10", "cifar100", "aircraft", "food"]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("paper", {"path": "absent"}, "does not exist"),
        ("dtd", {"split": "trian"}, "Did you mean train"),
        ("dtd", {"measure": "top"}, "Did you mean top1"),
        ("digits", {"path": "."}, "takes no path"),
    ],
)
def test_bad_settings_are_refused_by_expand(preset, name, changes, message):
    with pytest.raises(InputError, match=message):
        expand(preset(name, **changes))


@pytest.mark.parametrize("name", MAKERS)
def test_a_copy_in_torchvision_s_layout(preset, server, tmp_path, name):
    spec = preset(name, path=str(write_layout(name, tmp_path)))
    assert access_to(spec, download=True).size == 0
    assert contents(spec, download=True) == first(8 if name in WITHOUT_SPLIT else 6)
    assert contents(replace(spec, split="all")) == first(8)
    assert contents(replace(spec, split="all", path=str(next(tmp_path.iterdir())))) == first(8)
    assert str(tmp_path) not in json.dumps(open_set(spec, download=False).description)
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "loader", "splits"),
    [
        ("aircraft", datasets.FGVCAircraft, ["trainval"]),
        ("cars", datasets.StanfordCars, ["train"]),
        ("dtd", datasets.DTD, ["train", "val"]),
        ("food", datasets.Food101, ["train"]),
        ("pets", datasets.OxfordIIITPet, ["trainval"]),
    ],
)
def test_torchvision_reads_the_same_copy_alike(preset, tmp_path, name, loader, splits):
    write_layout(name, tmp_path)
    theirs = sorted((number_of(image), label) for split in splits for image, label in loader(tmp_path, split))
    assert contents(preset(name, path=str(tmp_path))) == theirs


@pytest.mark.parametrize(("name", "train", "both"), [("caltech101", 30, 105), ("sun397", 50, 100)])
def test_a_set_without_a_split_gets_a_seeded_one(preset, tmp_path, name, train, both):
    folder = (write_layout(name, tmp_path) / next(f for f in files_of(name) if f.endswith(".jpg"))).parent
    for number in range(101):
        (folder / f"sun_more{number}.jpg").touch()
    sets = [open_set(preset(name, path=str(tmp_path), split=s), download=False) for s in ("train", "all")]
    assert [Counter(images.annotations.classes) for images in sets] == [{0: train, 1: 4}, {0: both, 1: 4}]
    assert set(sets[0].names) < set(sets[1].names)
    assert "seeded" in sets[0].split
    pair = open_train_test(preset(name, path=str(tmp_path)), download=False)
    assert pair[0].names == sets[0].names
    assert set(pair[1].names) == set(sets[1].names) - set(sets[0].names)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_rows_are_colour_planes(preset, tmp_path, protocol):
    image = noise(0, (32, 32, 3))
    batch = {b"data": image.transpose(2, 0, 1).reshape(1, -1), b"fine_labels": [7]}
    write(tmp_path / "cifar-100-python/train", pickle.dumps(batch, protocol))
    images = open_set(preset("cifar100", path=str(tmp_path)), download=False)
    np.testing.assert_array_equal(images.image(0).decode(), image)


def test_a_cifar_file_cannot_run_code(preset, tmp_path):
    class Copier:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    write(tmp_path / "cifar-100-python/train", pickle.dumps({"data": Copier()}))
    with pytest.raises(InputError, match=r"shutil\.copy, which is not allowed"):
        open_set(preset("cifar100", path=str(tmp_path)), download=False)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("flowers", "flowers-102/setid.mat"),
        ("food", "food-101/meta/train.json"),
        ("cifar100", "cifar-100-python/train"),
    ],
)
def test_a_damaged_copy_is_named(preset, tmp_path, name, file):
    write(write_layout(name, tmp_path) / file, files_of(name)[file][:20])
    with pytest.raises(InputError, match="incomplete or damaged"):
        open_set(preset(name, path=str(tmp_path)), download=False)


@pytest.mark.parametrize("name", [name for name in MAKERS if name not in ("cars", "sun397")])
def test_the_original_download(preset, server, private_cache, name):
    for file, content in archives_of(name).items():
        server.add(file, content, cuts=[50])
    spec = preset(name, mirror=None, split="all")
    assert access_to(spec, download=True) == (
        "download from the original host",
        False,
        *[spec.archive_bytes] * 2,
    )
    assert access_to(spec, download=False)[:3] == ("not on this machine", False, spec.archive_bytes)
    assert not server.requests
    assert contents(spec, download=True) == first(8)
    server.requests.clear()
    assert access_to(spec, download=True).size == 0
    assert contents(spec) == first(8)
    assert not server.requests
    assert not list(private_cache.rglob("*.download"))


@pytest.mark.parametrize("fault", ["outside", "truncated", "other files"])
def test_a_bad_archive_leaves_nothing(preset, server, private_cache, fault):
    archive = {
        "outside": tar_of(files_of("food") | {"../../../escaped": b"x"}),
        "truncated": tar_of(files_of("food"))[:-200],
        "other files": tar_of({"food-101/README": b"x"}),
    }[fault]
    server.add("food-101.tar.gz", archive)
    with pytest.raises(UnavailableError, match="discarded"):
        open_set(preset("food", mirror=None), download=True)
    assert [path for path in private_cache.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


@pytest.mark.parametrize("name", ["food.zip", "food.tar"])
def test_a_file_that_is_no_archive_is_discarded(preset, server, name):
    spec = replace(preset("food", mirror=None), archives=[{"url": server.add(name, b"nonsense")}])
    with pytest.raises(UnavailableError, match="discarded"):
        open_set(spec, download=True)


def test_a_zip_s_members_stay_inside_the_folder(preset, server, private_cache, tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (
            files_of("food") | {"../../../escaped": b"x", f"{tmp_path}/escaped": b"x"}
        ).items():
            archive.writestr(name, content)
    spec = replace(preset("food"), archives=[{"url": server.add("food.zip", buffer.getvalue())}])
    assert contents(spec, download=True) == first(6)
    assert not [*private_cache.rglob("escaped"), *tmp_path.rglob("escaped")]


def test_links_in_an_archive_are_not_made(preset, server, private_cache, tmp_path):
    files = {"food-101/link": str(tmp_path), "food-101/link/escaped": b"x"} | files_of("food")
    server.add("food-101.tar.gz", tar_of(files))
    assert contents(preset("food"), download=True) == first(6)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", MAKERS)
def test_the_mirror_serves_where_the_original_is_dead(preset, server, name):
    spec = preset(name)
    add_mirror(server, spec)
    images = open_set(spec, download=True)
    assert spec.mirror in images.description["route"]
    fell_back = name not in ("cars", "cifar10", "cifar100", "sun397")
    assert any("first choice failed" in note and "404" in note for note in images.notes) == fell_back
    differs = name in ("aircraft", "caltech101", "dtd", "flowers", "sun397", "voc2007")
    assert any("mirror's split" in note for note in images.notes) == differs
    server.requests.clear()
    assert access_to(spec, download=True).size == (spec.archive_bytes if differs and fell_back else 0)
    assert access_to(spec, download=False).size == 0
    assert contents(spec) == first(6)
    assert not server.requests
    assert contents(replace(spec, split="all"), download=True) == first(8)


@pytest.mark.parametrize("pattern", ["0.pack", "index.pack", "files.pack"])
def test_a_damaged_cache_entry_is_fetched_again(preset, server, private_cache, pattern):
    add_mirror(server, spec := preset("cars"))
    contents(spec, download=True)
    for path in private_cache.rglob(pattern):
        path.write_bytes(path.read_bytes()[:-5] + bytes(5))
    with pytest.raises(UnavailableError, match="download=false"):
        contents(spec)
    assert contents(spec, download=True) == first(6)


def test_a_mirror_s_file_with_the_wrong_checksum_is_discarded(preset, server, private_cache):
    serve_mirror(server, spec := preset("cars"), {"train.parquet": parquet_of([jpeg(0)], [0])})
    next(file for path, file in server.files.items() if path.endswith(".parquet")).content += b"!"
    with pytest.raises(UnavailableError, match="checksum"):
        open_set(spec, download=True)
    assert not list(private_cache.rglob("*.parquet"))


def test_without_a_network_a_partly_cached_mirror_fails_at_once(preset, server, pauses, monkeypatch):
    def offline(*arguments, **options):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    add_mirror(server, spec := preset("cars"))
    open_set(spec, download=True)
    use_endpoint(monkeypatch, server.url)  # forgets what it was told, as a new process does
    monkeypatch.setattr(socket, "getaddrinfo", offline)
    with pytest.raises(UnavailableError, match="name resolution"):
        open_train_test(spec, download=True)
    assert not pauses


@pytest.mark.parametrize("name", ["aircraft", "cars"])
def test_one_refused_connection_does_not_change_the_route(preset, server, pauses, monkeypatch, name):
    def refuse_once(*arguments, **options):
        monkeypatch.setattr(socket, "create_connection", connect)
        raise ConnectionRefusedError("Connection refused")

    add_mirror(server, spec := preset(name))
    server.add(*archives_of("aircraft").popitem())
    connect = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", refuse_once)
    assert open_set(spec, download=True).route.startswith("mirror" if name == "cars" else "original")
    assert pauses == [0.5]


@pytest.mark.parametrize(
    ("name", "changes", "later"),
    [("aircraft", {}, "original"), ("aircraft", {"prefer_mirror": True}, "mirror"), ("food", {}, "mirror")],
)
def test_a_mirror_that_differs_is_left_once_the_original_is_back(preset, server, name, changes, later):
    add_mirror(server, spec := preset(name, **changes))
    for _ in range(2):
        assert open_set(spec, download=True).route.startswith("mirror")
    server.add(*archives_of(name).popitem())
    assert open_set(spec, download=False).route.startswith("mirror")
    for download in (True, False):
        assert open_set(spec, download=download).route.startswith(later)


def test_a_cached_mirror_serves_where_the_original_cannot_be_stored(preset, server, monkeypatch):
    def read_only(*arguments):
        raise PermissionError(13, "Permission denied")

    add_mirror(server, spec := preset("aircraft"))
    open_set(spec, download=True)
    monkeypatch.setattr("rest_repro.inputs._archives.FileLock", read_only)
    assert contents(spec, download=True) == first(6)
    with pytest.raises(UnavailableError, match=r"Cannot store.*Permission denied"):
        open_set(replace(spec, mirror=None), download=True)


@pytest.mark.parametrize("row_groups", [0, 1])
@pytest.mark.parametrize("path", ["/revision/main", f"/revision/{COMMIT}", ".parquet"])
@pytest.mark.parametrize(
    ("status", "headers", "least"),
    [(503, {}, 0), (429, {"Retry-After": "120"}, 120), (429, {"RateLimit": '"api";r=0;t=290'}, 290)],
)
def test_a_busy_mirror_is_waited_for(
    preset, server, pauses, caplog, row_groups, path, status, headers, least
):
    spec = preset("mini_imagenet", revision="main", row_groups=row_groups)
    serve_mirror(server, spec, {"train.parquet": parquet_of([jpeg(0)], [0])})
    busy = next(file for name, file in server.files.items() if name.endswith(path))
    busy.statuses, busy.error_headers = [status] * 2, headers
    assert len(Sampler(open_set(spec, download=True)).random(1, 0).images) == 1
    assert not busy.statuses
    assert pauses[-1] >= least
    assert f"{pauses[-1]:g}" in caplog.text


@pytest.mark.parametrize("row_groups", [0, 1])
def test_the_token_of_a_login_goes_to_the_mirror_alone(preset, server, tmp_path, monkeypatch, row_groups):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(write(tmp_path / "token", "hf_made_up")))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    add_mirror(server, spec := preset("food", row_groups=row_groups))
    Sampler(open_set(spec, download=True)).random(1, 0)
    assert server.requests[0][0] == "food-101.tar.gz"
    assert server.tokens[0] is None
    assert set(server.tokens[1:]) == {"Bearer hf_made_up"}


def test_a_mirror_is_read_through_a_socks_proxy(preset, server, monkeypatch, request):
    close_session()  # The client reads the proxy's setting once.
    request.addfinalizer(close_session)
    with Loopback(socks=True) as proxy:
        monkeypatch.delenv("no_proxy")
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5"))
        add_mirror(proxy, spec := preset("cars"))
        assert contents(spec, download=True) == first(6)
    assert not server.requests


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
@pytest.mark.parametrize("route", ["original", "mirror"])
def test_a_certificate_of_one_s_own_is_trusted_once_it_is_named(
    route, preset, tmp_path, monkeypatch, request
):
    own = tmp_path / "own.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=own"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", own, "-out", own], check=True, capture_output=True)
    request.addfinalizer(close_session)
    with Loopback(certificate=own) as host:
        use_endpoint(monkeypatch, host.url)
        add_mirror(host, spec := preset("cars"))
        if route == "original":
            archives = [{"url": host.add(*archive)} for archive in archives_of("food").items()]
            spec = replace(preset("food", mirror=None), archives=archives)
        with pytest.raises(UnavailableError, match="SSL_CERT_FILE"):
            open_set(spec, download=True)
        monkeypatch.setenv("SSL_CERT_FILE", str(own))
        close_session()  # The client reads the setting once.
        assert route in open_set(spec, download=True).route


def test_downloads_that_are_cleared_during_a_run_end_it(preset, server):
    add_mirror(server, spec := preset("cars"))
    image = open_set(spec, download=True).image(0)
    clear_cache(downloads=True)
    with pytest.raises(FatalError, match="removed or damaged during this run"):
        image.decode()


def test_a_copy_in_the_cache_s_datasets_folder_is_read_and_never_touched(preset, server, private_cache):
    theirs = write_layout("dtd", private_cache / "datasets")
    write(theirs / "food-101/notes.txt", "not a whole copy")
    before = {path: path.stat().st_mtime_ns for path in (theirs, *theirs.rglob("*"))}
    assert access_to(preset("dtd"), download=True).size == 0
    assert contents(preset("dtd"), download=True) == first(6)
    assert not server.requests
    server.add("food-101.tar.gz", archives_of("food")["food-101.tar.gz"])
    assert contents(preset("food"), download=True) == first(6)
    assert clear_cache(downloads=True) > 0
    assert {path: path.stat().st_mtime_ns for path in (theirs, *theirs.rglob("*"))} == before


@pytest.mark.parametrize(
    ("name", "route", "expected"),
    [
        ("dtd", "copy", {"train": 4, "val": 2, "test": 2}),
        ("cifar10", "copy", {"train": 6, "test": 2}),
        ("voc2007", "copy", {"trainval": 6, "test": 2}),
        ("flowers", "mirror", {"train": 4, "validation": 2, "test": 2}),
    ],
)
def test_each_image_knows_its_split(preset, server, tmp_path, name, route, expected):
    spec = preset(name, split="all", path=str(write_layout(name, tmp_path)) if route == "copy" else None)
    add_mirror(server, spec)
    images = open_set(spec, download=True)
    splits = images.annotations.splits
    assert Counter(splits) == expected
    assert {number_of(images.image(i).decode()) for i, split in enumerate(splits) if split == "test"} == {
        6,
        7,
    }


def test_a_mirror_s_rows_without_image_or_label(preset, server):
    table = parquet_of([jpeg(0), jpeg(1), None, jpeg(3)], [0, 1, 1, -1])
    serve_mirror(server, spec := preset("cars"), {"train/0000.parquet": table})
    assert contents(spec, download=True) == first(2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data/pretrain-0.parquet": b""}, "no parquet files for train"),
        ({"train.parquet": b"nonsense" * 9}, "not readable"),
        ({"train.parquet": parquet_of([b"x"], [0], "photo")}, "no column 'image'"),
    ],
)
def test_a_mirror_of_another_shape_is_refused(preset, server, files, message):
    serve_mirror(server, spec := preset("cars"), files)
    with pytest.raises(UnavailableError, match=message):
        open_set(spec, download=True)


@pytest.mark.parametrize("cause", ["download=false", "404", "Check the network", "HF_HUB_OFFLINE"])
def test_an_absent_set_names_its_layout_and_a_mirror(preset, server, monkeypatch, cause):
    with unreachable_url() as nowhere:
        if cause == "Check the network":
            use_endpoint(monkeypatch, nowhere)
        if cause == "HF_HUB_OFFLINE":
            monkeypatch.setattr(constants, cause, True)
        with pytest.raises(UnavailableError, match=rf"{cause}.*\n.*stanford_cars/.*mteb/StanfordCars"):
            open_set(preset("cars"), download=cause != "download=false")
    assert len(server.requests) == (cause == "404")


@pytest.fixture
def sorted_source(preset, server):
    """A mirror of 100 row groups of 20 rows, in class order; and the images by row."""
    spec = preset("mini_imagenet", row_groups=10)
    generator = random.Random(0)
    images = [encoded(noise(row, (2, 2, 3))) + generator.randbytes(1500) for row in range(2000)]
    files = {
        f"data/train-{shard:05d}-of-00002.parquet": parquet_of(
            images[1000 * shard : 1000 * (shard + 1)], [row // 20 for row in range(1000)], group=20
        )
        for shard in range(2)
    }
    serve_mirror(server, spec, files)
    return spec, sum(map(len, files.values()))


def test_a_source_sample_costs_a_tenth_and_spans_the_split(sorted_source, server):
    spec, size = sorted_source
    sample = Sampler(open_set(spec, download=True)).random(40, 0)
    assert server.bytes_sent < 0.15 * size
    rows = [int(name.removeprefix("train/")) for name in names_of(sample)]
    assert sorted(row // 200 for row in rows[:10]) == list(range(10))
    assert Counter(Counter(row // 20 for row in rows).values()) == {4: 10}
    for row, image in zip(rows, sample.images, strict=True):
        np.testing.assert_array_equal(image.decode(), noise(row, (2, 2, 3)))

    server.requests.clear()
    offline = Sampler(open_set(spec, download=False))
    assert offline.random(40, 0).images == sample.images
    assert "two stages" in offline.notes()[0]
    with pytest.raises(UnavailableError, match="download=true"):
        offline.random(40, 1)
    assert not server.requests
    assert sorted(offline.image_set.order(0)) == list(range(2000))


def test_range_reads_survive_cuts_and_report_a_lost_file(sorted_source, server):
    shards = [path for path in server.files if path.endswith(".parquet")]
    for path in shards:
        server.files[path].cuts = [500] * 3
    sampler = Sampler(open_set(sorted_source[0], download=True))
    assert len(sampler.random(2, 0).images) == 2
    server.files.clear()
    with pytest.raises(UnavailableError, match="404"):
        sampler.random(10, 0)


def test_the_source_from_a_folder(preset, tmp_path):
    spec = preset(
        "mini_imagenet", path=str(make_files(tmp_path, class_names({"n01": 2, "n02": 2}, "train/")))
    )
    assert len(open_set(spec, download=False)) == 4


@pytest.mark.parametrize(
    ("name", "route"),
    [(n, r) for n in MAKERS for r in ("copy", "mirror") if r == "mirror" or n not in WITHOUT_SPLIT],
)
def test_train_and_test_by_both_routes(preset, server, tmp_path, name, route):
    spec = preset(name, path=str(write_layout(name, tmp_path)) if route == "copy" else None)
    add_mirror(server, spec)
    train, test = open_train_test(spec, download=True)
    assert (yielded(train), yielded(test)) == (first(6), first(8)[6:])
    assert train.route == test.route
    assert route in test.route
    if name == "voc2007":
        assert [len(names) for names in (*train.annotations.tags, *test.annotations.tags)] == [2, 1] * 4


def test_the_test_split_comes_from_the_copy_that_train_came_from(preset, server):
    add_mirror(server, spec := preset("food"))
    open_set(spec, download=True)
    with pytest.raises(UnavailableError, match=r"lacks data/validation.*download=true"):
        open_train_test(spec, download=False)
    server.add("food-101.tar.gz", archives_of("food")["food-101.tar.gz"])
    assert all("mirror" in images.route for images in open_train_test(spec, download=True))


def test_a_copy_without_its_test_split_names_the_file(preset, tmp_path):
    (write_layout("food", tmp_path) / "food-101/meta/test.json").unlink()
    with pytest.raises(InputError, match=r"incomplete.*test\.json"):
        open_train_test(preset("food", path=str(tmp_path)), download=False)


def test_each_set_has_its_own_measure(preset):
    special = {spec.name: spec.measure for spec in expand(preset("paper")) if spec.measure != "top1"}
    per_class = dict.fromkeys(["aircraft", "caltech101", "flowers", "pets"], "mean_per_class")
    assert special == per_class | {"voc2007": "map11"}
