import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from made_images import decoded, encoded, noise, write
from PIL import Image, ImageFile, ImageOps, PngImagePlugin
from reading import read

from rest_repro._errors import InputError, UnreadableImageError
from rest_repro.inputs import Sampler, _decode
from rest_repro.inputs._decode import decode, file_image

RGB = noise(0)
GREY = RGB[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)


def pixels(content):
    image = decode(io.BytesIO(content))
    assert image.mode == "RGB"
    return np.asarray(image)


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, photometric="rgb" if values.ndim == 3 else "minisblack", **options)
    return buffer.getvalue()


def huge_tiff():
    """Only its header says that it has 9,000 x 9,000 pixels of 16-bit colour."""
    buffer = io.BytesIO(tiff(RGB.astype(np.uint16)))
    with tifffile.TiffFile(buffer) as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(9000)
    return buffer.getvalue()


def raw_png(width, height, depth, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def colour_png_16(values):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    return raw_png(values.shape[1], values.shape[0], 16, rows)


SAME_PICTURE = {
    "grey": (encoded(GREY), GREY_AS_RGB),
    "palette": (encoded(Image.fromarray(GREY).convert("P"), "GIF"), GREY_AS_RGB),
    "one bit": (encoded(GREY > 127), (GREY_AS_RGB > 127) * 255),
    "CMYK": (encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "16-bit": (encoded(GREY.astype(np.uint16) * 257), GREY_AS_RGB),
    "16-bit by shifting": (encoded(GREY.astype(np.uint16) << 8), GREY_AS_RGB),
    "16-bit and dark": (encoded((GREY // 64).astype(np.uint16) * 257), GREY_AS_RGB // 64),
    "16-bit big-endian": (tiff(GREY.astype(np.uint16) * 257, byteorder=">"), GREY_AS_RGB),
    "8 bits in 16": (encoded(GREY.astype(np.uint16)), GREY_AS_RGB),
    "12 bits in 16": (encoded(np.rint(GREY * (4095 / 255)).astype(np.uint16)), GREY_AS_RGB),
    "32-bit": (tiff(GREY.astype(np.int32) * 257), GREY_AS_RGB),
    "float 0..1": (tiff((GREY / 255).astype(np.float32)), GREY_AS_RGB),
    "float 0..255": (tiff(GREY.astype(np.float32)), GREY_AS_RGB),
    "float64": (tiff(GREY / 255), GREY_AS_RGB),
    "float colour": (tiff((RGB / 255).astype(np.float32)), RGB),
    "colour planes": (tiff(np.moveaxis(RGB / 255, -1, 0), planarconfig="separate"), RGB),
    "16-bit colour TIFF": (tiff(RGB.astype(np.uint16) * 257, compression="zlib"), RGB),
    "12-bit colour TIFF": (tiff(np.rint(RGB * (4095 / 255)).astype(np.uint16)), RGB),
    "16-bit colour PNG": (colour_png_16(RGB.astype(np.uint16) * 257), RGB),
    "12-bit colour PNG": (colour_png_16(np.rint(RGB * (4095 / 255))), RGB),
    "WebP": (encoded(RGB, "WEBP", lossless=True), RGB),
    "animation": (encoded(RGB, save_all=True, append_images=[Image.fromarray(noise(1))]), RGB),
}


@pytest.mark.parametrize("kind", SAME_PICTURE)
def test_every_pixel_format_gives_its_8_bit_twin(kind):
    content, expected = SAME_PICTURE[kind]
    np.testing.assert_array_equal(pixels(content), expected)


@pytest.mark.parametrize(
    "values",
    [
        GREY.astype(np.float32) * 1e-5,
        GREY.astype(np.float32) / 200,
        GREY.astype(np.float32) * 40 - 1000,
        GREY.astype(np.int16) - 1000,
        GREY.astype(np.uint16) + 65_000,
        (GREY > 127).astype(np.uint16),
        np.where(GREY < 9, np.nan, GREY * 1e6).astype(np.float32),
    ],
)
def test_an_odd_range_is_stretched_and_never_blank(values):
    result = pixels(tiff(values))[..., 0]
    assert (result.min(), result.max()) == (0, 255)
    assert np.corrcoef(result.ravel(), GREY.ravel())[0, 1] > 0.8


def test_transparency_is_composited_on_white():
    alpha = np.array([[0, 128, 255]], np.uint8)
    black = np.zeros_like(alpha)
    for layers in ([black, alpha], [black, black, black, alpha]):
        assert pixels(encoded(np.dstack(layers)))[0, :, 1].tolist() == [255, 127, 0]
    for image in (Image.fromarray(alpha), Image.fromarray(alpha).convert("P")):
        assert pixels(encoded(image, transparency=0))[0, :, 1].tolist() == [255, 128, 255]
    deep = alpha.astype(np.uint16) * 257
    assert pixels(encoded(deep, transparency=0))[0, :, 1].tolist() == [255, 128, 255]
    assert pixels(tiff(np.dstack([black, black, black, deep])))[0, :, 1].tolist() == [255, 127, 0]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_orientation_is_turned_upright_once(kind):
    for tag in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = tag
        content = encoded(RGB, kind, exif=exif)
        result = pixels(content)
        assert result.shape == ((16, 12, 3) if tag > 4 else (12, 16, 3))
        np.testing.assert_array_equal(result, ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


def test_damaged_metadata_costs_no_image():
    np.testing.assert_array_equal(pixels(encoded(RGB, exif=b"Exif\0\0nonsense")), RGB)


@pytest.mark.parametrize(
    "content",
    [
        encoded(noise(0, (64, 64, 3)), "JPEG")[:-900],
        encoded(RGB)[:200],
        b"<html>Not found</html>",
        b"II*\0nonsense",
        encoded(RGB, "EPS"),
        tiff(np.full((4, 4), np.nan, np.float32)),
    ],
    ids=["JPEG", "PNG", "page", "TIFF", "EPS", "NaN"],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damage_is_refused_whatever_pillow_was_told(content, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(UnreadableImageError):
        pixels(content)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("side", "refused"), [(15_000, False), (16_000, True), (60_000, True)])
def test_the_pixel_limit_is_applied_before_decoding(side, refused, monkeypatch):
    def load(image):
        raise OSError("decoding began")

    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", load)
    before = Image.MAX_IMAGE_PIXELS
    with pytest.raises(UnreadableImageError, match="250,000,000 pixels" if refused else "decoding began"):
        pixels(raw_png(side, side, 8, b""))
    assert before == Image.MAX_IMAGE_PIXELS


def test_a_digest_follows_content_and_decoder_but_not_names(tmp_path, monkeypatch):
    def digest(name, content):
        return file_image(write(tmp_path / name, content), name).digest

    first = digest("a.png", encoded(RGB))
    assert digest("b.png", encoded(RGB)) == first
    assert digest("a.png", encoded(noise(1))) != first
    monkeypatch.setattr(_decode, "DECODER_VERSION", -1)
    assert digest("a.png", encoded(RGB)) != first


def test_a_file_changed_after_hashing_is_not_decoded_under_its_old_digest(tmp_path):
    image = file_image(write(tmp_path / "a.bmp", encoded(RGB, "BMP")), "a.bmp")
    write(tmp_path / "a.bmp", encoded(noise(1), "BMP"))
    with pytest.raises(UnreadableImageError, match="changed"):
        image.decode()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_fourth_band_that_is_not_alpha_is_dropped_and_said(tmp_path, dtype):
    bands = np.dstack([RGB, GREY // 9]).astype(dtype) * dtype(np.iinfo(dtype).max // 255)
    content = tiff(bands, extrasamples=["unspecified"])
    np.testing.assert_array_equal(pixels(content), RGB)
    notes = read(write(tmp_path / "a.tif", content).parent).notes
    assert notes == ["TIFFs such as a.tif have 4 bands. The models see the first 3."]


def test_thirteen_bands_get_one_message(tmp_path, caplog):
    for name in "ab":
        bands = noise(0, (9, 9, 13)).astype(np.uint16)
        tifffile.imwrite(tmp_path / f"{name}.tif", bands, photometric="minisblack", planarconfig="contig")
    sampler = Sampler(read(tmp_path))
    with pytest.raises(InputError, match="it has 13 bands"):
        decoded(sampler, lambda: sampler.random(2, 0))
    assert caplog.messages == []


@pytest.mark.parametrize("content", [raw_png(9000, 9000, 16, b""), huge_tiff()], ids=["PNG", "TIFF"])
def test_deep_colour_past_its_limit_is_refused_before_decoding(content):
    with pytest.raises(UnreadableImageError, match="for colour of more than 8 bits"):
        pixels(content)


def test_a_large_16_bit_image_is_scaled_without_copies_in_floats():
    content = encoded(np.tile(np.arange(4000, dtype=np.uint16), (4000, 1)), compress_level=0)
    tracemalloc.start()
    try:
        assert decode(io.BytesIO(content)).getextrema()[0] == (0, 249)
        assert tracemalloc.get_traced_memory()[1] < 5 * 4000**2
    finally:
        tracemalloc.stop()
