"""What must hold for every line of the table, so a new metric is tested as soon as it is added."""

import io
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from rest_repro import metrics
from rest_repro._errors import InputError, ScoreWarning
from rest_repro._records import Settings
from rest_repro.metrics import METRICS

pytestmark = pytest.mark.filterwarnings("error")

LABELLED = [name for name, metric in METRICS.items() if "labels" in metric.needs]
ORDER_FREE = [name for name in METRICS if name not in ("lead", "nleep")]


@pytest.fixture
def saturation_allowed():
    with warnings.catch_warnings(action="ignore", category=ScoreWarning):
        yield


def assert_same(first, second, tolerance=1e-6):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=tolerance, atol=tolerance * 1e-3)


@pytest.mark.parametrize("name", ORDER_FREE)
@pytest.mark.parametrize("columns", [8, 130])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.usefixtures("saturation_allowed")
def test_row_order_and_label_names_do_not_matter(blobs, measure, name, columns, seed):
    features, labels = blobs(61, columns, 4, seed)
    order = np.random.default_rng(seed).permutation(len(labels))
    first = dict(measure(name, features, labels))
    first |= {part: first[part][order] for part in ("embedding", "losses") if part in first}
    # Saturated, SFDA-com's directions come from a matrix of condition 1e10.
    tolerance = 1e-3 if name == "sfda_com" and columns > len(labels) else 1e-6
    assert_same(first, measure(name, features[order], np.array([7, -1, 300, 2])[labels[order]]), tolerance)


@pytest.mark.parametrize("name", LABELLED)
@pytest.mark.parametrize("seed", range(2))
def test_true_labels_beat_shuffled_ones(blobs, measure, name, seed):
    features, labels = blobs(150, seed=seed)
    shuffled = np.random.default_rng(seed).permutation(labels)
    hub = [measure(name, features, each) for each in (labels, shuffled, shuffled[::-1])]
    true, *false = METRICS[name].combine(hub, Settings())
    assert true > max(false)


@pytest.mark.parametrize("name", METRICS)
def test_inputs_are_not_modified(blobs, measure, name):
    features, labels = blobs()
    kept = features.copy(), labels.copy()
    measure(name, features, labels)
    np.testing.assert_array_equal(features, kept[0])
    np.testing.assert_array_equal(labels, kept[1])


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_narrow_types_score_as_float64_does(blobs, measure, name, dtype):
    features, labels = blobs()
    narrow = np.asfortranarray((20 * np.abs(features)).astype(dtype))
    assert_same(measure(name, narrow, labels), measure(name, narrow.astype(np.float64), labels))


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_values_are_refused(blobs, measure, name, bad):
    features, labels = blobs()
    features[17, 3] = bad
    with pytest.raises(InputError, match=r"non-finite.*row 17"):
        measure(name, features, labels)


@pytest.mark.parametrize("name", LABELLED)
def test_a_single_class_and_copies_of_one_image_are_refused(blobs, measure, name):
    features, labels = blobs()
    with pytest.raises(InputError, match="single class"):
        measure(name, features, np.zeros_like(labels))
    copies = (features[0] * (1 + 1e-7 * features)).astype(np.float32)
    with pytest.raises(InputError, match="every row"):
        measure(name, copies, labels)


AWKWARD = {
    "one column": lambda x, y: (x[:, :1], y),
    "dead and repeated columns": lambda x, y: (np.hstack([x, 0 * x, x, 1 + 0 * x]), y),
    "a row of zeros": lambda x, y: (x * (np.arange(len(x)) > 0)[:, None], y),
    "classes without spread": lambda x, y: (x[y], y),
    "classes far apart": lambda x, y: (np.tile(10 * x + 1e8 * x[y], 20), y),
    "a class of one": lambda x, y: (x, np.append(y[1:], 9)),
    "only classes of one": lambda x, y: (x[:4], np.arange(4)),
    "two rows": lambda x, y: (x[:2], np.arange(2)),
    "two for each class": lambda x, y: (x[:40], np.arange(40) // 2),
    "tiny values": lambda x, y: (1e-20 * x, y),
    "large values": lambda x, y: (1e6 * x, y),
}
NOT_APPLICABLE = {
    "lead": {"a class of one", "only classes of one", "two rows"},
    "nleep": {"only classes of one", "two rows", "two for each class", "large values"},
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.usefixtures("saturation_allowed")
def test_awkward_data_gives_finite_scores_or_a_reason(blobs, measure, kind):
    features, labels = AWKWARD[kind](*blobs(60))
    for name in METRICS.keys() - {"rest"}:
        if kind in NOT_APPLICABLE.get(name, ()):
            with pytest.raises(InputError, match=name.upper()):
                measure(name, features, labels)
        else:
            parts = measure(name, features, labels)
            assert np.isfinite(METRICS[name].combine([parts] * 3, Settings())).all(), name


@pytest.mark.parametrize("name", METRICS)
def test_parts_survive_the_cache_format_and_twins_tie(blobs, measure, name):
    features, labels = blobs()
    hub = [measure(name, matrix, labels) for matrix in (features, features[:, :5], features)]
    stored = []
    for parts in hub:
        np.savez(file := io.BytesIO(), **parts)
        stored.append(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    scores = METRICS[name].combine(stored, Settings())
    np.testing.assert_array_equal(scores, METRICS[name].combine(hub, Settings()))
    assert scores[0] == pytest.approx(scores[2]) != scores[1]


@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("sfda", 20, 2),
        ("sfda_com", 20, 2),
        ("hscore", 20, 2),
        ("ncti", 20, 2),
        ("nleep", 16, 3),
        ("logme", 4, 4),
    ],
)
def test_saturation_warns_by_name_and_alike_for_every_model(blobs, measure, name, rows, classes):
    with pytest.warns(ScoreWarning, match=METRICS[name].label) as caught:
        hub = [measure(name, *blobs(rows, columns, classes)) for columns in (40, 70)]
    assert len(caught) == len(hub)
    assert len({str(warning.message) for warning in caught}) == 1


def test_nce_warns_when_every_sample_has_its_own_source_class():
    with pytest.warns(ScoreWarning, match="NCE"):
        assert metrics.nce(np.eye(6), [0, 0, 0, 1, 1, 1]) == 0


def test_rankme_ties_on_copies_of_one_image():
    with pytest.warns(ScoreWarning, match="RankMe"):
        assert {metrics.rankme(np.ones((20, width))) for width in (5, 50)} == {1}


def test_logme_tells_true_labels_from_shuffled_ones_on_few_samples(cases):
    wide = cases["wide"]
    shuffled = np.random.default_rng(0).permutation(wide.labels)
    assert metrics.logme(wide.features, wide.labels) > metrics.logme(wide.features, shuffled) + 0.1


@pytest.mark.parametrize(
    "rename",
    [
        lambda y: np.array(["cat", "émeu", ""])[y],
        lambda y: [("a", 1, "1")[label] for label in y],
        lambda y: (y / 2 - 1).tolist(),
        lambda y: y[:, None],
        lambda y: pd.Series(y, index=y[::-1], dtype="Int64"),
        lambda y: pd.Categorical(np.array(list("abc"))[y], categories=list("zcba")),
        lambda y: y.astype("datetime64[D]"),
    ],
)
def test_labels_of_any_type(blobs, rename):
    features, labels = blobs()
    assert metrics.logme(features, rename(labels)) == pytest.approx(metrics.logme(features, labels))


@pytest.mark.parametrize(
    "wrap", [np.ndarray.tolist, pd.DataFrame, lambda x: pd.DataFrame(x).convert_dtypes()]
)
def test_features_in_other_containers(blobs, wrap):
    features, labels = blobs()
    assert metrics.sfda(wrap(features), labels) == pytest.approx(metrics.sfda(features, labels))


@pytest.mark.slow
def test_tensors(blobs):
    with warnings.catch_warnings(action="ignore"):
        import torch

    features, labels = blobs()
    tensor = torch.tensor(features, dtype=torch.bfloat16, requires_grad=True)
    plain = tensor.detach().double().numpy()
    assert metrics.logme(tensor, torch.tensor(labels)) == pytest.approx(metrics.logme(plain, labels))


@pytest.mark.parametrize(
    ("features", "labels", "cause"),
    [
        (np.eye(3), [0, 1], "one label for each of the 3 rows"),
        (np.eye(3), np.eye(2), "for each of the 3 rows"),
        (np.eye(3), None, "one label for each"),
        (np.eye(3), [0, 1, np.nan], "missing"),
        (np.eye(3), ["a", "b", np.nan], "missing"),
        (np.eye(3), ["a", None, "b"], "missing.*row 1"),
        (np.eye(3), pd.array([0, 1, pd.NA]), "missing"),
        (np.eye(3), [{}, {}, {}], "plain numbers or strings"),
        (np.ones(3), [0, 1, 1], "matrix"),
        (np.ones((3, 2, 2)), [0, 1, 1], "matrix"),
        (np.ones((0, 2)), [], "matrix"),
        ([[1, 2], [3]], [0, 1], "equal length"),
        ([["a"], ["b"]], [0, 1], "real numbers"),
        (1j * np.eye(2), [0, 1], "real numbers"),
        (1e200 * np.eye(2), [0, 1], "Scale them down"),
    ],
)
def test_bad_input_is_refused_with_its_cause(features, labels, cause):
    with pytest.raises(InputError, match=cause):
        metrics.logme(features, labels)


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, rest_repro.agreement, rest_repro.metrics;"
        "print(sorted({'torch', 'sklearn', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_closed_triangles_is_its_formula_on_dense_matrices():
    features = np.random.default_rng(0).normal(3, 1, (60, 8))
    centred = features - features.mean(axis=0)
    cosines = centred @ centred.T / np.linalg.norm(centred, axis=1)
    np.fill_diagonal(cosines, -np.inf)
    graph = (cosines >= np.sort(cosines, axis=1)[:, [-10]]).astype(float)
    assert metrics.closed_triangles(features) == pytest.approx((graph @ graph * graph).sum() / 6000)
    with pytest.warns(ScoreWarning, match="Closed triangles"):
        assert metrics.closed_triangles(features[:11]) == 0
