"""The printed tables that a run can be set beside, and which hubs each is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from rest_repro._errors import unknown_name
from rest_repro.published._numbers import TARGET_LABELS, read_shipped


@dataclass(frozen=True)
class Reference:
    title: str
    hub: str
    mean_over: tuple[str, ...] = tuple(TARGET_LABELS)  # the targets of its printed means
    note: str = ""


REFERENCES = {
    "rest_table1": Reference("ReST Table 1", "cnn"),
    "rest_table2": Reference("ReST Table 2", "cnn"),
    "rest_table3": Reference("ReST Table 3", "vit"),
    "rest_low_shot": Reference(
        "ReST section 4.2.2", "cnn", note="It prints means only, and names neither hub nor targets."
    ),
    "rest_sample_size": Reference(
        "ReST section 4.3.1",
        "cnn",
        mean_over=("aircraft", "cifar10", "cifar100", "food"),
        note="It prints means only. Its value for k = 0 is Table 2's mean over eleven targets, not four.",
    ),
    "rest_figure5b": Reference(
        "ReST Figure 5b", "cnn", note="It names no hardware, and does not say whether extraction counts."
    ),
    "sfda_supervised_cnn": Reference("SFDA's code README", "cnn"),
    # Accuracies alone: no agreement is printed, but the fixed ranking follows from them.
    "sfda_table7": Reference("SFDA Table 7", "ssl"),
    "sfda_table9": Reference("SFDA Table 9", "vit"),
    "sfda_table10": Reference("SFDA Table 10", "cnn"),
    "sfda_table11": Reference("SFDA Table 11", "cnn"),
}
# A printed row is its authors' own method, so it never carries the label of our reading of it.
METHOD_LABELS = {
    "leep": "LEEP",
    "nleep": "NLEEP",
    "logme": "LogME",
    "pactran": "PACTran",
    "parc": "PARC",
    "rankme": "RankMe",
    "sfda": "SFDA",
    "sfda_com": "SFDA-com",
    "etran_energy": "ETran (energy)",
    "etran": "ETran",
    "lead": "LEAD",
    "rest": "ReST",
}
# Each method's own paper. ReST's Table 1 gives NLEEP to Nguyen et al. and RankMe to Yang et al.
CITATIONS = {
    "leep": "Nguyen et al., 2020",
    "nce": "Tran et al., 2019",
    "nleep": "Li et al., 2021",
    "logme": "You et al., 2021",
    "pactran": "Ding et al., 2022",
    "parc": "Bolya et al., 2021",
    "rankme": "Garrido et al., 2023",
    **dict.fromkeys(("sfda", "sfda_com"), "Shao et al., 2022"),
    **dict.fromkeys(("etran", "etran_energy", "etran_cls"), "Gholami et al., 2023"),
    "lead": "Hu et al., 2024",
    "hscore": "Bao et al., 2019",
    "hscore_shrinkage": "Ibrahim et al., 2021",
    "transrate": "Huang et al., 2022",
    "gbc": "Pándy et al., 2022",
    "ncti": "Wang et al., 2023",
    "rest": "anonymous submission",
}
# What the models of each published hub are, for a caption.
HUB_TITLES = {
    "cnn": "supervised CNNs",
    "cnn_released": "CNNs of the ReST authors' code",
    "ssl": "self-supervised ResNet-50s",
    "vit": "vision transformers",
}


def references_about(hub: str, references: Sequence[str]) -> list[str]:
    """Those of `references` that say something of this hub."""
    for name in references:
        if name not in REFERENCES:
            raise unknown_name("reference", name, REFERENCES)
    if hub == "cnn_released":
        return [name for name in references_about("cnn", references) if name.startswith("rest_")]
    return [name for name in references if REFERENCES[name].hub == hub]


def reported(
    kind: Literal["tau", "measures", "seconds", "ensembles"],
    hub: str,
    references: Sequence[str],
    metrics: Sequence[str],
) -> pd.DataFrame:
    """The rows of `reported_<kind>.csv` that these references print for this hub and these metrics.

    A metric that no paper prints is new, and gets every printed row to stand beside.
    """
    table = read_shipped(f"reported_{kind}")
    wanted = table["reference"].isin(references_about(hub, references))
    if set(metrics) <= set(METHOD_LABELS):
        wanted &= table["metric"].isin(metrics)
    if hub == "cnn_released":
        # The authors' records stand behind ReST's own rows. Some baseline cells are 11-model values.
        wanted &= table["metric"] == "rest"
    return table[wanted].fillna({"variant": ""})
