"""The parquet files of a Hugging Face data set: their list, and reads of whole files or parts."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from rest_repro._errors import RestError, UnavailableError
from rest_repro._retry import first_line, retried


class ParquetShard(NamedTuple):
    """One parquet file at a fixed commit."""

    repository: str
    commit: str
    file: str
    size: int
    sha256: str | None

    def in_split(self, split: str) -> bool:
        """Whether it is named like `data/train-00000-of-00008.parquet` or `train/0000.parquet`."""
        return re.search(rf"(^|[/_-]){re.escape(split)}([/.]|[-_]\d)", self.file) is not None

    def download(self, folder: Path) -> Path:
        from huggingface_hub import hf_hub_download

        from rest_repro._download import verify

        # Without a network, opening fails at once, where a download would keep trying.
        self.open().close()
        path = hf_hub_download(
            self.repository, self.file, repo_type="dataset", revision=self.commit, local_dir=folder
        )
        verify(Path(path), self.repository, sha256=self.sha256)
        return Path(path)

    def open(self) -> IO[bytes]:
        """A seekable file, each read of which fetches only the bytes that it asks for."""
        from huggingface_hub import HfFileSystem

        path = f"datasets/{self.repository}@{self.commit}/{self.file}"
        return retried(self.repository, lambda: HfFileSystem().open(path, size=self.size, cache_type="none"))


def list_shards(repository: str, revision: str) -> list[ParquetShard]:
    from huggingface_hub import HfApi

    ask = partial(HfApi().dataset_info, repository, revision=revision, files_metadata=True, timeout=10)
    with reading(repository):
        listing = retried(repository, ask)
    return sorted(
        ParquetShard(repository, str(listing.sha), f.rfilename, f.size or 0, f.lfs.sha256 if f.lfs else None)
        for f in listing.siblings or []
        if f.rfilename.endswith(".parquet")
    )


@contextmanager
def reading(repository: str) -> Iterator[None]:
    """Within this, whatever the network, the site or a damaged file raises is an UnavailableError."""
    try:
        yield
    except Exception as error:  # huggingface_hub passes on the errors of whichever HTTP library it uses
        if isinstance(error, RestError | MemoryError) or getattr(error, "errno", None):  # our own disk's
            raise
        raise UnavailableError(
            f"Cannot read {repository} on Hugging Face ({first_line(error)}). "
            "Check the network and HF_ENDPOINT."
        ) from error
