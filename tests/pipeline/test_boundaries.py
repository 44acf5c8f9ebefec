"""One model's failure costs that model. A failure of the machine ends the run, with its cause."""

import errno
import os
from pathlib import Path

import pytest
from torch import nn
from toys import networks, small_network

from rest_repro import Ranking, RestError, rank, read_results
from rest_repro.cli import main

RESULTS = Path(__file__).parents[2] / "results"


class Raising(nn.Module):
    """Passes the single zero image of the loader's trace, and raises on real batches."""

    def __init__(self, error):
        super().__init__()
        self.error = error

    def forward(self, images):
        if images.any():
            raise self.error
        return images


def gaps(results):
    return {gap["what"]: gap["reason"] for gap in results.manifest["not_measured"]}


@pytest.mark.parametrize("error", [KeyError, TypeError, OSError, MemoryError, StopIteration, SystemExit])
def test_whatever_a_forward_pass_raises_the_other_models_are_ranked(labelled, source, error):
    ranking = rank(
        labelled,
        {"bad": nn.Sequential(Raising(error), *small_network(5))} | networks(),
        source=source,
        resamples=0,
    )
    assert set(ranking.to_dataframe()["model"]) == {"net0", "net1", "net2"}
    assert error.__name__ in gaps(ranking.results)["model bad"]
    assert "partial" in ranking.verdict


@pytest.mark.parametrize("method", ["state_dict", "requires_grad_"], ids=["locate", "load"])
def test_whatever_finding_or_loading_raises_the_other_models_are_ranked(labelled, source, method):
    faulty = type("Faulty", (nn.Sequential,), {method: lambda *_, **__: {}[0]})
    ranking = rank(labelled, networks() | {"net1": faulty(*small_network(1))}, source=source, resamples=0)
    assert set(ranking.to_dataframe()["model"]) == {"net0", "net2"}
    assert gaps(ranking.results)["model net1"] == "net1 failed with KeyError: 0"


def test_a_device_that_is_not_there_is_not_blamed_on_the_models(labelled):
    with pytest.raises(ValueError, match=r"^This machine has no device 'cuda:99'"):
        rank(labelled, networks(), device="cuda:99")


def test_modules_leave_nothing_in_the_lasting_cache(labelled, private_cache):
    rank(labelled, networks(), resamples=0)
    assert not {"features", "measurements"} & {part.name for part in private_cache.glob("*/*")}


def test_a_read_only_cache_that_holds_the_features_is_enough(
    labelled, toy_models, private_cache, monkeypatch, forwarded
):
    def read_only(opening, writes):
        def guarded(path, *arguments, **options):
            if Path(path).is_relative_to(private_cache) and writes(*arguments, **options):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return opening(path, *arguments, **options)

        return guarded

    rank(labelled, toy_models, resamples=0)
    forwarded.clear()
    # Permissions would not stop a superuser.
    monkeypatch.setattr(Path, "open", read_only(Path.open, lambda mode="r", *_, **__: "r" not in mode))
    monkeypatch.setattr(
        os, "open", read_only(os.open, lambda flags, *_, **__: flags & (os.O_WRONLY | os.O_RDWR))
    )
    assert len(rank(labelled, toy_models, metrics=["rankme", "rest"], resamples=2).to_dataframe()) == 3
    assert not forwarded
    with pytest.raises(RestError, match=r"Read-only file system.*REST_REPRO_CACHE"):
        rank(labelled, toy_models, preprocess="squash")


@pytest.mark.parametrize("flag", ["--out", "--save-embeddings"])
@pytest.mark.usefixtures("shared_cache")
def test_a_full_disk_names_the_folder_and_leaves_nothing_behind(labelled, toy_models, monkeypatch, flag):
    write_text = Path.write_text

    def fill_up(path, *arguments, **options):
        if "my-folder" in path.parts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_text(path, *arguments, **options)

    monkeypatch.setattr(Path, "write_text", fill_up)
    with pytest.raises(SystemExit, match=r"Cannot write my-folder \(No space left"):
        main([str(labelled), "--models", *toy_models, "--resamples", "0", flag, "my-folder"])
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", ["benchmark", "sources", "table1", "finetune"])
def test_a_study_prints_as_a_ranking_and_says_why_it_has_no_winner(name):
    ranking = Ranking(read_results(RESULTS / name))
    assert ("Not measured" if name == "table1" else "resnet18") in repr(ranking)
    assert ranking._repr_html_() is None
    with pytest.raises(RestError, match="several rankings, not one"):
        ranking.to_dataframe()


@pytest.mark.parametrize("name", ["Model", "place", "label", "score", "cost", "chance"])
def test_a_users_metric_may_bear_any_name(labelled, name):
    def mine(features):
        return float(features.std())

    mine.__name__ = name
    ranking = rank(labelled, networks(), metrics=mine, resamples=0, out="out")
    best = ranking.to_dataframe().iloc[0]
    for text in (str(ranking), Path("out/report.html").read_text(encoding="utf-8")):
        assert best["model"] in text
        assert f"{best[name]:.3f}" in text
