"""Rebuild the catalogue, and the list of where timm keeps each checkpoint.

    python experiments/build_catalogue.py TABLES

TABLES is a folder with timm.csv and mieb.csv, as rest_repro/catalogue/CREDITS.md describes them. Needs no
network and no weights: what timm.csv lacks is counted on the meta device, and cached.
"""

import argparse
import json
import re
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import timm
import torch
from torch.utils.flop_counter import FlopCounterMode

from rest_repro import RestError
from rest_repro._progress import progress
from rest_repro._store import remembered
from rest_repro.models import parse_models
from rest_repro.models._built import SkipInitialisation
from rest_repro.models._catalog import SHIPPED_RELEASES, _read_timm, with_native_activation
from rest_repro.models._entries import TABLE, Entry
from rest_repro.models._rehearsal import rehearse

# timm's toys, and the forms of a tower that give tokens for a language model instead of one vector.
NOT_ENCODERS = re.compile(r"^test_|_(enc|merge|align)\.")
# The first pattern that a name holds tells its pretraining data, and on what scale that is.
PRETRAINING = {
    r"lvd1689m": ("LVD-1689M", "web"),
    r"lvd142m": ("LVD-142M", "web"),
    r"sat493m": ("SAT-493M", "other"),
    r"sam2_|sa1b": ("SA-1B", "other"),
    r"webli|siglip": ("WebLI", "web"),
    r"merged2b": ("Merged-2B", "web"),
    r"m3[08]m": ("Merged-30M/38M", "web"),
    r"laion": ("LAION", "web"),
    r"datacomp|apple_mclip(?!2)": ("DataComp", "web"),
    r"dfn|aimv2": ("DFN", "web"),
    r"metaclip": ("MetaCLIP", "web"),
    r"openai": ("WIT-400M", "web"),
    r"yfcc": ("YFCC", "other"),
    r"cc12m": ("CC12M", "other"),
    r"ig1b|swag|seer": ("Instagram", "web"),
    r"jft": ("JFT-300M", "web"),
    r"in2[12]k|inw21k|beit3|eva_giant": ("ImageNet-21k", "21k"),
    r"in12k": ("ImageNet-12k", "21k"),
    r"_pe_|clip": ("not stated", "other"),
    r"in1k|[._](fc)?mae$|[._]dino$": ("ImageNet-1k", "1k"),
    r"": ("not stated", "other"),
}
# The transformers models of hubs `small` and `starter`: timm's name for the network, its size and its head.
TRANSFORMERS = {
    "google/vit-base-patch16-224": ("vit_base_patch16_224.orig_in21k_ft_in1k", 224, 1000),
    "facebook/dinov2-small": ("vit_small_patch14_dinov2.lvd142m", 224, 0),
    "google/siglip-base-patch16-224": ("vit_base_patch16_siglip_224.webli", 224, 0),
}
TEST_SETS = ["top1", "imagenet_r", "sketch", "imagenet_a"]


def counted(architecture: str, shape: tuple[int, ...], classes: int, *, run: bool) -> dict[str, Any]:
    """The parameters and, if `run`, the multiply-accumulates for one image. Nothing is allocated."""

    def count() -> dict[str, Any]:
        resized = {"img_size": shape[1]} if timm.get_pretrained_cfg(architecture).fixed_input_size else {}
        with torch.device("meta"), SkipInitialisation():
            model = timm.create_model(architecture, num_classes=classes, **resized).eval()
        found: dict[str, Any] = {"parameters": sum(tensor.numel() for tensor in model.parameters())}
        if run:
            with torch.no_grad(), torch.device("meta"), FlopCounterMode(display=False) as counter:
                model.requires_grad_(False)(torch.empty(1, *shape))
            found["gmacs"] = counter.get_total_flops() / 2e9
        return found

    return remembered(("counted", timm.__version__, architecture, shape, classes, run), count)


def resizes(name: str) -> bool:
    """Whether timm fits the weights of a fixed-size model to a smaller input, and the model then runs."""

    def attempt() -> bool:
        size = timm.get_pretrained_cfg(name).input_size[1] - 64
        try:
            with torch.no_grad(), torch.device("meta"), SkipInitialisation():
                overlay = {"state_dict": timm.create_model(name).state_dict(), "custom_load": False}
                model = timm.create_model(name, True, pretrained_cfg_overlay=overlay, img_size=size)
                model.eval()(torch.empty(1, 3, size, size))
        except Exception:  # each family refuses in its own way
            return False
        return True

    return remembered(("resizes", timm.__version__, name), attempt)


def loads_unaided(name: str) -> bool:
    """Whether the model's layers can be chosen without options."""
    try:
        rehearse(*parse_models(name))
    except RestError:
        return False
    return True


def row_of(name: str, shape: tuple[int, ...], classes: int, published: pd.DataFrame) -> dict[str, Any]:
    config, architecture = timm.get_pretrained_cfg(name), name.partition(".")[0]
    data, scale = next(value for pattern, value in PRETRAINING.items() if re.search(pattern, name))
    row = {
        "name": f"timm:{name}",
        "network": name,
        "family": timm.models.model_entrypoint(architecture).__module__.rpartition(".")[2],
        "pretraining": data,
        "scale": scale,
        "licence": config.license or "unknown",
        "size": shape[1],
        "fixed": config.fixed_input_size,
        "resizable": (config.min_input_size or (3, 0, 0))[1] < shape[1],
    }
    same_network = published[(published["arch"] == architecture) & (published["img_size"] == shape[1])]
    own = same_network[same_network["model"] == name]
    figures = {}
    if len(same_network):
        figures |= {"gmacs": same_network["gmacs"].iloc[0], "cpu_ms": same_network["cpu_i7_ms"].iloc[0]}
    if len(own):
        figures |= {"parameters": round(1e6 * own["param_count"].iloc[0]), "accuracy": own["top1"].iloc[0]}
        row["mean_accuracy"] = own[TEST_SETS].iloc[0].mean(skipna=False)
    else:
        row |= counted(architecture, shape, classes, run=same_network.empty)
    return row | figures | {"reported": " ".join(key for key, value in figures.items() if pd.notna(value))}


def facts(published: pd.DataFrame) -> pd.DataFrame:
    """Every column but `promise`."""
    names = [name for name in timm.list_pretrained() if not NOT_ENCODERS.search(name)]
    rows = []
    with progress("Counting", len(names)) as bar:
        for name in names:
            config = timm.get_pretrained_cfg(name)
            rows.append(row_of(name, tuple(config.input_size), config.num_classes, published))
            bar.update()
    # The networks are the same as timm's, but the weights were not compared, so no accuracy carries over.
    for name, (network, size, classes) in TRANSFORMERS.items():
        row = row_of(network, (3, size, size), classes, published.assign(model=""))
        rows.append(row | {"name": f"hf:{name}", "fixed": False})
    table = pd.DataFrame(rows)
    for _, family in table[table["fixed"]].groupby("family"):
        table.loc[family.index, "resizable"] = resizes(family["network"][family["gmacs"].idxmin()])
    costs = np.log(table[["parameters", "gmacs"]]).assign(one=1.0)
    table["cpu_ms"] = table["cpu_ms"].fillna(np.exp(line_through(costs, np.log(table["cpu_ms"]))))
    return table.assign(download_bytes=4 * table["parameters"])


def line_through(terms: pd.DataFrame, values: pd.Series) -> pd.Series:
    """The least-squares fit to the known values, at every row."""
    known = values.notna()
    return terms @ np.linalg.lstsq(terms[known], values[known])[0]


def promise(table: pd.DataFrame, probes: pd.DataFrame) -> pd.Series:
    """The mean accuracy on ImageNet and three shifted sets, or a guess at it. `probes` is MIEB's table."""
    scale = table["scale"].replace("other", "1k")  # hardly any has an accuracy to fit to
    terms = np.log(table[["parameters", "gmacs"]]).join(pd.get_dummies(scale, dtype=float))
    guess = line_through(terms, table["mean_accuracy"])
    # The two benchmarks are not on one scale, so probes only reorder the guesses of the models in them.
    probed = probes.groupby("timm_name")["accuracy"].mean()
    ranked = table["name"].str.removeprefix("timm:").map(probed).dropna().sort_values().index
    cautious = guess - (table["mean_accuracy"] - guess).std()
    cautious[ranked] = np.sort(guess[ranked])
    twins = table["network"].map(dict(zip(table["network"][ranked], cautious[ranked], strict=True)))
    return table["mean_accuracy"].fillna(twins).fillna(cautious)


def usable(table: pd.DataFrame) -> pd.DataFrame:
    """Without the families that need options, and with each QuickGELU tower once, under its right name."""
    cheapest = table.loc[table.groupby("family")["gmacs"].idxmin()]
    refused = cheapest["family"][~cheapest["name"].map(loads_unaided)]
    # The GELU twin's row is the one that is kept and renamed, as the benchmarks list only that name.
    table = table[~table["family"].isin(refused) & ~table["name"].str.contains("_quickgelu_")]
    return table.assign(name=table["name"].map(right_twin))


def right_twin(name: str) -> str:
    backend, _, model = name.partition(":")
    return f"{backend}:{with_native_activation(model)}"


def write_releases() -> None:
    rows = [f"{json.dumps(name)}: {json.dumps(one[:3])}" for name, one in _read_timm()["releases"].items()]
    body = ",\n".join(rows)
    SHIPPED_RELEASES.write_text(f'{{"timm": "{timm.__version__}", "releases": {{\n{body}\n}}}}\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    folder = parser.parse_args().tables
    warnings.simplefilter("ignore")  # torch warns of every tensor that it does not copy to the meta device
    table = facts(pd.read_csv(folder / "timm.csv"))
    table["promise"] = promise(table, pd.read_csv(folder / "mieb.csv"))
    table = usable(table).round({"gmacs": 2, "cpu_ms": 1, "promise": 1})
    table[[field.name for field in fields(Entry)]].to_csv(TABLE, index=False, lineterminator="\n")
    write_releases()
    print(f"{len(table):,} models from timm {timm.__version__}, in {TABLE}")


if __name__ == "__main__":
    main()
