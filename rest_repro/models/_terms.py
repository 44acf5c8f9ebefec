"""What a licence's name says of commercial use. Only whole names count: `cc-by-nc` holds `cc-by` too."""

from enum import IntEnum


class Terms(IntEnum):
    """From the least restrictive to the most."""

    PERMISSIVE = 0
    COPYLEFT = 1  # commercial use is allowed, if what is built on the weights is shared on the same terms
    UNCLASSIFIED = 2  # a publisher's own terms, or limits on uses, users or derived works
    UNKNOWN = 3
    NON_COMMERCIAL = 4


# Hugging Face's identifiers, which timm uses too.
_NAMES = {
    Terms.PERMISSIVE: """
        afl-3.0 apache-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 cc-by-2.0 cc-by-2.5
        cc-by-3.0 cc-by-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 ecl-2.0 isc mit mit-0 ncsa odc-by
        pddl postgresql unlicense wtfpl zlib
    """,
    Terms.COPYLEFT: """
        agpl-3.0 artistic-2.0 cc-by-sa-3.0 cc-by-sa-4.0 cdla-sharing-1.0 epl-1.0 epl-2.0 eupl-1.1 eupl-1.2 gpl
        gpl-2.0 gpl-3.0 lgpl lgpl-2.1 lgpl-3.0 mpl-2.0 ms-pl odbl osl-3.0
    """,
    Terms.NON_COMMERCIAL: """
        apple-amlr cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0
        cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 fair-noncommercial-research-license seer-license
    """,
}
_TERMS = {name: terms for terms, names in _NAMES.items() for name in names.split()}
_PLACEHOLDERS = ("", "unknown", "other", "none")


def terms_of(licence: str | None) -> Terms:
    name = (licence or "").strip().lower()
    return Terms.UNKNOWN if name in _PLACEHOLDERS else _TERMS.get(name, Terms.UNCLASSIFIED)


def commercial_use(licence: str | None) -> bool | None:
    """True where `licence` is known to allow commercial use, False where it forbids it, and else None."""
    terms = terms_of(licence)
    return None if terms in (Terms.UNCLASSIFIED, Terms.UNKNOWN) else terms != Terms.NON_COMMERCIAL


def corrected(name: str, licence: str) -> str:
    """The licence of the weights with this full name, given the one in their config."""
    # timm's config has the licence of its code. The header of its gcvit.py has that of NVIDIA's weights.
    return "cc-by-nc-sa-4.0" if name.startswith("timm:gcvit_") and name.endswith(".in1k") else licence
