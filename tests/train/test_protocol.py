import numpy as np
import pytest
from omegaconf import OmegaConf
from sklearn.metrics import balanced_accuracy_score, log_loss

from rest_repro._errors import InputError
from rest_repro._presets import preset_names, read_preset
from rest_repro._records import LazyImage
from rest_repro.inputs import Annotations, ImageSet
from rest_repro.inputs._spec import MEASURES
from rest_repro.metrics import truth_measure
from rest_repro.train import TruthConfig, check, describe
from rest_repro.train._evaluation import best_first, evaluate
from rest_repro.train._validation import validation_split

TASKS = ("classification", "multilabel", "regression")


def evaluated(name, logits, targets):
    return evaluate(truth_measure(name, "classification"), logits, targets)


@pytest.mark.parametrize("name", preset_names("truth"))
def test_a_preset_fits_the_schema_and_spells_out_its_defaults(name):
    merged = OmegaConf.merge(OmegaConf.structured(TruthConfig), read_preset("truth", name))
    assert OmegaConf.to_object(merged) == TruthConfig(**read_preset("truth", name))
    assert name == "short" or OmegaConf.to_object(merged) == TruthConfig(name)


def test_the_preset_is_sfda_s_protocol_and_any_change_is_named():
    full = describe(TruthConfig(**read_preset("truth", "finetune")))
    assert full["learning_rates"] == [0.1, 0.01, 0.001, 0.0001]
    assert full["weight_decays"] == [1e-3, 1e-4, 1e-5, 1e-6, 0]
    assert [full[key] for key in ("steps", "batch_size", "repeats", "protocol")] == [5000, 128, 3, "full"]
    same = TruthConfig("finetune", learning_rates=full["learning_rates"][::-1], image_size=224)
    assert describe(same)["protocol"] == "full"
    reduced = describe(TruthConfig("finetune", steps=50, image_size=64))
    assert reduced["protocol"] == "reduced"
    assert reduced["reductions"] == ["steps is 50, not 5000", "image_size is 64, not 224"]
    assert describe(TruthConfig("probe"))["label"] == "a linear probe's test accuracy"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("method", "fine-tune"), ("validation", 0), ("validation", 20), ("penalties", [0])],
        *[("learning_rates", []), ("learning_rates", [np.nan]), ("weight_decays", [-1]), ("steps", 0)],
        *[("batch_size", 1), ("repeats", 0), ("image_size", 0), ("checkpoint_seconds", np.nan)],
    ],
)
def test_bad_values_are_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        check(TruthConfig(**{name: value}))


def test_single_label_measures_agree_with_scikit_learn():
    generator = np.random.default_rng(0)
    labels = generator.choice(3, 200, p=[0.7, 0.2, 0.1])
    targets = np.eye(3, dtype=bool)[labels]
    logits = generator.normal(size=(200, 3)) + targets + [1, 0, 0]
    top1, per_class = (evaluated(name, logits, targets) for name in ("top1", "mean_per_class"))
    assert top1["accuracy"] == pytest.approx(100 * np.mean(logits.argmax(1) == labels))
    assert per_class["accuracy"] == pytest.approx(100 * balanced_accuracy_score(labels, logits.argmax(1)))
    assert top1["loss"] == pytest.approx(log_loss(labels, np.exp(logits) / np.exp(logits).sum(1)[:, None]))


def test_every_measure_that_a_target_may_name_has_the_name_that_the_docs_show():
    names = {task: [truth_measure(name, task).name for name in MEASURES] for task in TASKS}
    assert names == {
        "classification": ["top-1 accuracy", "mean per-class accuracy", "11-point mAP"],
        "multilabel": ["mean average precision", "mean average precision", "11-point mAP"],
        "regression": ["R² in percent"] * 3,
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("task", "targets"), [("multilabel", np.zeros((2, 1), bool)), ("regression", [[3], [3]])]
)
def test_an_undefined_measure_leaves_the_choice_to_the_loss(task, targets):
    near, far = (
        evaluate(truth_measure("top1", task), np.full((2, 1), value), np.array(targets))
        for value in (4.0, 9.0)
    )
    assert near["accuracy"] == far["accuracy"] == 0
    assert best_first([far, near]) == [near, far]


@pytest.mark.filterwarnings("error")
def test_a_class_without_test_images_is_left_out_of_the_mean():
    targets, logits = np.eye(3, dtype=bool)[[0, 0, 0, 1]], np.eye(3)[[0, 0, 2, 1]]
    assert evaluated("mean_per_class", logits, targets)["accuracy"] == pytest.approx(100 * (2 / 3 + 1) / 2)
    assert evaluated("top1", logits, targets)["accuracy"] == 75


def test_eleven_point_map_on_a_worked_example():
    # Class 0 is found at ranks 1 and 3, class 1 has equal scores, and class 2 is in no image.
    logits = np.array([[4, 0, 0], [3, 0, 0], [2, 0, 0], [1, 0, 0]])
    targets = np.array([[1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 0, 0]], bool)
    expected = ((6 * 1 + 5 * 2 / 3) / 11 + 1 / 4) / 2
    assert evaluated("map11", logits, targets)["accuracy"] == pytest.approx(100 * expected)


def test_accuracy_decides_then_loss_and_divergence_loses():
    grid = [{"accuracy": a, "loss": loss} for a, loss in [(None, None), (80, 0.1), (90, 0.5), (90, 0.3)]]
    assert best_first(grid) == [grid[3], grid[2], grid[1]]


def test_validation_is_stratified_seeded_and_keeps_copies_together():
    digests = [*map(str, range(27)), "0", "1", "2", "3"]
    labels = np.array([0] * 20 + [1] * 6 + [2] + [0] * 4)
    names, annotations = list(map(str, range(31))), Annotations(labels.tolist(), "abc")
    images = ImageSet(
        "toy",
        names,
        lambda row: LazyImage(names[row], digests[row], None),
        names,
        "memory",
        "all",
        annotations,
    )
    splits = [validation_split(images, 0.2, seed) for seed in range(8)]
    for kept, held in splits:
        assert sorted(kept + held) == list(range(31))
        assert not {digests[row] for row in kept} & {digests[row] for row in held}
        assert np.bincount(labels[[row for row in held if row < 27]], minlength=3).tolist() == [4, 1, 0]
    assert len({tuple(held) for _, held in splits}) > 4
    with pytest.raises(InputError, match="none is left to validate on"):
        validation_split(images.take([0, 20, 26]), 0.2, 0)
