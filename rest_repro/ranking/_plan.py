"""Say what weights a run needs, and get them."""

from collections.abc import Sequence

from rest_repro import models
from rest_repro._errors import RestError
from rest_repro._progress import human_size


def describe_downloads(specs: Sequence[models.ModelSpec], *, download: bool) -> str:
    """The number of models and what is left to download, in a few words."""
    sizes = models.download_sizes(specs, download=download)
    count = f"{len(specs)} model{'s' * (len(specs) != 1)}"
    absent = [size for size in sizes if size != 0]
    if not absent:
        return f"{count}, nothing to download"
    known = [size for size in absent if size is not None]
    size = human_size(sum(known)) if known else "size unknown"
    if 0 < len(known) < len(absent):
        size += f", and {len(absent) - len(known)} of unknown size"
    return f"{count}, {len(absent)} {'to download' if download else 'not on this machine'} ({size})"


def locate_all(
    specs: Sequence[models.ModelSpec], *, download: bool
) -> tuple[list[tuple[models.ModelSpec, models.Weights]], dict[str, str]]:
    """The weights that can be had, and why the others cannot."""
    located, failures = [], {}
    for spec in specs:
        try:
            located.append((spec, models.locate(spec, download=download)))
        except RestError as error:
            failures[spec.name] = str(error)
    return located, failures
