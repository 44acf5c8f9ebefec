"""The licences of models' weights, in words."""

from collections.abc import Iterator, Mapping

from rest_repro.inputs import counted, some
from rest_repro.models import Terms, terms_of
from rest_repro.scoring import Scores, Verdict

_MEANINGS = {
    Terms.PERMISSIVE: ", which allows commercial use",
    Terms.COPYLEFT: ", which allows commercial use with copyleft conditions: read them before you ship it",
    Terms.UNCLASSIFIED: ": read its terms before any commercial use",
    Terms.NON_COMMERCIAL: ", which does not allow commercial use",
}
_REASONS = {
    Terms.NON_COMMERCIAL: "Non-commercial",
    Terms.UNCLASSIFIED: "With terms that you must read yourself",
    Terms.UNKNOWN: "Licence unknown",
}


def describe_licence(licence: str | None, weights: str = "its weights") -> str:
    """One sentence. By default it is to follow one that names the model."""
    terms = terms_of(licence)
    if terms == Terms.UNKNOWN:
        return f"The licence of {weights} is unknown: find out before you ship it."
    return f"{weights[0].upper()}{weights[1:]} are licensed under {licence}{_MEANINGS[terms]}."


def licences(scores: Scores, verdict: Verdict) -> Iterator[str]:
    """The recommended model's licence, and the cheaper one's where that is more restrictive."""
    if not verdict.recommended or scores.embeddings.are_arrays:
        return
    models = {model.name: model for model in scores.embeddings.entries}
    named = [models[verdict.recommended]]
    if verdict.findings and verdict.findings.cheaper:
        cheaper = models[verdict.findings.cheaper.name]
        if terms_of(cheaper.card.licence) > terms_of(named[0].card.licence):
            named.append(cheaper)
    for model in named:
        yield describe_licence(model.card.licence, f"the weights of {model.label}")


def describe_left_out(left_out: Mapping[str, str | None]) -> str:
    """What `--commercial` left out, from each such model's licence."""
    sentences = [f"--commercial left out {counted(len(left_out), 'model')}."]
    for terms, reason in _REASONS.items():
        names = [
            name if terms == Terms.UNKNOWN else f"{name} ({licence})"
            for name, licence in left_out.items()
            if terms_of(licence) == terms
        ]
        if names:
            sentences.append(f"{reason}: {some(names, 5)}.")
    return " ".join(sentences)
