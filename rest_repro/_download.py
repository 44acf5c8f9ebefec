"""Fetch files from hosts other than Hugging Face: resumable, checked, and safe in two processes."""

import hashlib
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import httpx2
from filelock import FileLock

from rest_repro._errors import UnavailableError
from rest_repro._progress import progress
from rest_repro._retry import BUSY, first_line, retried

_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, ValueError, ImportError)  # the last two: a proxy's setting
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head)", re.IGNORECASE)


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
            _complete(url, partial, version)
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
    # A one-byte GET, because signed storage links often refuse HEAD.
    with suppress(UnavailableError, *_FAILURES), _get(url, "0-0", timeout=3) as response:
        _check(url, response)
        return _full_size(response)
    return None


def _complete(url: str, partial: Path, version: Path) -> None:
    """Keep trying for as long as the download gets further."""
    while True:
        before = _size(partial)
        try:
            return retried(url, lambda: _append(url, partial, version))
        except _FAILURES as error:
            if _size(partial) <= before:
                raise UnavailableError(
                    f"Cannot download {url} ({first_line(error)}). Check the network; a new run resumes it."
                ) from error


def _get(url: str, byte_range: str | None, timeout: float = 30) -> AbstractContextManager[httpx2.Response]:
    # Byte positions must be those of the file, not of a compressed copy.
    headers = {"Accept-Encoding": "identity", "User-Agent": "rest-repro"}
    if byte_range:
        headers["Range"] = f"bytes={byte_range}"
    limits = httpx2.Timeout(timeout, connect=min(timeout, 10))
    return httpx2.stream("GET", url, headers=headers, follow_redirects=True, timeout=limits)


def _check(url: str, response: httpx2.Response) -> None:
    status = f"{response.status_code} {response.reason_phrase}".strip()
    if response.status_code in BUSY:
        raise httpx2.HTTPStatusError(status, request=response.request, response=response)
    if response.status_code not in (200, 206):
        raise UnavailableError(f"{url} answered {status}: the link is dead or needs a login.")
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise _web_page(url)


def _web_page(url: str) -> UnavailableError:
    return UnavailableError(f"{url} gave a web page in place of the file. Open it in a browser to see why.")


def _append(url: str, partial: Path, version: Path) -> None:
    """Add what `partial` lacks. `version` holds the host's name for the edition that it began with."""
    start = _size(partial)
    with _get(url, f"{start}-" if start else None) as response:
        if start and response.status_code == 416:
            if _full_size(response) == start:
                return
            partial.unlink()
            raise httpx2.ReadError("the file has changed")
        _check(url, response)
        size = _full_size(response)
        edition = f"{size} {response.headers.get('ETag') or response.headers.get('Last-Modified')}".encode()
        continues = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if response.status_code == 200:
            start = 0
        elif not continues or not version.is_file() or version.read_bytes() != edition:
            partial.unlink(missing_ok=True)
            raise httpx2.ReadError("the file has changed")
        with partial.open("ab" if start else "wb") as file, progress(partial.stem, size, "B") as bar:
            version.write_bytes(edition)
            bar.update(start)
            for chunk in response.iter_raw():
                if file.tell() == 0 and _WEB_PAGE.match(chunk):
                    raise _web_page(url)
                file.write(chunk)
                bar.update(len(chunk))
    if size is not None and _size(partial) < size:
        raise httpx2.ReadError("the answer was short")


def _full_size(response: httpx2.Response) -> int | None:
    header = "Content-Length" if response.status_code == 200 else "Content-Range"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
