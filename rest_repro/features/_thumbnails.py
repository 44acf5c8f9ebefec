"""Thumbnails of the sampled images: grey ones to find near-copies by, and a few in colour for the report."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from rest_repro._errors import UnreadableImageError
from rest_repro._files import digest_of
from rest_repro._records import LazyImage
from rest_repro._store import Entry, Store
from rest_repro.features._alignment import SIDE
from rest_repro.features._samples import Samples
from rest_repro.features._threads import map_ahead, usable_cores
from rest_repro.inputs import ImageSet

_VERSION = 1
_EXAMPLE_SIDE = 112
_PREVIEW_SIZE, _PREVIEW_ROWS, _PREVIEWS_IN_A_ROW = (72, 72), 12, 6


class Thumbnails:
    """Made as the models decode the images, so that no image is decoded for this alone."""

    def __init__(self, cache: Path) -> None:
        self._store = Store("thumbnails", cache)
        self._grey: dict[str, bytes] = {}
        self._previews: dict[str, str] = {}

    def watch(self, samples: Samples) -> list[LazyImage]:
        """The samples' images, which leave a thumbnail here when they are decoded."""
        self._samples, target = samples, samples.sets.get("target")
        self._shown = _shown(target) if target else {}
        self._coloured = {image.digest for images in self._shown.values() for image in images}
        self._order = (
            [image.digest for image in target.images] if target and samples.labels is not None else []
        )
        self._compared = set(self._order)
        return [replace(image, decode=partial(self._decode, image)) for image in samples.images]

    def added(self) -> Samples:
        """The samples, with the thumbnails of their target."""
        if not self._shown:
            return replace(self._samples, without=None)
        key = digest_of(_VERSION, self._order, sorted(self._coloured))
        if not (entry := self._store.read(key)):
            entry = self._complete()
            self._store.offer(key, *entry)
        return replace(
            self._samples,
            without=None,
            thumbnails=[row.tobytes() for row in entry.arrays["grey"]] or None,
            previews={
                heading: [entry.header[image.digest] for image in images if image.digest in entry.header]
                for heading, images in self._shown.items()
            },
        )

    def _complete(self) -> Entry:
        """Decode the images whose features were all in the cache."""

        def decode(image: LazyImage) -> None:
            with suppress(UnreadableImageError):  # its plug-in was removed since
                self._decode(image)

        missing = {image.digest: image for image in self._samples.images if self._is_wanted(image)}
        list(map_ahead(decode, missing.values(), usable_cores(), 2 * usable_cores()))
        grey = b"".join(self._grey.get(digest, bytes(SIDE**2)) for digest in self._order)
        return Entry(self._previews, {"grey": np.frombuffer(grey, np.uint8).reshape(-1, SIDE**2)})

    def _is_wanted(self, image: LazyImage) -> bool:
        made = self._previews if image.digest in self._coloured else self._grey
        return image.digest not in made and (image.digest in self._coloured or image.digest in self._compared)

    def _decode(self, image: LazyImage) -> Image.Image:
        picture = image.decode()
        if self._is_wanted(image):
            self._grey[image.digest] = _grey(picture)
            if image.digest in self._coloured:
                self._previews[image.digest] = _jpeg(ImageOps.pad(picture, _PREVIEW_SIZE, color="white"))
        return picture


def picture_of(image: LazyImage) -> str:
    """A JPEG file in base64, large enough to judge a label by."""
    picture = image.decode()
    scale = _EXAMPLE_SIDE / max(picture.size)
    return _jpeg(
        picture.resize((max(1, round(scale * picture.width)), max(1, round(scale * picture.height))))
    )


def _jpeg(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "JPEG")
    return base64.b64encode(file.getvalue()).decode()


def grey_thumbnails(samples: Samples) -> list[bytes]:
    """Those of the role "data". Embedding makes none where there is nothing to learn, as from one class."""
    if samples.thumbnails:
        return [samples.thumbnails[row] for row in samples.rows["data"]]
    images, cores = samples.images_of("data"), usable_cores()
    return list(map_ahead(lambda image: _grey(image.decode()), images, cores, 2 * cores))


def _grey(picture: Image.Image) -> bytes:
    return picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3).convert("L").tobytes()


def _shown(target: ImageSet) -> dict[str, list[LazyImage]]:
    """A few images of each of the first classes or labels, or the lowest and highest of a regression."""
    known, rows = target.annotations, target.annotations.labelled_rows()
    members: dict[str, list[int]] = defaultdict(list)
    if known.task == "regression" and rows:
        rising = [rows[place] for place in np.argsort(known.targets(rows))]
        members |= {"lowest": rising[:_PREVIEWS_IN_A_ROW], "highest": rising[-_PREVIEWS_IN_A_ROW:]}
    elif rows:
        targets = known.targets(rows)
        for number, name in enumerate(known.target_names[:_PREVIEW_ROWS]):
            members[name] = np.compress(
                targets[:, number] if targets.ndim > 1 else targets == number, rows
            ).tolist()
    members["without a label"] = sorted(set(range(len(target.images))) - set(rows))
    # In the order of their content, so that a class's second folder or its masks show as well.
    by_content = {
        name: sorted((target.images[row] for row in some), key=lambda image: image.digest)
        for name, some in members.items()
    }
    return {name: images[:_PREVIEWS_IN_A_ROW] for name, images in by_content.items() if images}


def thumbnails_of_arrays(matrices: Sequence[NDArray[np.float32]]) -> list[bytes] | None:
    """In place of pixels, random projections of all the models' features, which keep their correlations."""
    if sum(matrix.shape[1] for matrix in matrices) < 16:  # in so few dimensions, chance makes close pairs
        return None
    generator, projected = np.random.default_rng(0), np.zeros((len(matrices[0]), SIDE**2))
    for matrix in matrices:
        directions = generator.normal(size=(matrix.shape[1], SIDE**2))
        # One column of a larger scale would leave every row close to those that agree in it.
        spreads = matrix.std(axis=0)
        if widest := np.quantile(spreads, 0.75, method="lower"):
            directions *= widest / np.maximum(spreads, widest)[:, None]
        part = matrix @ directions - matrix.mean(axis=0, dtype=np.float64) @ directions
        projected += part / (part.std() or 1)
    levels = 128 + 32 * projected / (projected.std() or 1)
    return [row.tobytes() for row in levels.clip(0, 255).astype(np.uint8)]
