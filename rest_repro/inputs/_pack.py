"""A file of byte strings with a table in front, so that any one is read and checked in two seeks.

To open a file and read one small item of a hundred, an Arrow file takes about 5 times as long, and a zip 15.
"""

import io
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

from rest_repro._errors import FatalError, UnreadableImageError
from rest_repro._files import atomic_write
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import decode, new_digest

_ENTRY = struct.Struct("<QQI")  # offset, length, CRC-32


def write_pack(path: Path, items: Sequence[bytes]) -> None:
    offset = _ENTRY.size * len(items)
    with atomic_write(path) as file:
        for item in items:
            file.write(_ENTRY.pack(offset, len(item), zlib.crc32(item)))
            offset += len(item)
        file.writelines(items)


def read_packed(path: Path, row: int) -> bytes | None:
    """One item's bytes, or None if the pack is absent or damaged."""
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


def packed_image(path: Path, row: int, name: str) -> LazyImage:
    def read() -> bytes:
        content = read_packed(path, row)
        if content is None:
            raise FatalError(f"{path} was removed or damaged during this run. Run again to mend it.")
        return content

    if not (content := read()):
        raise UnreadableImageError("the row holds no image")
    return LazyImage(name, new_digest(content).hexdigest(), lambda: decode(io.BytesIO(read())))
