"""The sample and embed stages: from images and models to `Embeddings`, which can be saved and resampled."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rest_repro.features._architecture import FeatureShape, architecture_latency, feature_shape
from rest_repro.features._device_check import mismatch
from rest_repro.features._embed import embed, evict
from rest_repro.features._embeddings import (
    Embeddings,
    check_replaces,
    first_conflict,
    read_embeddings,
    read_saved,
    save_embeddings,
)
from rest_repro.features._execution import Execution, exact_float32
from rest_repro.features._extractor import Extractor, FeaturesMissingError, ModelError, UnreadableImagesError
from rest_repro.features._leaks import copied_from
from rest_repro.features._limits import allows_channels_last, is_out_of_memory
from rest_repro.features._locate import Failure, Located, locate_models, model_boundary, published_card
from rest_repro.features._model import EmbeddedModel
from rest_repro.features._pixels import PIXEL_FILE_BYTES, PixelStore
from rest_repro.features._replacing import check_replaceable, saved_in
from rest_repro.features._resample import resample
from rest_repro.features._sample import sample, sample_jointly
from rest_repro.features._samples import PAIR, ROLES, SAMPLING_SETTINGS, Samples
from rest_repro.features._saved import (
    EMBEDDINGS_FOLDER,
    add_accuracies,
    holds_embeddings,
    is_saved,
    read_accuracies,
)
from rest_repro.features._threads import map_ahead, usable_cores
from rest_repro.features._thumbnails import picture_of

if TYPE_CHECKING:
    from rest_repro.features._device import free_memory
    from rest_repro.features._engine import Engine

_WITH_TORCH = {"Engine": "_engine", "free_memory": "_device"}


def __getattr__(name: str) -> Any:
    """These import torch, so they are exported on first use."""
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_WITH_TORCH[name]}"), name)
