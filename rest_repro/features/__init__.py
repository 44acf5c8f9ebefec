"""From models and images to features: draw the samples, embed them with each model, save them."""

from rest_repro.features._arrays import embed_arrays
from rest_repro.features._draws import Draw, JointSampling, recalled_data, recalled_pair
from rest_repro.features._embed import (
    Located,
    drop_features,
    embed_hub,
    imagenet_accuracy,
    locate_hub,
    model_boundary,
)
from rest_repro.features._embedded import Embedded, EmbeddedModel
from rest_repro.features._execution import Execution, exact_float32
from rest_repro.features._extractor import Extractor, ModelError, UnreadableImages
from rest_repro.features._head import Head
from rest_repro.features._pace import Pace, architecture_latency, pace_of
from rest_repro.features._pixels import PIXEL_FILE_BYTES, PixelStore
from rest_repro.features._samples import ROLES, SAMPLING_SETTINGS, Samples, Sampling, resampled
from rest_repro.features._saved import (
    EMBEDDINGS_FOLDER,
    check_replaceable,
    holds_embeddings,
    is_saved,
    read_embedded,
    read_saved,
    save_embedded,
)
from rest_repro.features._threads import map_ahead, usable_cores
