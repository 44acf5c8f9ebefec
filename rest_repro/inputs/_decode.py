"""Hash and decode image files, within a pixel limit."""

import functools
import hashlib
import importlib.util
import logging
import math
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from rest_repro._errors import UnreadableImageError
from rest_repro._records import LazyImage
from rest_repro.inputs._pixels import array_to_rgb, orientation, to_rgb, upright

# Part of every digest. Raise it whenever a rule here or in _pixels changes some image's pixels.
DECODER_VERSION = 1
MAX_PIXELS = 250_000_000
_TOO_LARGE = f"it is past the limit of {MAX_PIXELS:,} pixels"
MAX_DEEP_BYTES = 400_000_000  # of colour past 8 bits, which is held whole while it is scaled
HEIF_EXTENSIONS = (".heic", ".heif", ".hif")
IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".jp2", ".j2k", ".tga", *HEIF_EXTENSIONS),
)
# Content decides the format, so the list keeps a disguised EPS file away from Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF", "TGA")
_HEIC_SIGNATURE = re.compile(rb"....ftyp(hei|hev)", re.DOTALL)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_settings_lock = threading.Lock()
_saved_settings: list[tuple[int | None, bool]] = []  # one entry for each thread that is decoding

# Pillow's warning about our own limit only repeats the reason that we give.
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)
# So does its error about the number of bands, once for every file.
logging.getLogger("PIL.TiffImagePlugin").addFilter(lambda record: "samples per pixel" not in str(record.msg))


class MissingImageError(UnreadableImageError):
    """A file that is not there, which says nothing about its format."""


def new_digest(content: bytes = b"") -> "hashlib._Hash":
    return hashlib.sha256(b"decoder %d\n" % DECODER_VERSION + content)


@functools.cache
def reads_heif() -> bool:
    """Whether the HEIF plug-in is installed. Asking registers it."""
    if importlib.util.find_spec("pillow_heif") is None:
        return False
    importlib.import_module("pillow_heif").register_heif_opener()
    return True


def file_image(path: Path, name: str) -> LazyImage:
    """Hash a file now, and decode it when asked."""
    with _opened(path) as file:
        _check_head(file)
        digest = _file_digest(file)
    return LazyImage(name, digest, functools.partial(_decode_unchanged, path, digest), path)


def decode_file(path: Path) -> Image.Image:
    """The pixels of `file_image`, without its hash."""
    with _opened(path) as file:
        _check_head(file)
        return decode(file)


def _check_head(file: BufferedReader) -> None:
    head = file.read(12)
    if not head:
        raise UnreadableImageError("the file is empty")
    if _HEIC_SIGNATURE.match(head) and not reads_heif():
        raise UnreadableImageError("HEIC needs the plug-in pillow-heif")


def _decode_unchanged(path: Path, digest: str) -> Image.Image:
    with _opened(path) as file:
        image = decode(file)
        if _file_digest(file) != digest:
            raise UnreadableImageError("the file changed while it was being used")
    return image


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    try:
        # Opening a pipe or a device could wait for ever.
        if not path.is_file():
            raise MissingImageError("there is no such file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise UnreadableImageError(f"the file cannot be read ({error.strerror})") from error


def _file_digest(file: BufferedReader) -> str:
    file.seek(0)
    return hashlib.file_digest(file, new_digest).hexdigest()


def check_size(*sides: int) -> None:
    if math.prod(sides) > MAX_PIXELS:
        raise UnreadableImageError(_TOO_LARGE)
    if 0 in sides:
        raise UnreadableImageError("it has no pixels")


@contextmanager
def decoding() -> Iterator[None]:
    """Within this, Pillow's global limits are ours, and any decoder's error is an UnreadableImageError."""
    with _settings_lock:
        _saved_settings.append((Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES))
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = MAX_PIXELS, False
    try:
        yield
    except (UnreadableImageError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImageError(_TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImageError("it is not an image in a known format") from error
    except Exception as error:
        raise UnreadableImageError(f"it cannot be decoded ({error or type(error).__name__})") from error
    finally:
        with _settings_lock:  # The last thread to finish puts back what the first one found.
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = _saved_settings.pop()


def decode(file: BinaryIO) -> Image.Image:
    """The first frame of an encoded image, as 8-bit upright RGB."""
    with decoding():
        try:
            image = _open(file)
        except Image.UnidentifiedImageError:
            file.seek(0)
            if file.read(4) not in _TIFF_SIGNATURES:
                raise
            return _deep_tiff(file)
        check_size(*image.size)
        # Pillow keeps only the high byte of 16-bit colour, which leaves a 12-bit photograph nearly black.
        if image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B"):
            return _deep_png(file, image.size, len(image.mode))
        if isinstance(image, TiffImagePlugin.TiffImageFile) and _is_deep_colour(image):
            return _deep_tiff(file)
        return to_rgb(image)


def _open(file: BinaryIO) -> ImageFile.ImageFile:
    Image.init()
    reads_heif()
    return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


def _deep_png(file: BinaryIO, size: tuple[int, int], bands: int) -> Image.Image:
    width, height = size
    _check_deep(2 * width * height * bands)
    values = np.empty((height, width, bands, 2), np.uint8)
    # Read as little-endian, the same file yields the bytes that Pillow otherwise drops.
    for place, order in enumerate("BL"):
        image = _open(file)
        image.tile = [tile._replace(args=f"{image.mode};16{order}") for tile in image.tile]
        for band in range(bands):
            values[..., band, place] = np.asarray(image.getchannel(band))
        tag = orientation(image)
    del image
    return upright(array_to_rgb(values.view(">u2")[..., 0]), tag)


def _check_deep(size: int) -> None:
    if size > MAX_DEEP_BYTES:
        raise UnreadableImageError(
            f"it is past the limit of {MAX_DEEP_BYTES // 10**6} MB for colour of more than 8 bits"
        )


def _is_deep_colour(image: TiffImagePlugin.TiffImageFile) -> bool:
    if image.mode not in ("RGB", "RGBA") or image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (8,))[0] <= 8:
        return False
    import tifffile

    return image.tag_v2.get(TiffImagePlugin.COMPRESSION, 1) in tifffile.TIFF.DECOMPRESSORS


def _deep_tiff(file: BinaryIO) -> Image.Image:
    """16-bit colour, float colour and float64 TIFFs, which Pillow reads in part or not at all."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        check_size(page.imagewidth, page.imagelength)
        if page.samplesperpixel > 4 and page.photometric != tifffile.PHOTOMETRIC.RGB:
            raise UnreadableImageError(
                f"it has {page.samplesperpixel} bands, and none is tagged as red, green or blue"
            )
        if page.axes not in ("YX", "YXS", "SYX") or page.photometric not in (1, 2):
            raise UnreadableImageError("it is a TIFF that is neither grey nor RGB")
        _check_deep(page.nbytes)
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        used = np.atleast_3d(values)[..., : _used_bands(page)]
        return upright(array_to_rgb(used), int(page.tags.valueof("Orientation", 1)))


def _used_bands(page: Any) -> int:
    """Grey or RGB, and the next band only if it is tagged as alpha: it may well be infrared."""
    return (1 if page.samplesperpixel < 3 else 3) + any(page.extrasamples[:1])


def main_colours(path: Path, max_pixels: int) -> float:
    """How many colours fill 95% of an image, which JPEG's noise hardly changes. Infinite if not decoded."""
    with suppress(UnreadableImageError), _opened(path) as file, decoding():
        if math.prod((image := _open(file)).size) <= max_pixels:
            pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST)).reshape(64 * 64, -1)
            counts = np.sort(np.unique(pixels, axis=0, return_counts=True)[1])
            return int((counts.cumsum() > 0.05 * len(pixels)).sum())
    return math.inf


def band_notes(path: Path) -> list[str]:
    """Says so if this file is a TIFF with bands that the models do not see."""
    import tifffile

    with suppress(UnreadableImageError), _opened(path) as file, decoding(), tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if page.samplesperpixel > _used_bands(page) and page.photometric in (1, 2):
            fate = "The models take grey or RGB, so these are skipped"
            if page.samplesperpixel <= 4 or page.photometric == tifffile.PHOTOMETRIC.RGB:
                fate = f"The models see the first {_used_bands(page)}"
            return [f"TIFFs such as {path.name} have {page.samplesperpixel} bands. {fate}."]
    return []
