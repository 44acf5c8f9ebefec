import hashlib
import random
import socket
import subprocess
import sys

import pytest
from loopback import Loopback, unreachable_url

from rest_repro._download import fetch, remote_size
from rest_repro._errors import UnavailableError
from rest_repro._retry import ATTEMPTS

CONTENT = random.Random(0).randbytes(50_000)


def abandon(server, destination):
    """Leave the first 1,000 bytes of a download behind."""
    url = server.add("file", CONTENT, cuts=[1000] + [0] * 2 * ATTEMPTS)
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


def test_a_refused_connection_is_tried_again_briefly(pauses, tmp_path):
    with unreachable_url() as url, pytest.raises(UnavailableError, match="refused"):
        fetch(f"{url}/file", tmp_path / "file")
    assert pauses == [0.5, 1]


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"RateLimit": '"api";r=0;t=290'}, 290),
        ({"RateLimit": '"api";r=10;t=290'}, 0.5),
        ({"Retry-After": "soon"}, 0.5),
    ],
)
def test_a_rate_limit_is_waited_out_aloud(server, pauses, tmp_path, monkeypatch, caplog, headers, pause):
    monkeypatch.setattr("time.time", lambda: 100)
    url = server.add("file", CONTENT, statuses=[429], error_headers=headers)
    assert fetch(url, tmp_path / "file").read_bytes() == CONTENT
    assert pauses == [pause]
    assert f"429 Too Many Requests. Trying again in {pause} s." in caplog.text


@pytest.mark.parametrize(("headers", "expected"), [({}, [0.5, 1, 2, 4]), ({"Retry-After": "86400"}, [])])
def test_a_host_that_stays_busy_is_given_up(server, pauses, tmp_path, headers, expected):
    with pytest.raises(UnavailableError, match="503"):
        fetch(server.add("file", statuses=[503] * 99, error_headers=headers), tmp_path / "file")
    assert pauses == expected


def test_a_host_that_is_always_cut_and_has_no_ranges_is_given_up(server, tmp_path):
    with pytest.raises(UnavailableError, match="Check the network"):
        fetch(server.add("file", CONTENT, cuts=[1000, 500] * 20, ranges=False), tmp_path / "file")


def test_a_socks_proxy_is_used(tmp_path, monkeypatch):
    with Loopback(socks=True) as proxy, unreachable_url() as url:
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5"))
        proxy.add("file", CONTENT)
        assert fetch(f"{url}/file", tmp_path / "file").read_bytes() == CONTENT
        monkeypatch.setitem(sys.modules, "socksio", None)
        assert remote_size(f"{url}/file") is None
        with pytest.raises(UnavailableError, match="socksio"):
            fetch(f"{url}/file", tmp_path / "again")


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
    url = server.add("file", CONTENT, cuts=[1000] * 2)
    code = "import sys, pathlib, rest_repro._download as d; d.fetch(sys.argv[1], pathlib.Path(sys.argv[2]))"
    processes = [subprocess.Popen([sys.executable, "-c", code, url, tmp_path / "file"]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert server.bytes_sent == len(CONTENT)
