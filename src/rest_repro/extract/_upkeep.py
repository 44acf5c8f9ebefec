"""See the cache's size, and clear it."""

import shutil
from contextlib import suppress

from rest_repro._files import cache_root

_COMPUTED = ("features", "measurements", "fingerprints", "truth")
_DOWNLOADED = ("weights", "datasets")


def cache_usage() -> dict[str, int]:
    """Bytes in each part of the cache."""
    usage = dict.fromkeys(_COMPUTED + _DOWNLOADED, 0)
    for part in usage:
        for path in (cache_root() / part).rglob("*"):
            with suppress(FileNotFoundError):  # another run may be renaming its files
                usage[part] += path.stat().st_size if path.is_file() else 0
    return usage


def clear_cache(*, downloads: bool) -> int:
    """Delete what can be computed again, and the downloads too if asked. Returns the bytes freed."""
    parts = _COMPUTED + _DOWNLOADED if downloads else _COMPUTED
    usage = cache_usage()
    for part in parts:
        if (cache_root() / part).exists():
            shutil.rmtree(cache_root() / part)
    return sum(usage[part] for part in parts)
