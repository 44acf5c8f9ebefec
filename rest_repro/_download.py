"""Fetch files from hosts other than Hugging Face: resumable, checked, and safe in two processes."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from rest_repro._errors import UnavailableError
from rest_repro._progress import progress

if TYPE_CHECKING:
    import httpx

ATTEMPTS = 5  # in a row, without one new byte
FIRST_PAUSE = 0.5  # seconds; doubles after each fruitless attempt
_BUSY = {408, 429, 500, 502, 503, 504}
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head)", re.IGNORECASE)


class _Interrupted(Exception):
    """A failure that another attempt may get past."""

    attempts = ATTEMPTS


class _Refused(_Interrupted):
    """The host may be restarting, but more likely it is down."""

    attempts = 3


def fetch(url: str, destination: Path, *, sha256_prefix: str | None = None, md5: str | None = None) -> Path:
    """Download `url` unless `destination` exists. It appears only once it is whole and checked."""
    if destination.is_file():
        return destination
    partial = destination.with_name(f"{destination.name}.part")
    version = destination.with_name(f"{destination.name}.version")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(destination.with_name(f"{destination.name}.lock")):
            if destination.is_file():
                return destination
            _persist(url, partial, version)
            version.unlink(missing_ok=True)
            verify(partial, url, sha256=sha256_prefix, md5=md5)
            partial.replace(destination)
    except OSError as error:
        raise UnavailableError(
            f"Cannot write {destination} ({error.strerror}). Make room, or set REST_REPRO_CACHE elsewhere."
        ) from error
    return destination


def verify(path: Path, source: str, **checksums: str | None) -> None:
    """Discard a downloaded file unless each given hash of it, such as `md5=`, starts as it should."""
    for algorithm, prefix in checksums.items():
        if prefix and not _digest(path, algorithm).startswith(prefix.lower()):
            path.unlink()
            raise UnavailableError(
                f"The file from {source} has the wrong checksum, so it was discarded. "
                "Try again; if that fails too, the host has changed the file."
            )


def remote_size(url: str) -> int | None:
    """The size of a remote file in bytes, or None if its host does not say within a few seconds."""
    try:
        # A one-byte GET, because signed storage links often refuse HEAD.
        with _get(url, {"Range": "bytes=0-0"}, timeout=3) as response:
            _check(url, response)
            return _full_size(response)
    except (UnavailableError, _Interrupted):
        return None


def _persist(url: str, partial: Path, version: Path) -> None:
    """Try again for as long as the download gets further, and a few times when it does not."""
    furthest, failures = _size(partial), 0
    while True:
        try:
            return _append(url, partial, version)
        except _Interrupted as error:
            failures = 0 if _size(partial) > furthest else failures + 1
            furthest = max(furthest, _size(partial))
            if failures >= error.attempts:
                raise UnavailableError(
                    f"The download of {url} keeps failing ({error}). Check the network; a new run resumes it."
                ) from error
            if failures:
                time.sleep(FIRST_PAUSE * 2 ** (failures - 1))


@contextmanager
def _get(url: str, headers: Mapping[str, str], timeout: float = 30) -> Iterator[httpx.Response]:
    import httpx

    try:
        with httpx.stream(
            "GET",
            url,
            # Byte positions must be those of the file, not of a compressed copy.
            headers={"Accept-Encoding": "identity", "User-Agent": "rest-repro", **headers},
            follow_redirects=True,
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
        ) as response:
            yield response
    except (httpx.ReadError, httpx.WriteError, httpx.ReadTimeout, httpx.RemoteProtocolError) as error:
        raise _Interrupted(str(error) or "the connection was cut") from error
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if isinstance(error, httpx.ConnectError) and "refused" in str(error):
            raise _Refused(error) from error
        raise UnavailableError(f"Cannot reach {url} ({error}). Check the network.") from error


def _check(url: str, response: httpx.Response) -> None:
    status = f"{response.status_code} {response.reason_phrase}".strip()
    if response.status_code in _BUSY:
        raise _Interrupted(status)
    if response.status_code not in (200, 206):
        raise UnavailableError(f"{url} answered {status}: the link is dead or needs a login.")
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise _web_page(url)


def _web_page(url: str) -> UnavailableError:
    return UnavailableError(f"{url} gave a web page in place of the file. Open it in a browser to see why.")


def _append(url: str, partial: Path, version: Path) -> None:
    """Add what `partial` lacks. `version` holds the host's name for the edition that it began with."""
    start = _size(partial)
    with _get(url, {"Range": f"bytes={start}-"} if start else {}) as response:
        if start and response.status_code == 416:
            if _full_size(response) == start:
                return
            partial.unlink()
            raise _Interrupted("the file has changed")
        _check(url, response)
        size = _full_size(response)
        edition = f"{size} {response.headers.get('ETag') or response.headers.get('Last-Modified')}".encode()
        continues = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if response.status_code == 200:
            start = 0
        elif not continues or not version.is_file() or version.read_bytes() != edition:
            partial.unlink(missing_ok=True)
            raise _Interrupted("the file has changed")
        with partial.open("ab" if start else "wb") as file, progress(partial.stem, size, "B") as bar:
            version.write_bytes(edition)
            bar.update(start)
            for chunk in response.iter_raw():
                if file.tell() == 0 and _WEB_PAGE.match(chunk):
                    raise _web_page(url)
                file.write(chunk)
                bar.update(len(chunk))
    if size is not None and _size(partial) < size:
        raise _Interrupted("the answer was short")


def _full_size(response: httpx.Response) -> int | None:
    header = "Content-Length" if response.status_code == 200 else "Content-Range"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
