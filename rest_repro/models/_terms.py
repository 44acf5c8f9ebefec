"""What a licence's name says about commercial use. Only whole names count: a part of one could allow what it forbids."""

from __future__ import annotations

# Hugging Face's identifiers, which timm uses too.
_PERMISSIVE = frozenset(
    [
        "afl-3.0",
        "apache-2.0",
        "artistic-2.0",
        "bsd",
        "bsd-2-clause",
        "bsd-3-clause",
        "bsd-3-clause-clear",
        "bsl-1.0",
        "cc-by-2.0",
        "cc-by-2.5",
        "cc-by-3.0",
        "cc-by-4.0",
        "cc0-1.0",
        "cdla-permissive-1.0",
        "cdla-permissive-2.0",
        "ecl-2.0",
        "isc",
        "mit",
        "mit-0",
        "ncsa",
        "odc-by",
        "pddl",
        "postgresql",
        "unlicense",
        "wtfpl",
        "zlib",
    ]
)
_COPYLEFT = frozenset(
    [
        "agpl-3.0",
        "cc-by-sa-3.0",
        "cc-by-sa-4.0",
        "cdla-sharing-1.0",
        "epl-1.0",
        "epl-2.0",
        "eupl-1.1",
        "eupl-1.2",
        "gpl",
        "gpl-2.0",
        "gpl-3.0",
        "lgpl",
        "lgpl-2.1",
        "lgpl-3.0",
        "mpl-2.0",
        "ms-pl",
        "odbl",
        "osl-3.0",
    ]
)
_NON_COMMERCIAL = frozenset(
    [
        "apple-amlr",
        "cc-by-nc-2.0",
        "cc-by-nc-3.0",
        "cc-by-nc-4.0",
        "cc-by-nc-nd-3.0",
        "cc-by-nc-nd-4.0",
        "cc-by-nc-sa-2.0",
        "cc-by-nc-sa-3.0",
        "cc-by-nc-sa-4.0",
        "fair-noncommercial-research-license",
        "h-research",
        "intel-research",
        "seer-license",
    ]
)


def commercial_use(licence: str | None) -> bool | None:
    """True where `licence` is known to allow commercial use, False where it is known to forbid it, else None.

    A publisher's own terms, with limits on uses or users, are never taken to allow it.
    """
    name = (licence or "").strip().lower()
    if name in _PERMISSIVE or name in _COPYLEFT:
        return True
    return False if name in _NON_COMMERCIAL else None


def is_copyleft(licence: str | None) -> bool:
    """Whether `licence` allows commercial use only if what is built on the weights is shared on its terms."""
    return (licence or "").strip().lower() in _COPYLEFT
