"""The schema of `conf/target/*.yaml` and `conf/source/*.yaml`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rest_repro._options import ReadOptions

HUB_PREFIX = "hf:"
KINDS = ("named", "group", "folder", "folders", "digits", "photos", "none")
SPLITS = ("train", "test", "all")
MEASURES = ("top1", "mean_per_class", "map11")


@dataclass(kw_only=True)
class DataSpec(ReadOptions):
    """Where a set of images comes from. docs/data.md explains every field."""

    name: str = ""
    kind: str = "named"
    path: str | None = None
    split: str = "train"  # every official split but test; "all" is SFDA's protocol
    each: list[str] = field(default_factory=list)  # the targets of a group
    classes: int | None = None  # as documented; an opened set counts its own
    train_images: int | None = None  # likewise, for the plan
    test_images: int | None = None
    measure: str = "top1"  # of accuracy, when ground truth is measured

    layout: str | None = None  # a torchvision layout; without one, `path` is a plain folder of images
    archives: list[dict[str, str]] = field(default_factory=list)  # url, and perhaps md5, into, inner
    archive_bytes: int | None = None

    mirror: str | None = None  # a Hugging Face data set of parquet files
    revision: str = "main"
    mirror_bytes: int | None = None
    mirror_note: str = ""  # how the mirror differs from the original
    prefer_mirror: bool = False
    image_column: str = "image"
    label_column: Any = "label"  # a user's table may have several
    train_splits: list[str] = field(default_factory=lambda: ["train"])
    test_splits: list[str] = field(default_factory=lambda: ["test"])
    row_groups: int = 0  # above 0: no labels, and only this many row groups are fetched at a time

    @property
    def reading(self) -> ReadOptions:
        """For a user's own images."""
        options = ReadOptions(**self.only(ReadOptions))
        # The mirrors' default is no choice of the user's, and a column of that name is found anyway.
        return replace(options, label_column=None) if self.label_column == DataSpec.label_column else options


def chosen_splits(split: str, train: Sequence[str], test: Sequence[str] = ("test",)) -> list[str]:
    """The set's own splits for which `train`, `test` or `all` stands."""
    return {"train": [*train], "test": [*test], "all": [*train, *test]}[split]


def documented_images(spec: DataSpec) -> int | None:
    """The size of the spec's split, as its publisher gives it."""
    sizes = [getattr(spec, f"{part}_images") for part in chosen_splits(spec.split, ["train"])]
    return None if None in sizes else sum(sizes)


def location(spec: DataSpec) -> Path | None:
    """The spec's path with `~` expanded, which a shell does not do after `=`."""
    return Path(spec.path).expanduser() if spec.path else None
