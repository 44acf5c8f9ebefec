"""What orders the models where there are no labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import zscore

from rest_repro import Embeddings, RestError, metrics, rank
from rest_repro.models import entries, parse_models, promise_of

WEAK, FAIR, STRONG = "timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k", "hf:facebook/dinov2-small"


def clustered(spread, rows=120):
    generator = np.random.default_rng(0)
    return generator.normal(size=(10, 16))[np.arange(rows) % 10] + spread * generator.normal(size=(rows, 16))


def ranked(spreads, rows=120):
    return rank(Embeddings.from_arrays({name: clustered(one, rows) for name, one in spreads.items()}))


def scores_of(ranking):
    return ranking.to_dataframe().set_index("model")["triangles_prior"]


def test_the_score_is_the_sum_of_two_z_scores_and_an_unknown_promise_is_the_mean():
    hub = [clustered(spread) for spread in (0.1, 1, 2, 4)]
    expected = zscore(list(map(metrics.closed_triangles, hub))) + np.insert(zscore([40, 70, 60]), 1, 0)
    assert metrics.triangles_prior(hub, [40, None, 70, 60]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="4 feature matrices, but 3 promises"):
        metrics.triangles_prior(hub, [40, 70, 60])


def test_it_orders_the_default_table_with_rest_beside_it(flat, toy_models):
    ranking = rank(flat, toy_models, source="none")
    table = ranking.to_dataframe()
    assert ranking.to_dict()["metric"] == "triangles_prior"
    assert table["triangles_prior"].is_monotonic_decreasing
    assert table["rest"].notna().all()
    assert "only how they cluster your images" in ranking.verdict


def test_labels_or_named_metrics_leave_it_out(flat, labelled, toy_models):
    for ranking in (rank(labelled, toy_models, source="none"), rank(flat, toy_models, metrics="rest")):
        assert "triangles_prior" not in ranking.to_dataframe()


def test_the_verdict_says_whether_the_images_decided():
    by_prior = ranked({WEAK: 1, FAIR: 1, STRONG: 1})
    assert list(scores_of(by_prior).index) == [STRONG, FAIR, WEAK]
    assert "your images did not decide it" in by_prior.verdict
    by_images = ranked({WEAK: 1, FAIR: 0.1, STRONG: 4, "mine": 1})
    assert by_images.recommended == FAIR
    assert "did not decide" not in by_images.verdict
    assert "No results are known for mine" in by_images.verdict


def test_a_handful_of_images_leaves_the_order_to_the_prior():
    assert list(scores_of(ranked({WEAK: 0.1, FAIR: 1, STRONG: 4}, rows=8)).index) == [STRONG, FAIR, WEAK]


@pytest.mark.parametrize("spread", [2, 3, 4, 5])
def test_two_models_that_lead_in_one_part_each_tie(spread):
    ranking = ranked({WEAK: 0.1, STRONG: spread})
    assert (list(scores_of(ranking)), ranking.winner) == ([0, 0], None)


@pytest.mark.parametrize(("rows", "resampled"), [(8, False), (23, False), (24, True)])
def test_halves_too_small_for_neighbours_give_no_win_rate(rows, resampled):
    ranking = ranked({WEAK: 0.1, FAIR: 1, STRONG: 4}, rows)
    assert ("resampled halves" in ranking.verdict) == resampled
    assert resampled or ranking.winner is None


def test_a_collapsed_model_comes_last_and_spoils_nothing():
    hub = {WEAK: clustered(1), STRONG: clustered(1), "dead": np.ones((120, 16))}
    ranking = rank(Embeddings.from_arrays(hub))
    assert (ranking.recommended, scores_of(ranking).index[-1]) == (STRONG, "dead")


@pytest.mark.parametrize("labels", [["a", "b", "c", *[None] * 27], ["a"] * 30], ids=["three", "one class"])
def test_labels_that_give_no_estimate_are_as_none(toy_models, labels):
    images = list(np.random.default_rng(0).integers(256, size=(30, 32, 32, 3), dtype=np.uint8))
    ranking = rank(images, toy_models, labels=labels, source="none")
    assert ranking.to_dict()["metric"] == "triangles_prior"
    assert "the order can be wrong" in ranking.verdict


def test_one_model_is_refused():
    with pytest.raises(RestError, match="at least two"):
        ranked({WEAK: 1})


def test_a_changed_promise_is_not_read_from_the_cache(flat, toy_models, monkeypatch):
    hub = dict(zip((WEAK, FAIR, STRONG), toy_models, strict=False))
    before = scores_of(rank(flat, hub, source="none"))
    monkeypatch.setitem(entries(), WEAK, replace(entries()[WEAK], promise=100))
    assert scores_of(rank(flat, hub, source="none"))[WEAK] > before[WEAK] + 1


def test_every_default_model_has_a_prior_at_any_size():
    for spec in parse_models(["starter"]):
        assert promise_of(f"{spec.name}#size=112") == promise_of(spec.name) > 0
