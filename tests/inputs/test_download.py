import hashlib
import random
import socket
import subprocess
import sys

import pytest
from loopback import unreachable_url

from rest_repro import _download
from rest_repro._download import ATTEMPTS, fetch, remote_size
from rest_repro._errors import UnavailableError

CONTENT = random.Random(0).randbytes(50_000)


def abandon(server, destination):
    """Leave the first 1,000 bytes of a download behind."""
    url = server.add("file", CONTENT, cuts=[1000] + [0] * ATTEMPTS)
    with pytest.raises(UnavailableError, match="resume"):
        fetch(url, destination)
    assert not destination.exists()
    return url


def test_follows_a_redirect_checks_the_sum_and_fetches_once(server, tmp_path):
    url = server.add("link", redirect=server.add("file", CONTENT))
    sums = {"sha256_prefix": hashlib.sha256(CONTENT).hexdigest()[:8], "md5": hashlib.md5(CONTENT).hexdigest()}
    for _ in range(2):
        assert fetch(url, tmp_path / "new" / "file", **sums).read_bytes() == CONTENT
    assert len(server.requests) == 2


def test_cut_connections_cost_no_byte_twice(server, tmp_path):
    url = server.add("file", CONTENT, cuts=[3000] * (ATTEMPTS + 2), statuses=[503])
    assert fetch(url, tmp_path / "file").read_bytes() == CONTENT
    assert server.bytes_sent == len(CONTENT)


def test_a_later_run_resumes(server, tmp_path):
    url = abandon(server, tmp_path / "file")
    assert fetch(url, tmp_path / "file").read_bytes() == CONTENT
    assert server.requests[-1] == ("file", "bytes=1000-")


@pytest.mark.parametrize("size", [500, 50_000])
def test_a_file_that_changed_meanwhile_starts_again(server, tmp_path, size):
    url = abandon(server, tmp_path / "file")
    server.add("file", CONTENT[::-1][:size])
    assert fetch(url, tmp_path / "file").read_bytes() == CONTENT[::-1][:size]


def test_a_kill_after_the_last_byte_is_finished(server, tmp_path):
    (tmp_path / "file.part").write_bytes(CONTENT)
    assert fetch(server.add("file", CONTENT), tmp_path / "file").read_bytes() == CONTENT
    assert server.bytes_sent == 0


def test_a_host_without_ranges_starts_again(server, tmp_path):
    url = server.add("file", CONTENT, cuts=[1000], ranges=False)
    assert fetch(url, tmp_path / "file").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"statuses": [404]}, "404"),
        ({"statuses": [403]}, "login"),
        ({"content": b"Sign in", "content_type": "text/html; charset=utf-8"}, "web page"),
        ({"content": b"\n<!DOCTYPE html><html>"}, "web page"),
    ],
)
def test_a_dead_link_fails_at_once(server, tmp_path, behaviour, message):
    with pytest.raises(UnavailableError, match=message):
        fetch(server.add("file", **behaviour), tmp_path / "file")
    assert len(server.requests) == 1
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize("check", ["sha256_prefix", "md5"])
def test_a_wrong_checksum_keeps_nothing(server, tmp_path, check):
    with pytest.raises(UnavailableError, match="checksum"):
        fetch(server.add("file", CONTENT), tmp_path / "file", **{check: "0000"})
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 100


@pytest.mark.usefixtures("server")
def test_no_network(tmp_path):
    with unreachable_url() as url:
        with pytest.raises(UnavailableError, match="Check the network"):
            fetch(f"{url}/file", tmp_path / "file")
        assert remote_size(url) is None


def test_a_refused_connection_is_tried_again_briefly(server, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(_download, "FIRST_PAUSE", 0.5)
    monkeypatch.setattr(_download.time, "sleep", pauses.append)
    with unreachable_url() as url, pytest.raises(UnavailableError, match="refused"):
        fetch(f"{url}/file", tmp_path / "file")
    assert pauses == [0.5, 1]


def test_a_host_whose_name_cannot_be_looked_up_is_not_tried_again(server, tmp_path, monkeypatch):
    lookups = []

    def offline(host, *arguments, **options):
        lookups.append(host)
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", offline)
    with pytest.raises(UnavailableError, match="Check the network"):
        fetch(server.add("file", CONTENT), tmp_path / "file")
    assert len(lookups) == 1


def test_remote_size(server):
    assert remote_size(server.add("a", CONTENT)) == len(CONTENT)
    assert remote_size(server.add("b", CONTENT, ranges=False)) == len(CONTENT)
    assert remote_size(server.add("c", statuses=[503])) is None
    assert remote_size(f"{server.url}/absent") is None


def test_two_processes_download_once(server, tmp_path):
    url = server.add("file", CONTENT, cuts=[1000] * 10)
    code = "import sys, pathlib, rest_repro._download as d; d.fetch(sys.argv[1], pathlib.Path(sys.argv[2]))"
    processes = [subprocess.Popen([sys.executable, "-c", code, url, tmp_path / "file"]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert server.bytes_sent == len(CONTENT)
