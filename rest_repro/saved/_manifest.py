"""The files of a model folder, and what its manifest records."""

from dataclasses import dataclass
from typing import Literal

from rest_repro._folders import FolderKind
from rest_repro._options import Task
from rest_repro._records import Preprocessing

MODEL_FOLDER = FolderKind("model folder", "pretrained_model", 2)
CONFIG, WEIGHTS, HEAD = "config.json", "model.safetensors", "head.safetensors"
PROCESSOR, README, ONNX = "preprocessor_config.json", "README.md", "model.onnx"

Library = Literal["timm", "torchvision", "transformers"]
Pooling = Literal["flatten", "first_token", "mean_channels_last", "mean_channels_first"]


@dataclass(frozen=True)
class FeatureSource:
    """Where a separate head reads the backbone: a layer's input, or else the backbone's output."""

    pooling: Pooling
    layer: str | None = None
    call: int = 0  # of a layer that runs more than once
    output: str | None = None  # the field of a transformers model's output


@dataclass(frozen=True)
class Header:
    """What every version records."""

    format_version: int
    task: Task
    library: Library


@dataclass(frozen=True)
class Manifest(Header):
    """All that opening a folder needs, beside its library's own files."""

    output_names: tuple[str, ...]
    preprocessing: Preprocessing
    calibrated: bool
    licence: str | None
    separate_head: FeatureSource | None  # None where the head is the library's own classifier
    interpolate_pos_encoding: bool  # for a transformers model that runs at another size than its own
