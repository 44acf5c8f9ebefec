"""A file of encoded images with a table in front, so that any one is read and checked in two seeks."""

import io
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

from PIL.Image import Image

from rest_repro._errors import UnavailableError, UnreadableImageError
from rest_repro._files import atomic_write
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import decode, new_digest

_ENTRY = struct.Struct("<QQI")  # offset, length, CRC-32


def write_pack(path: Path, images: Sequence[bytes]) -> None:
    offset = _ENTRY.size * len(images)
    with atomic_write(path) as file:
        for image in images:
            file.write(_ENTRY.pack(offset, len(image), zlib.crc32(image)))
            offset += len(image)
        file.writelines(images)


def read_packed(path: Path, row: int) -> bytes | None:
    """One image's bytes, or None if the pack is absent or damaged."""
    try:
        with path.open("rb") as file:
            file.seek(row * _ENTRY.size)
            offset, length, checksum = _ENTRY.unpack(file.read(_ENTRY.size))
            if not 0 < offset <= path.stat().st_size - length:
                return None
            file.seek(offset)
            content = file.read(length)
    except (OSError, struct.error):
        return None
    return content if zlib.crc32(content) == checksum else None


def packed_picture(path: Path, row: int, name: str) -> LazyImage:
    def read() -> bytes:
        content = read_packed(path, row)
        if content is None:
            raise UnavailableError(f"{path} was removed or damaged during this run. Run again to mend it.")
        return content

    def decode_again() -> Image:
        return decode(io.BytesIO(read()))

    if not (content := read()):
        raise UnreadableImageError("the row holds no image")
    return LazyImage(name, new_digest(content).hexdigest(), decode_again)
