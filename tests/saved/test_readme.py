"""A saved README reads images as the ranking does, and shows a user's text as text."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from made_images import encoded, noise, write
from markdown_it import MarkdownIt
from PIL import Image, ImageOps
from saved_models import readme_code

from rest_repro._records import Geometry
from rest_repro.inputs import fit
from rest_repro.inputs._decode import decode
from rest_repro.saved import write_model
from rest_repro.saved._readme_pixels import pixel_code

RGB, RGBA, GREY = noise(0), noise(1, (12, 16, 4)), noise(2, (12, 16))
TURNED = Image.Exif()
TURNED[274] = 6


def deep(bits, bands=None):
    return np.random.default_rng(bits).integers(0, 2**bits, (12, 16, bands or 1), np.uint16).squeeze()


def deep_png(values):
    """Pillow cannot write 16-bit colour."""
    height, width, bands = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


ROTATED = {"extratags": [(274, "H", 1, 6)]}
FILES = {
    "jpeg": encoded(RGB, "JPEG"),
    "grey": encoded(GREY),
    "one bit": encoded(GREY > 99),
    "rgba": encoded(RGBA),
    "grey with alpha": encoded(RGBA[..., :2]),
    "a transparent colour": encoded(RGB, transparency=tuple(RGB[0, 0].tolist())),
    "palette": encoded(Image.fromarray(RGB).quantize(9)),
    "transparent palette": encoded(Image.fromarray(RGB).quantize(9), "GIF", transparency=2),
    "webp with alpha": encoded(RGBA, "WEBP"),
    "cmyk": encoded(Image.fromarray(RGB).convert("CMYK"), "JPEG"),
    "rotated jpeg": encoded(RGB, "JPEG", exif=TURNED),
    "rotated tiff": tiff(RGB, **ROTATED),
    "rotated 16-bit png": encoded(deep(16), exif=TURNED),
    "rotated 16-bit tiff": tiff(deep(16), **ROTATED),
    "rotated 16-bit colour tiff": tiff(deep(12, 3), **ROTATED),
    **{f"grey of {bits} bits": encoded(deep(bits)) for bits in (2, 8, 10, 12, 14, 16)},
    "a dark 8-bit copy": encoded(GREY // 20 * np.uint16(257)),
    "a shifted 8-bit copy": encoded(GREY * np.uint16(256)),
    "a narrow range": encoded(deep(6) + 30000),
    "one level": encoded(np.full((12, 16), 3000, np.uint16)),
    "16-bit with a transparent level": encoded(deep(12), transparency=int(deep(12)[0, 0])),
    "big-endian": tiff(deep(12), byteorder=">"),
    "signed": tiff(deep(12).astype(np.int16) - 1000),
    "floats": tiff((deep(12) / 4095).astype(np.float32)),
    "floats with gaps": tiff(np.where(GREY > 200, np.nan, deep(12) - 99.5).astype(np.float32)),
    "12-bit colour png": deep_png(deep(12, 3)),
    "16-bit rgba png": deep_png(deep(16, 4)),
    "16-bit grey png with alpha": deep_png(deep(16, 2)),
    "12-bit colour tiff": tiff(deep(12, 3), compression="zlib"),
    "16-bit rgba tiff": tiff(deep(16, 4)),
    "16-bit planar tiff": tiff(deep(16, 3).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
}


def pixel_functions(geometry):
    exec(
        pixel_code(geometry),
        scope := {"np": np, "Image": Image, "ImageOps": ImageOps, "Path": Path, "BytesIO": io.BytesIO},
    )
    return scope


@pytest.mark.parametrize("kind", FILES)
def test_it_decodes_as_the_ranking_does(kind, tmp_path):
    (tmp_path / "image").write_bytes(FILES[kind])
    found = pixel_functions(Geometry((8, 8), 8))["read_image"](tmp_path / "image")
    np.testing.assert_array_equal(found, decode(io.BytesIO(FILES[kind])))


@pytest.mark.parametrize(
    "geometry",
    [
        Geometry((32, 32), 37),
        Geometry((32, 32), 27, "lanczos"),
        Geometry((20, 32), (20, 32), "bilinear"),
        Geometry((20, 32), (23, 37), "nearest"),
    ],
)
def test_it_resizes_and_crops_as_the_ranking_does(geometry, tmp_path):
    pixels_of = pixel_functions(geometry)["pixels_of"]
    for height, width in [(50, 50), (9, 200), *((41, width) for width in range(30, 60))]:
        pixels = noise(0, (height, width, 3))
        found = np.rint(255 * pixels_of(write(tmp_path / "image", encoded(pixels))))[0].transpose(1, 2, 0)
        np.testing.assert_array_equal(found, fit(Image.fromarray(pixels), geometry))


@pytest.mark.parametrize("start", ["# a", "1. a", "- a", "> a", "    a", "```python"])
def test_a_users_text_stays_text(start, tiny, tmp_path):
    about = [start, "<img src=x> *a* _b_ a_b __c__ [d](e) `f` ~~g~~ &amp; \\<h>", "\n```python\n1/0\n```"]
    write_model(replace(tiny(), output_names=["<b>", "```", '"."']), tmp_path, about)
    tokens = MarkdownIt().enable("strikethrough").parse((tmp_path / "README.md").read_text(encoding="utf-8"))
    assert tokens[3].type == "paragraph_open"
    shown = [(part.type, part.content) for part in tokens[4].children]
    assert shown == [("text", " ".join(" ".join(about).split()))]
    assert readme_code(tmp_path)["names"] == ["<b>", "```", '"."']
