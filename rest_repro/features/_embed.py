"""The embed stage: run each model over the samples, through the cache."""

from collections.abc import Sequence

from rest_repro._records import LazyImage
from rest_repro.features._embeddings import Embeddings
from rest_repro.features._execution import Execution
from rest_repro.features._extractor import Extractor, UnreadableImagesError
from rest_repro.features._locate import Failure, Located, model_boundary
from rest_repro.features._model import EmbeddedModel
from rest_repro.features._pixels import PixelStore
from rest_repro.features._samples import Samples
from rest_repro.features._shards import FeatureShards
from rest_repro.features._thumbnails import Thumbnails


def embed(samples: Samples, located: Located, execution: Execution, *, verify: bool = True) -> Embeddings:
    """Each model's features of the samples. A model that fails is left out, with the cause.

    Args:
        verify: Whether to read the cached features, and make those that are damaged or evicted again.
            Without it, loading them may raise `FeaturesMissingError`.
    """
    with PixelStore(execution.cache) as pixels:
        preprocess = samples.settings.preprocess
        extractors = [Extractor(*model, preprocess, execution, pixels) for model in located.models]
        failures, thumbnails = dict(located.failures), Thumbnails(execution.cache)
        while True:
            try:
                embedded = _embed_each(extractors, thumbnails.watch(samples), failures, verify)
            except UnreadableImagesError as error:
                # Only decoding shows a broken file. It gives way to the next image, for every model.
                assert samples.without
                samples = samples.without(error.reasons)
            else:
                return Embeddings(thumbnails.added(), embedded, failures, execution.dtype)


def evict(embeddings: Embeddings, execution: Execution) -> None:
    """Free the cache of a finished target's features, if they are more than `keep_features` allows."""
    target = embeddings.samples.sets.get("target")
    if target is None or execution.keeps(len(target)):
        return
    for model in embeddings.entries:
        if model.key:
            FeatureShards(execution.cache, model.key).evict([image.digest for image in target.images])


def _embed_each(
    extractors: Sequence[Extractor], images: Sequence[LazyImage], failures: dict[str, Failure], verify: bool
) -> list[EmbeddedModel]:
    embedded = []
    for turn, extractor in enumerate(extractors):
        if extractor.spec.name in failures:
            continue
        with model_boundary(extractor.spec.name, failures):
            extractor.extract(images, later=extractors[turn + 1 :], verify=verify)
            embedded.append(extractor.embedded(images))
        extractor.release()
    return embedded
