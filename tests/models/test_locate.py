"""Finding, downloading and fingerprinting weights. Every server here is the test's own, on loopback."""

import errno
import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from loopback import Loopback, unreachable_url
from made_models import TINY, assert_same_logits, fingerprint, loaded, saved, tiny

from rest_repro._errors import UnavailableError
from rest_repro.models import (
    _file_hash,
    _locate,
    _repository,
    download_sizes,
    licences_of,
    locate,
    parse_models,
)
from rest_repro.models._catalog import Release

COMMIT = "c0" * 20
MIT_CARD = {"README.md": b"---\nlicense: mit\n---\n"}
# Run in a process of its own, since the Hugging Face client reads its settings on import.
LOCATE = """
import json, sys
from rest_repro._errors import RestError
from rest_repro.models import download_sizes, locate, parse_models
specs = parse_models(json.loads(sys.argv[1]))
found = []
for spec, size in zip(specs, download_sizes(specs, download=True)):
    try:
        found.append([size, locate(spec, download=True).sha256])
    except RestError as error:
        found.append([size, str(error)])
print(json.dumps([found, sorted({"torch", "timm", "transformers"} & set(sys.modules))]))
"""


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def download_size(spec, *, download):
    (size,) = download_sizes([spec], download=download)
    return size


def spec_of(entry, **options):
    return parse_models([entry], **options)[0]


@pytest.fixture(autouse=True)
def empty_library_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def settled(monkeypatch):
    """Count the files that are hashed, and trust new ones."""
    hashed, original = [], _file_hash._hash
    monkeypatch.setattr(_file_hash, "SETTLED_NS", 0)
    monkeypatch.setattr(_file_hash, "_hash", lambda path: hashed.append(path) or original(path))
    return hashed


@pytest.fixture
def file(tmp_path):
    (tmp_path / "model.pth").write_bytes(b"weights")
    return tmp_path / "model.pth"


class RepositoryHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        if "/resolve/" in self.path and self.server.failures:
            return self.server.failures.pop()(self)
        repository, _, rest = self.path.lstrip("/").partition("/resolve/")
        files = self.server.repositories.get(repository)
        content = (files or {}).get(rest.partition("/")[2])
        self.send_response(404 if content is None else 200)
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound" if files else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{sha256(content or b"")}"')
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), RepositoryHandler) as server:
        server.requests, server.repositories, server.failures = [], {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def in_new_process(tmp_path):
    def run(entries, endpoint):
        parse_models(entries)  # leaves the names in the cache, as any earlier run would
        settings = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        command = [sys.executable, "-c", LOCATE, json.dumps(entries)]
        return json.loads(subprocess.check_output(command, env={**environment, **settings}))

    return run


def test_repositories_are_fetched_once_and_a_warm_run_needs_no_torch(server, in_new_process, file):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
    server.repositories = {
        "timm/resnet18.a1_in1k": {
            "model.safetensors": b"safe",
            "pytorch_model.bin": b"no",
            "config.json": b"{}",
        },
        "lab/old": {"pytorch_model.bin": b"old", "config.json": b"{}", "code.py": b"no"},
        "lab/big": {
            **{"model.safetensors.index.json": index, "1.safetensors": b"1", "2.safetensors": b"2"},
            **{"config.json": b"{}", "preprocessor_config.json": b"{ }"},
        },
    }
    entries = [f"resnet18#revision={COMMIT}", "lab/old", "lab/big", f"torchvision:resnet18@{file}"]
    cold, _ = in_new_process(entries, server.url)
    assert [size for size, _ in cold] == [4, 3, None, 0]
    assert [cold[0][1], cold[1][1], cold[3][1]] == [sha256(b"safe"), sha256(b"old"), sha256(b"weights")]
    fetched = sorted(
        path.rpartition("/")[2] for verb, path in server.requests if verb == "GET" and "resolve" in path
    )
    assert fetched == [
        *("1.safetensors", "2.safetensors", "config.json", "config.json", "model.safetensors"),
        *("model.safetensors.index.json", "preprocessor_config.json", "pytorch_model.bin"),
    ]

    server.requests.clear()
    warm, heavy_imports = in_new_process(["resnet18", *entries[1:]], server.url)
    assert warm == [[0, digest] for _, digest in cold]
    assert (server.requests, heavy_imports) == ([], [])


def test_a_missing_repository_and_a_missing_network(server, in_new_process):
    server.repositories = {"lab/empty": {"config.json": b"{}"}, "lab/bare": {"model.safetensors": b"."}}
    (unknown, empty, bare), _ = in_new_process(["lab/unknown", "lab/empty", "lab/bare"], server.url)
    assert "has no config.json" in bare[1]
    assert "lab/unknown does not exist" in unknown[1]
    assert "has no model.safetensors" in empty[1]
    with unreachable_url() as url:
        found, _ = in_new_process(["timm:resnet18.a*"], url)
    assert len(found) == 3
    for size, message in found:
        assert size is None
        assert "cannot be reached" in message
        assert "hf download timm/resnet18.a" in message


@pytest.fixture
def served(server, monkeypatch):
    """That server as this process's Hugging Face, with the client's pauses recorded and skipped."""
    server.pauses = []
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("time.sleep", server.pauses.append)
    files = {"model.safetensors": b"weights", "config.json": b"{}", "processor_config.json": b"{ }"}
    server.repositories = {"lab/one": files, "lab/two": files}
    return server


def busy(handler):
    handler.send_error(503)


def silent(handler):
    handler.rfile.read()  # until the client gives up


@pytest.mark.parametrize("failures", [[busy] * 3, [silent]], ids=["busy", "slow"])
def test_a_passing_failure_of_the_server_costs_no_model(failures, served, monkeypatch):
    monkeypatch.setattr(_repository, "FIRST_REPLY_S", 0.5)
    served.failures = list(failures)
    for name in served.repositories:
        weights = locate(spec_of(name), download=True)
        assert weights.sha256 == sha256(b"weights")
        assert weights.configs.keys() == {"config.json", "processor_config.json"}
    assert served.failures == []


def test_a_lasting_failure_costs_only_that_model(served):
    served.failures = [busy] * 100
    with pytest.raises(UnavailableError, match="answered 503"):
        locate(spec_of("lab/one"), download=True)
    served.failures = []
    assert locate(spec_of("lab/two"), download=True).sha256 == sha256(b"weights")


def test_no_network_is_not_waited_for(served, monkeypatch):
    def offline(*arguments, **options):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", offline)
    with pytest.raises(UnavailableError, match="cannot be reached"):
        locate(spec_of("lab/one"), download=True)
    assert served.pauses == []


def test_one_refused_connection_costs_no_model(served, monkeypatch):
    connect = socket.create_connection

    def refusing_once(*arguments, **options):
        monkeypatch.setattr(socket, "create_connection", connect)
        raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")

    monkeypatch.setattr(socket, "create_connection", refusing_once)
    assert locate(spec_of("lab/one"), download=True).sha256 == sha256(b"weights")
    assert served.pauses == [0.5]


def test_a_rate_limit_on_a_model_is_waited_out_aloud(served, caplog):
    def limited(handler):
        handler.send_response(429)
        handler.send_header("RateLimit", '"resolvers";r=0;t=290')
        handler.end_headers()

    served.failures = [limited]
    assert locate(spec_of("lab/one"), download=True).sha256 == sha256(b"weights")
    assert served.pauses == [290]
    assert "Trying again in 290 s." in caplog.text


def test_without_downloads_the_server_is_not_asked(served, monkeypatch):
    weights = locate(spec_of("lab/one"), download=True)
    served.requests.clear()
    assert locate(spec_of("lab/one"), download=False) == weights
    assert download_sizes([spec_of("lab/one"), spec_of("lab/two")], download=False) == [0, None]
    with pytest.raises(UnavailableError, match=r"downloads are off \(did you mean lab/one"):
        locate(spec_of("lab/onee"), download=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UnavailableError, match="HF_HUB_OFFLINE is set"):
        locate(spec_of("lab/two"), download=True)
    assert served.requests == []


def test_a_card_is_fetched_once_and_so_is_its_absence(served):
    served.repositories["lab/one"] = served.repositories["lab/one"] | MIT_CARD
    specs = [spec_of(name) for name in ("lab/one", "lab/two", f"{TINY}@hf:lab/one")]
    assert [locate(spec, download=True).licence for spec in specs] == ["mit", None, "mit"]
    served.requests.clear()
    assert [locate(spec, download=True).licence for spec in specs] == ["mit", None, "mit"]
    assert licences_of(specs, download=True) == ["mit", None, "mit"]
    assert served.requests == []


def test_a_licence_is_known_before_the_weights_are_fetched(served):
    served.repositories["lab/one"] = served.repositories["lab/one"] | MIT_CARD
    specs = [spec_of("lab/one")]
    assert (licences_of(specs, download=False), served.requests) == ([None], [])
    assert licences_of(specs, download=True) == licences_of(specs, download=False) == ["mit"]
    assert {path.rpartition("/")[2] for _, path in served.requests if "/resolve/" in path} == {"README.md"}


@pytest.mark.parametrize("again", ["an hour later", "for --commercial"])
def test_cached_weights_gain_their_card_and_do_not_wait_for_it_in_every_run(again, served, monkeypatch):
    served.repositories["lab/one"] = served.repositories["lab/one"] | MIT_CARD
    spec = spec_of("lab/one")
    (locate(spec, download=True).files[0].parent / "README.md").unlink()
    served.requests.clear()
    before = locate(spec, download=False)
    assert (before.licence, served.requests) == (None, [])

    served.failures = [busy]
    assert locate(spec, download=True) == locate(spec, download=True) == before
    assert served.requests == [("HEAD", f"/lab/one/resolve/{COMMIT}/README.md")]
    assert served.pauses == []

    if again == "an hour later":
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    else:
        assert licences_of([spec], download=True) == ["mit"]
    after = locate(spec, download=True)
    assert (after.licence, after.fingerprint) == ("mit", before.fingerprint)


def test_a_link_is_downloaded_once(tmp_path):
    model = tiny()
    content = saved(model.state_dict(), tmp_path / "tiny.pth").read_bytes()
    with Loopback() as server:
        entry = {"model": TINY, "url": server.add("a/checkpoint.pth", content, cuts=[1, 1000])}
        other = spec_of({"model": TINY, "url": server.add("b/checkpoint.pth", b"other")})
        assert download_size(spec_of(entry), download=False) is None
        with pytest.raises(UnavailableError, match="downloads are off"):
            loaded(entry)
        assert server.requests == []
        assert download_sizes([spec_of(entry), other], download=True) == [len(content), 5]
        assert_same_logits(loaded(entry, download=True), model)
        assert locate(other, download=True).sha256 == sha256(b"other")
        server.requests.clear()
        assert download_size(spec_of(entry), download=True) == 0
        assert locate(spec_of(entry), download=True).sha256 == sha256(content)
        assert server.requests == []


def test_a_dead_link_says_where_to_put_the_file(private_cache):
    with Loopback() as server, pytest.raises(UnavailableError) as failure:
        locate(spec_of({"name": "swav", "model": TINY, "url": f"{server.url}/gone.pth"}), download=True)
    cause, remedy = str(failure.value).splitlines()
    assert "404" in cause
    assert all(part in remedy for part in (str(private_cache / "weights"), "mirror"))
    assert "hub.path" not in remedy  # which table1, with its two hubs, refuses


def test_a_file_saved_where_the_advice_says_is_found():
    with Loopback() as server:
        spec = spec_of({"name": "swav", "model": TINY, "url": f"{server.url}/gone.pth"})
        with pytest.raises(UnavailableError) as failure:
            locate(spec, download=True)
    place = Path(str(failure.value).rpartition(" as ")[2].removesuffix("."))
    place.parent.mkdir(parents=True)
    place.write_bytes(b"weights")
    assert locate(spec, download=False).files == (place,)


def test_torchs_own_download_is_used_if_it_has_the_published_hash(tmp_path, monkeypatch):
    spec = spec_of("torchvision:resnet18")
    assert download_size(spec, download=False) == pytest.approx(46.8e6, rel=0.01)
    name = f"resnet18-{sha256(b'right')[:8]}.pth"
    monkeypatch.setattr(_locate, "release_of", lambda *names: Release(f"https://example.org/{name}"))
    file = tmp_path / "torch" / "hub" / "checkpoints" / name
    file.parent.mkdir(parents=True)
    file.write_bytes(b"right")
    assert locate(spec, download=False).files == (file,)
    file.write_bytes(b"wrong")
    with pytest.raises(UnavailableError):
        locate(spec, download=False)


def test_converted_models_come_from_the_named_folder(tmp_path):
    byol = parse_models(["ssl"], folder=tmp_path)[0]
    assert download_size(byol, download=True) is None
    with pytest.raises(UnavailableError, match=r"(?s)ssl-transfer.*/byol\.pth"):
        locate(byol, download=True)
    (tmp_path / "byol.pth").write_bytes(b"converted")
    assert locate(byol, download=False).sha256 == sha256(b"converted")


def test_another_revision_is_never_substituted(tmp_path):
    snapshot = tmp_path / "hub" / "models--timm--resnet18.a1_in1k" / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").write_bytes(b"other")
    with pytest.raises(UnavailableError, match="--revision 491b427b"):
        locate(parse_models(["small"])[0], download=False)


def test_the_fingerprint_covers_what_decides_the_features_and_no_more(file, monkeypatch):
    base = {"model": f"timm:resnet18@{file}"}
    changes = [
        *({"model": f"{name}@{file}"} for name in ("resnet34", "resnet18.tv_in1k", "torchvision:resnet18")),
        *({"prefix": "a"}, {"arguments": {"output_stride": 16}}, {"mean": 0}, {"std": 1}, {"size": 64}),
        *({"penultimate_layer": "conv1"}, {"classifier_layer": "none"}),
    ]
    keys = [fingerprint(base), *(fingerprint(base | change) for change in changes)]
    moved = file.with_name("moved.pth")
    moved.write_bytes(file.read_bytes())
    assert fingerprint({"model": f"timm:resnet18@{moved}", "name": "a", "label": "b"}) == keys[0]
    file.write_bytes(b"changed")
    keys.append(fingerprint(base))
    monkeypatch.setattr(_locate, "LAYER_RULE_VERSION", -1)
    keys.append(fingerprint(base))
    monkeypatch.setattr(_locate, "library_version", lambda name: "0")
    keys.append(fingerprint(base))
    assert len(set(keys)) == len(keys)


def test_a_file_is_hashed_again_only_when_it_changes(file, settled):
    assert [_file_hash.file_sha256(file) for _ in range(3)] == [sha256(b"weights")] * 3
    assert len(settled) == 1
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # until the clock has ticked
        file.write_bytes(b"changed")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert _file_hash.file_sha256(file) == sha256(b"changed")


def test_a_file_that_has_just_changed_is_not_remembered(file, private_cache, monkeypatch):
    monkeypatch.setattr(_file_hash, "SETTLED_NS", 10**12)
    _file_hash.file_sha256(file)
    assert list(private_cache.iterdir()) == []


def test_a_damaged_or_unwritable_entry_is_a_miss(file, settled, private_cache, monkeypatch):
    digest = _file_hash.file_sha256(file)
    (memo,) = private_cache.glob("*/facts/*")
    for damage in (b"", b"\xff", b"3", memo.read_bytes().replace(digest.encode(), b"0" * 64)):
        memo.write_bytes(damage)
        assert _file_hash.file_sha256(file) == digest
    monkeypatch.setenv("REST_REPRO_CACHE", str(file))
    assert _file_hash.file_sha256(file) == digest
