"""The parquet files of a Hugging Face data set: their list, and reads of whole files or parts."""

import io
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rest_repro._download import fetch, read_bytes
from rest_repro._errors import UnavailableError


@dataclass(frozen=True)
class Shard:
    """One parquet file at a fixed commit."""

    repository: str
    commit: str
    file: str
    size: int
    sha256: str | None

    def in_split(self, split: str) -> bool:
        """Whether it is named like `data/train-00000-of-00008.parquet` or `train/0000.parquet`."""
        return re.search(rf"(^|[/_-]){re.escape(split)}([/.]|[-_]\d)", self.file) is not None

    def download(self, destination: Path) -> Path:
        return fetch(self._url(), destination, sha256_prefix=self.sha256, headers=_headers())

    def read(self, span: range) -> bytes:
        return read_bytes(self._url(), span, headers=_headers())

    def _url(self) -> str:
        return f"{_endpoint()}/datasets/{self.repository}/resolve/{self.commit}/{quote(self.file)}"


def list_shards(repository: str, revision: str) -> list[Shard]:
    url = f"{_endpoint()}/api/datasets/{repository}/revision/{quote(revision, safe='')}?blobs=true"
    answer = read_bytes(url, headers=_headers())
    try:
        listing = json.loads(answer)
        shards = [
            Shard(repository, listing["sha"], f["rfilename"], f["size"], (f.get("lfs") or {}).get("sha256"))
            for f in listing["siblings"]
            if f["rfilename"].endswith(".parquet")
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UnavailableError(f"{url} did not give a list of files. Check HF_ENDPOINT.") from error
    return sorted(shards, key=lambda shard: shard.file)


def _endpoint() -> str:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise UnavailableError("HF_HUB_OFFLINE is set, so its mirror was not asked.")
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _headers() -> dict[str, str]:
    token = os.environ.get("HF_TOKEN")
    return {"Authorization": f"Bearer {token}"} if token else {}


class RemoteFile(io.RawIOBase):
    """A shard as a seekable file, each read of which is one range request."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._shard.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        span = range(self._position, min(self._position + len(buffer), self._shard.size))
        buffer[: len(span)] = self._shard.read(span) if span else b""
        self._position += len(span)
        return len(span)
