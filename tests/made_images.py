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
    return [image.name for image in sample.images]


def labels_of(images):
    return dict(zip(images.names, images.annotations.classes, strict=True))


def decoded(sampler, draw):
    """The pixels of `draw()`, replacing what does not decode, as the extractor does."""
    while True:
        pixels = []
        images = draw().images
        for image in images:
            try:
                pixels.append(np.asarray(image.decode()))
            except UnreadableImageError as error:
                sampler.reject(image, str(error))
        if len(pixels) == len(images):
            return pixels


def make_twins(root):
    """`faulty/` has every fault of an image folder at once, and `clean/` the same images as plain PNGs."""
    turned = Image.Exif()
    turned[0x0112] = 6
    for number in range(24):
        rgb = noise(number)
        grey, cut_out = rgb[..., 0], rgb[..., :1] > 99
        clean, extension, faulty = [
            (np.dstack([grey] * 3), "PNG", encoded(grey.astype(np.uint16) * 257)),
            (np.dstack([grey] * 3), "tiff", encoded((grey / 255).astype(np.float32), "TIFF")),
            (np.dstack([grey] * 3), "gif", encoded(grey, "GIF")),
            (rgb, "TIF", encoded(Image.fromarray(rgb).convert("CMYK"), "TIFF")),
            (rgb, "jpg", encoded(np.rot90(rgb).copy(), exif=turned)),
            (np.where(cut_out, 255, rgb), "png", encoded(np.dstack([rgb, np.uint8(255) * ~cut_out]))),
        ][number % 6]
        write(root / f"clean/{number % 2}/é{number}.png", encoded(clean))
        write(root / f"faulty/{number % 2}/e\u0301{number}.{extension}", faulty)
        write(root / f"faulty/{number % 2}/bad{number}.jpg", [b"", b"text", encoded(rgb)[:99]][number % 3])
    for name in (".hidden.png", ".cache/0/a.png", "__MACOSX/0/._a.png", "0/._a.png"):
        write(root / "faulty" / name, encoded(noise(99)))
    write(root / "faulty/0/notes.txt", "a stray document")
    (root / "faulty/empty").mkdir()
    (root / "faulty/0/loop").symlink_to(root / "faulty")
    write(root / "faulty/0/phone.HEIC", b"\0\0\0\x18ftypheic")
    # A bitmap whose header claims 400 million pixels.
    write(root / "faulty/1/huge.pbm", b"P4 20000 20000 " + bytes(9))
