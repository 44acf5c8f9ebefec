"""The schema of `conf/target/*.yaml` and `conf/source/*.yaml`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

KINDS = ("named", "group", "folder", "folders", "digits", "photos", "none")
SPLITS = ("train", "test", "all")
MEASURES = ("top1", "mean_per_class", "map11")


@dataclass
class DataSpec:
    """Where a set of images comes from. docs/data.md explains every field."""

    name: str = ""
    kind: str = "named"
    path: str | None = None
    split: str = "train"  # every official split but test; "all" is SFDA's protocol
    each: list[str] = field(default_factory=list)  # the targets of a group
    classes: int | None = None  # as documented; an opened set counts its own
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
    label_column: str | None = "label"
    train_splits: list[str] = field(default_factory=lambda: ["train"])
    test_splits: list[str] = field(default_factory=lambda: ["test"])
    row_groups: int = 0  # above 0: no labels, and only this many row groups are fetched at a time


def chosen_splits(split: str, train: Sequence[str], test: Sequence[str] = ("test",)) -> list[str]:
    """The set's own splits for which `train`, `test` or `all` stands."""
    return {"train": [*train], "test": [*test], "all": [*train, *test]}[split]


def location(spec: DataSpec) -> Path | None:
    """The spec's path with `~` expanded, which a shell does not do after `=`."""
    return Path(spec.path).expanduser() if spec.path else None
