"""The paths that only many rows or many columns reach, against plain formulas on small arrays."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.svm import LinearSVC

from rest_repro import metrics
from rest_repro.metrics import _knn, _lead, _linalg, _parc, _sfda_com
from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._svm import SquaredHingeSVM


def plain_sfda(x, y):
    def scatter(x):
        means = np.array([x[y == label].mean(axis=0) for label in np.unique(y)])
        return means, np.cov(x - means[y], rowvar=False, bias=True)

    def posterior(x):
        means, within = scatter(x)
        shrunk = (1 - shrinkage) * within + shrinkage * np.diag(within).mean() * np.eye(len(within))
        weights = np.linalg.solve(shrunk, means.T)
        return softmax(x @ weights - np.diag(means @ weights) / 2 + np.log(np.bincount(y)), axis=1)

    means, within = scatter(x)
    sixth, seventh = (np.linalg.norm(np.linalg.matrix_power(within, n).sum(axis=1)) for n in (6, 7))
    shrinkage, truth = max(np.exp(-5 * seventh / sixth), 1e-10), (np.arange(len(y)), y)
    weight = softmax(posterior(x), axis=1)[truth][:, None]
    others = (means.sum(axis=0) - means) / (len(means) - 1)
    return posterior(weight * x + (1 - weight) * others[y])[truth].mean()


@pytest.mark.parametrize("columns", [6, 50, 200])
@pytest.mark.filterwarnings("ignore::rest_repro._errors.ScoreWarning")
def test_sfda_equals_the_plain_formula_on_uneven_classes(columns):
    generator = np.random.default_rng(0)
    features = 0.03 * generator.normal(size=(40, 12)) @ generator.normal(size=(12, columns)) + 0.5
    labels = np.repeat(np.arange(4), [1, 4, 10, 25])
    plain = plain_sfda(features, labels)
    assert plain < 0.99
    assert metrics.sfda(features, labels) == pytest.approx(plain, rel=1e-8)


@pytest.mark.parametrize("tile", [7, 2048])
def test_knn_leaves_a_sample_out_by_index_and_lets_the_first_win_ties(monkeypatch, tile):
    monkeypatch.setattr(_knn, "TILE_ROWS", tile)
    generator = np.random.default_rng(0)
    features, labels = generator.integers(4, size=(99, 3)), generator.integers(3, size=99)
    distances = cdist(features, features) + np.diag(np.full(99, np.inf))
    assert metrics.knn(features, labels) == 100 * np.mean(labels[distances.argmin(axis=1)] == labels)


def test_parc_in_bins_equals_parc_by_sorting(cases, monkeypatch):
    tall = cases["tall"]
    by_sorting = metrics.parc(tall.features, tall.labels)
    monkeypatch.setattr(_parc, "SORTED_ROWS", 10)
    monkeypatch.setattr(_parc, "TILE_ROWS", 64)
    assert metrics.parc(tall.features, tall.labels) == pytest.approx(by_sorting, rel=1e-6)


def test_sfda_com_subset_follows_the_seed_and_not_the_row_order(blobs, monkeypatch):
    monkeypatch.setattr(_sfda_com, "SAMPLES", 30)
    features, labels = blobs()
    hub = [features[:, :1], features[:, 2:], features]
    scores = metrics.sfda_com(hub, labels)
    np.testing.assert_allclose(metrics.sfda_com([each[::-1] for each in hub], -labels[::-1]), scores)
    assert not np.allclose(metrics.sfda_com(hub, labels, seed=1), scores)


@pytest.mark.parametrize(("rows", "columns", "classes"), [(200, 3, 2), (90, 30, 4), (30, 80, 3)])
def test_our_svm_finds_the_minimum_that_scikit_learn_converges_to(blobs, monkeypatch, rows, columns, classes):
    monkeypatch.setattr("rest_repro.metrics._svm.TOLERANCE", 0)
    features, labels = blobs(rows, columns, classes)
    theirs = LinearSVC(tol=1e-9, max_iter=10**6, dual=True, random_state=0).fit(features, labels)
    ours = SquaredHingeSVM().fit(features, labels)
    np.testing.assert_allclose(
        ours.decision_function(features), theirs.decision_function(features), atol=1e-6
    )
    np.testing.assert_array_equal(ours.predict(features), theirs.predict(features))


@pytest.mark.parametrize("shape", [(300, 20, 5), (200, 150, 4), (90, 200, 6)])
def test_lead_hardly_depends_on_stopping_short_of_that_minimum(blobs, monkeypatch, shape):
    monkeypatch.setattr(_lead, "MOST_LIBLINEAR_VALUES", 0)
    score = metrics.lead(*blobs(*shape))
    monkeypatch.setattr("rest_repro.metrics._svm.TOLERANCE", 0)
    assert score == pytest.approx(metrics.lead(*blobs(*shape)), abs=1e-5)


def test_lead_hardly_depends_on_the_solver(cases, expected, monkeypatch):
    monkeypatch.setattr(_lead, "MOST_LIBLINEAR_VALUES", 0)
    reference = expected["metrics"]["tall"]["lead_third_party"]["value"]
    assert metrics.lead(cases["tall"].features, cases["tall"].labels) == pytest.approx(reference, abs=1e-4)


def test_lead_subset_keeps_rare_classes_and_stays_near_the_whole(blobs, monkeypatch):
    features, labels = blobs(900)
    whole = metrics.lead(features, labels)
    monkeypatch.setattr(_lead, "LEAD_ROWS", 300)
    subset = metrics.lead(features, labels)
    assert subset != whole
    assert subset == pytest.approx(whole, abs=0.03)
    labels[:2] = 3
    sampled = _lead._stratified_subset(check_labelled(features, labels, "LEAD"), seed=0)
    assert np.bincount(sampled.labels) == pytest.approx([100, 100, 100, 2], abs=1)
    assert np.count_nonzero(sampled.labels == 3) == 2


@pytest.mark.parametrize("name", ["sfda", "logme", "hscore_shrinkage", "etran_cls", "leep"])
def test_features_are_never_copied_whole(blobs, monkeypatch, name):
    features, labels = blobs(20_000, 100)
    features, metric = features.astype(np.float32), getattr(metrics, name)
    metric(features[:500], labels[:500])  # late imports are not what is measured
    monkeypatch.setattr(_linalg, "BLOCK_VALUES", 50_000)
    tracemalloc.start()
    metric(features, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 2
