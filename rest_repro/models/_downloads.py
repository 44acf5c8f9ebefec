"""What some models have left to download, in words."""

from collections.abc import Sequence

from rest_repro._progress import human_size
from rest_repro.inputs import counted
from rest_repro.models._locate import download_sizes
from rest_repro.models._spec import ModelSpec


def describe_downloads(specs: Sequence[ModelSpec], *, download: bool) -> str:
    """The number of models and what is left to download, in a few words."""
    count = counted(len(specs), "model")
    absent = [size for size in download_sizes(specs, download=download) if size != 0]
    if not absent:
        return f"{count}, nothing to download"
    known = [size for size in absent if size is not None]
    size = human_size(sum(known)) if known else "size unknown"
    if 0 < len(known) < len(absent):
        size += f", and {len(absent) - len(known)} of unknown size"
    return f"{count}, {len(absent)} {'to download' if download else 'not on this machine'} ({size})"
