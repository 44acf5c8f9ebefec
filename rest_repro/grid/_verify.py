"""Only verified weights join SFDA's accuracies. The notes say why other weights have none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from rest_repro import published
from rest_repro._records import ModelCard
from rest_repro.grid._study import Hub
from rest_repro.inputs import some


@dataclass(frozen=True)
class Verification:
    """A hub's measured models, by their names in the run."""

    proofs: dict[str, str]  # of those that are verified
    unverified: dict[str, str]  # those that only have the name of one of SFDA's models, with that name
    unknown: list[str]  # those that have not even the name

    def allowed(self, accuracies: pd.DataFrame) -> pd.DataFrame:
        return accuracies[~accuracies["model"].isin(self.unverified.values())]


def verify(hub: Hub, cards: Mapping[str, ModelCard]) -> Verification:
    theirs = published.finetune_accuracy()["model"].unique()
    names = published.by_own_names(dict(zip(theirs, theirs, strict=True)), hub.model_labels)
    proofs = {name: published.proof_of(names[name], cards[name], hub.name) for name in cards if name in names}
    return Verification(
        {name: proof for name, proof in proofs.items() if proof},
        {name: names[name] for name, proof in proofs.items() if not proof},
        [name for name in cards if name not in names],
    )


def verification_notes(hub: Hub, found: Verification, *, vouched_for: bool) -> Iterator[str]:
    """`vouched_for` says that the user named SFDA's accuracies as their own ground truth."""
    if found.unverified:
        doubt = (
            f"Hub {hub.name}: the weights of {some(found.unverified, 12)} are not verified as those that "
            "SFDA fine-tuned, by a pinned hash or by the ReST authors' stable ranks."
        )
        yield (
            f"{doubt} They are judged by SFDA's accuracies on your word."
            if vouched_for
            else f"{doubt} They are scored, but have no accuracy. If you know them to be the same, add "
            "ground_truth=published:sfda."
        )
    if by_address := [name for name, proof in found.proofs.items() if proof == "address"]:
        yield (
            f"Hub {hub.name}: no hash is pinned for {some(by_address, 12)}. Their weights count as SFDA's "
            "because they were downloaded from their publishers."
        )
    if found.unknown:
        yield (
            f"Hub {hub.name}: SFDA has no accuracy for {some(found.unknown, 12)}. To run some of its models, "
            "name them in hub.only, and not in hub.models."
        )
