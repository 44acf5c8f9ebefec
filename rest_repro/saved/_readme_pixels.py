"""The README's short version of `inputs.decode` and `inputs.fit`. A test compares their pixels."""

from rest_repro._records import Geometry

LIMITS = (
    "`read_image` gives the pixels that the model was measured on, also for 16-bit, transparent, palette, "
    "CMYK and rotated images. Colour TIFFs of 16 bits need tifffile, and HEIC needs pillow-heif's opener. "
    "TIFFs of floats in colour, or with bands beyond RGB and alpha, need `rest-predict`."
)
_PIXELS = '''\
def pixels_of(path):
    """A batch of one: resized, cropped to the centre, and scaled from 0 to 1."""
    image = read_image(path)
    {resize}
    image = image.resize(size, Image.Resampling.{interpolation})
    spare = (image.width - {width}, image.height - {height})
    left, top = (round(side / 2) if side > 0 else int(side / 2) for side in spare)
    image = image.crop((left, top, left + {width}, top + {height}))
    return np.ascontiguousarray(np.asarray(image, np.float32).transpose(2, 0, 1)[None]) / 255


def read_image(path):
    """Upright 8-bit RGB, with transparency on white."""
    content = Path(path).read_bytes()  # given a path, Pillow garbles some rotated TIFFs
    image, values = Image.open(BytesIO(content)), None
    # Pillow keeps only the high bytes of 16-bit colour.
    if image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B"):
        low = Image.open(BytesIO(content))
        low.tile = [tile._replace(args=f"{{low.mode}};16L") for tile in low.tile]
        values = 256 * np.asarray(image, np.uint16) + np.asarray(low)
    elif image.format == "TIFF" and image.mode in ("RGB", "RGBA") and image.tag_v2[258][0] > 8:
        import tifffile

        values = tifffile.imread(BytesIO(content), key=0)
        values = np.moveaxis(values, 0, -1) if image.tag_v2.get(284) == 2 else values
        values = values[..., : len(image.mode)]
    elif image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
    else:
        image.load()  # which turns a TIFF upright, and drops its tag
    orientation = image.getexif().get(274, 1)
    if values is not None:
        pixels = eight_bit(values if values.ndim == 2 else values[..., :3])
        if values.ndim == 2 and "transparency" in image.info:
            pixels[values == image.info["transparency"]] = 255
        elif image.mode == "RGBA":
            alpha = values[..., 3] * (255 / max(255, values[..., 3].max()))
            pixels = np.dstack([pixels, np.rint(alpha).astype(np.uint8)])
        image = Image.fromarray(pixels)
    layer, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    image.paste(layer, mask=layer)
    image.getexif()[274] = orientation
    return ImageOps.exif_transpose(image)


def eight_bit(values):
    """Scale by the range that the values were evidently stored in, or else stretch them."""
    whole, finite = values.dtype.kind in "iu", values[np.isfinite(values)]
    low, high = float(finite.min()), float(finite.max())
    values = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
    values = np.nan_to_num(values, nan=low, neginf=low, posinf=high)
    for step in (257, 256) if whole else (1 / 255,):  # an exact copy of an 8-bit image
        levels = np.rint(values / step)
        if low >= 0 and levels.max() <= 255 and np.allclose(levels * step, values, rtol=1e-6, atol=0):
            return levels.astype(np.uint8)
    tops = (255, 1023, 4095, 16383, 65535) if whole else (1, 255)
    top = next((top for top in tops if low >= 0 and high <= top), None)
    if low == high:
        return np.full(values.shape, round(255 * low / top) if top else 128, np.uint8)
    if top is None or (high - low) * 255 / top < 8:
        values, top = values - low, high - low
    return np.rint(values * (255 / top)).astype(np.uint8)'''


def pixel_code(geometry: Geometry) -> str:
    if isinstance(geometry.resize, int):
        resize = f"size = [int({geometry.resize} * side / min(image.size)) for side in image.size]"
    else:
        resize = f"size = {geometry.resize[::-1]}"
    height, width = geometry.size
    return _PIXELS.format(
        resize=resize, interpolation=geometry.interpolation.upper(), height=height, width=width
    )
