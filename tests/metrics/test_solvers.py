"""The solvers behind NLEEP, LEAD, PACTran and RankMe, against plain ones."""

import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

from rest_repro import ScoreWarning, metrics
from rest_repro.metrics import _mixture, _pactran, _svm


@pytest.mark.parametrize(
    ("rows", "columns", "gaussians"),
    [(300, 2, 6), (400, 12, 8), (300, 20, 15), (60, 30, 10)],
    ids=["overlapping", "screened", "some singular", "all singular"],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_mixture_equals_scikit_learns(blobs, rows, columns, gaussians, seed):
    points, _ = blobs(rows, columns)
    theirs = GaussianMixture(gaussians, random_state=seed).fit(points).predict_proba(points)
    ours = _mixture.responsibilities(points, gaussians, seed).toarray()
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("distinct", [4, 200], ids=["empty clusters", "out of steps"])
def test_mixture_equals_scikit_learns_where_that_warns(blobs, monkeypatch, distinct):
    monkeypatch.setattr(_mixture, "MOST_STEPS", 2)
    points = blobs(200, 3)[0][np.arange(200) % distinct]
    theirs = GaussianMixture(6, max_iter=2, random_state=0).fit(points).predict_proba(points)
    np.testing.assert_allclose(_mixture.responsibilities(points, 6, 0).toarray(), theirs, atol=1e-8)


def test_mixture_does_not_hold_every_covariance(blobs, monkeypatch):
    monkeypatch.setattr(_mixture, "BLOCK_VALUES", 2**15)
    points, _ = blobs(300, 100)
    tracemalloc.start()
    _mixture.responsibilities(points, 100, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 100**2 * 8 / 3


@pytest.mark.parametrize("shape", [(200, 10, 3), (60, 80, 4)])
def test_svm_is_the_same_whichever_method_finishes_it(blobs, monkeypatch, shape):
    features, labels = blobs(*shape)
    monkeypatch.setattr(_svm, "ADMM_STEPS", 2)
    by_newton = _svm.SquaredHingeSVM().fit(features, labels).weights_
    monkeypatch.setattr(_svm, "ADMM_STEPS", 10_000)
    monkeypatch.delattr(_svm, "_minimise")
    np.testing.assert_allclose(_svm.SquaredHingeSVM().fit(features, labels).weights_, by_newton, atol=1e-4)


@pytest.mark.parametrize("shape", [(200, 10, 3), (40, 60, 4)])
@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_pactran_equals_the_formula_at_scikit_learns_minimum(blobs, shape, scale):
    (rows, columns, classes), (features, labels) = shape, blobs(*shape)
    x = scale * (features - features.mean(axis=0))
    fit = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=500).fit(x, labels)
    p = fit.predict_proba(x)
    risk = np.sum(fit.coef_**2) / (2 * rows) - np.log(p[np.arange(rows), labels]).mean()
    curvature = (1 + np.sum(x**2, axis=1)) @ np.sum(p * (1 - p), axis=1)
    plain = -risk - 50 * classes / rows * np.log(1 + rows * curvature / (columns * classes))
    assert metrics.pactran(scale * features, labels) == pytest.approx(plain, rel=1e-6)


def test_pactran_reaches_the_minimum_on_large_separable_features(blobs):
    # There the loss is tiny, so an absolute tolerance would stop early, where the curvature is far too high.
    features, labels = blobs(40, 60, 4)
    scores = [metrics.pactran(scale * features, labels) for scale in (1e2, 1e4, 1e6)]
    # At the minimum, the curvature grows only as the logarithm of the scale.
    assert scores[0] > scores[1] > scores[2] > 2 * scores[1] - scores[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "by_newtons_method"), [(1e3, -18.354882), (1e6, -32.170293)])
def test_pactran_converges_on_large_features_of_classes_that_touch(scale, by_newtons_method):
    features, labels = load_iris(return_X_y=True)
    assert metrics.pactran(scale * features, labels) == pytest.approx(by_newtons_method, rel=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_pactran_ends_where_every_error_underflows():
    features = 1e11 * np.random.default_rng(0).normal(size=(20, 50))
    assert -np.inf < metrics.pactran(features, np.arange(20) % 2) < 0


def test_pactran_warns_when_it_runs_out_of_steps(blobs, monkeypatch):
    monkeypatch.setattr(_pactran, "MOST_STEPS", 1)
    with pytest.warns(ScoreWarning, match="had not converged"):
        metrics.pactran(*blobs())


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("shape", [(300, 20, 15), (60, 30, 10)])
def test_screening_in_float32_loses_no_responsibility(blobs, monkeypatch, shape, scale):
    rows, columns, gaussians = shape
    points = scale * blobs(rows, columns)[0]
    screened = _mixture.responsibilities(points, gaussians, 0).toarray()
    monkeypatch.setattr(_mixture, "ROUND_OFF", 1e9)
    np.testing.assert_allclose(
        screened, _mixture.responsibilities(points, gaussians, 0).toarray(), atol=1e-12
    )


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
@pytest.mark.parametrize("smallest", [1e-2, 1e-5, 1e-9, 0])
def test_rankme_equals_its_formula_however_small_the_singular_values(shape, smallest):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    values = np.append([1, 0.5, 0.1], smallest * np.geomspace(1, 0.1, 27))
    shares = values / values.sum() + 1e-7
    assert metrics.rankme(left * values @ right) == pytest.approx(np.exp(-shares @ np.log(shares)), rel=1e-9)
