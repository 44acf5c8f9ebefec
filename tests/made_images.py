"""Made-up images, and ways to look at what a set yields."""

import io

import numpy as np
from PIL import Image

from rest_repro._errors import UnreadableImageError


def noise(seed, shape=(12, 16, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def encoded(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, kind, **options)
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def make_files(root, names):
    """A different small image under each name."""
    for seed, name in enumerate(names):
        write(root / name, encoded(noise(seed)))
    return root


def class_names(sizes, prefix=""):
    return [f"{prefix}{label}/{number}.png" for label, size in sizes.items() for number in range(size)]


def names_of(sample):
    return [picture.name for picture in sample.pictures]


def labels_of(images):
    return dict(zip(images.names, images.labels, strict=True))


def decoded(sampler, draw):
    """The pixels of `draw()`, replacing what does not decode, as the extractor does."""
    while True:
        pixels = []
        pictures = draw().pictures
        for picture in pictures:
            try:
                pixels.append(np.asarray(picture.decode()))
            except UnreadableImageError as error:
                sampler.reject(picture, str(error))
        if len(pixels) == len(pictures):
            return pixels
