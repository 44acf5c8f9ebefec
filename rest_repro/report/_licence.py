"""The licence of a model's weights, in words."""

from __future__ import annotations

from rest_repro.models import commercial_use, is_copyleft


def describe_licence(licence: str | None) -> str:
    """One sentence on the licence of "its weights", to follow a sentence that names the model."""
    if licence is None:
        return "The licence of its weights is unknown: find out before you ship it."
    named = f"Its weights are licensed under {licence}"
    allowed = commercial_use(licence)
    if allowed is None:
        return f"{named}: read its terms before any commercial use."
    if not allowed:
        return f"{named}, which does not allow commercial use."
    if is_copyleft(licence):
        return f"{named}, which allows commercial use with copyleft conditions: read them before you ship it."
    return f"{named}, which allows commercial use."
