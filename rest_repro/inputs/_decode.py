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
MAX_DEEP_BYTES = 400_000_000  # of colour past 8 bits, which is held whole while it is scaled
_LOOKED_AT_PIXELS = 10_000_000
HEIF_EXTENSIONS = (".heic", ".heif", ".hif")
IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".jp2", ".j2k", ".tga", *HEIF_EXTENSIONS),
)
# Content decides the format, so the list keeps a disguised EPS file away from Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF", "TGA")
_HEIC_SIGNATURE = re.compile(rb"....ftyp(hei|hev)", re.DOTALL)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Pillow's warning about our own limit only repeats the reason that we give.
warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)
# So does its error about the number of bands, once for every file.
logging.getLogger("PIL.TiffImagePlugin").addFilter(lambda record: "samples per pixel" not in str(record.msg))


class MissingImageError(UnreadableImageError):
    """A file that is not there, which says nothing about its format."""


def new_digest(content: bytes = b"") -> "hashlib._Hash":
    digest = hashlib.sha256(b"decoder %d\n" % DECODER_VERSION)
    digest.update(content)
    return digest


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
        head = file.read(12)
        if not head:
            raise UnreadableImageError("the file is empty")
        if _HEIC_SIGNATURE.match(head) and not reads_heif():
            raise UnreadableImageError("HEIC needs the plug-in pillow-heif")
        digest = _file_digest(file)
    return LazyImage(name, digest, functools.partial(_decode_unchanged, path, digest), path)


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
        raise _too_large()
    if 0 in sides:
        raise UnreadableImageError("it has no pixels")


def _too_large() -> UnreadableImageError:
    return UnreadableImageError(f"it is past the limit of {MAX_PIXELS:,} pixels")


class _PillowSettings:
    """Holds Pillow's global limits at our values while any thread decodes, then puts them back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = MAX_PIXELS, False
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = self._saved


_PILLOW_SETTINGS = _PillowSettings()


@contextmanager
def decoding() -> Iterator[None]:
    """Within this, whatever a damaged image makes a decoder raise is an UnreadableImageError."""
    try:
        with _PILLOW_SETTINGS:
            yield
    except (UnreadableImageError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large() from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImageError("it is not an image in a known format") from error
    except Exception as error:
        raise UnreadableImageError(f"it cannot be decoded ({error or type(error).__name__})") from error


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
    return Image.open(file, formats=_known_formats())


@functools.cache
def _known_formats() -> tuple[str, ...]:
    Image.init()
    reads_heif()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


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


def has_few_colours(path: Path) -> bool:
    """Whether a file looks like a mask. A large one is not decoded to find out."""
    with suppress(UnreadableImageError), _opened(path) as file, decoding():
        image = _open(file)
        if image.format != "JPEG" and math.prod(image.size) <= _LOOKED_AT_PIXELS:
            return image.convert("RGB" if len(image.getbands()) > 1 else "I").getcolors(32) is not None
    return False


def band_notes(path: Path) -> list[str]:
    """Says so if this file is a TIFF with bands that the models do not see."""
    import tifffile

    with suppress(UnreadableImageError), _opened(path) as file, decoding(), tifffile.TiffFile(file) as tiff:
        bands, used = tiff.pages.first.samplesperpixel, _used_bands(tiff.pages.first)
        if bands > used and tiff.pages.first.photometric in (1, 2):
            readable = bands <= 4 or tiff.pages.first.photometric == tifffile.PHOTOMETRIC.RGB
            fate = (
                f"The models see the first {used}"
                if readable
                else "The models take grey or RGB, so these are skipped"
            )
            return [f"TIFFs such as {path.name} have {bands} bands. {fate}."]
    return []
