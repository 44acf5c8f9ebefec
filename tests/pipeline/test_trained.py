"""`--save-model` and `--finetune`, as a user calls them. tests/saved/ covers each library."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file
from saved_models import predictor
from scipy.special import softmax
from torch.optim.optimizer import register_optimizer_step_pre_hook
from toys import class_folders, picture, small_network

import rest_repro
from rest_repro import RestError, rank, read_results
from rest_repro._presets import read_preset
from rest_repro._store import clear_cache
from rest_repro.cli import main
from rest_repro.metrics import fit_head
from rest_repro.results import Candidate
from rest_repro.train import _compare, _fit, _transfer
from rest_repro.train._trainer import Trainer

QUICK = {"metrics": "ridge", "source": "none", "resamples": 0}
LABELS = {
    "classification": ["red", "green", "blue"],
    "multilabel": [["red", "warm"], ["green"], ["blue", "warm"]],
    "regression": [1000.5, 1200.25, 1400.75],
}


@pytest.fixture(autouse=True)
def recipe(monkeypatch):
    """The short recipe, with few steps."""
    values = read_preset("truth", "short") | {"steps": 4}
    monkeypatch.setattr(_transfer, "read_preset", lambda *_: values)
    return values


@pytest.fixture(scope="module")
def hub(checkpoints):
    return [f"{name}#size=32" for name in checkpoints[:2]]


@pytest.fixture(scope="module")
def embedded_once(hub, tmp_path_factory):
    """A folder with the images of these tests, and a cache with their features."""
    root = tmp_path_factory.mktemp("trained")
    class_folders(root / "images/split/train", each=10)
    class_folders(root / "images/split/test", each=4, seed=1)
    (root / "images/tinted").mkdir()
    for index in range(30):
        picture(index, index).save(root / f"images/tinted/{index}.png")
    for index in range(24):
        (folder := root / "images/noise" / f"class{index % 2}").mkdir(parents=True, exist_ok=True)
        picture(index).save(folder / f"{index}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        rest_repro.embed(sorted(root.glob("images/**/*.png")), hub, source="none", samples=200)
    return root


@pytest.fixture
def images(embedded_once, private_cache, tmp_path):
    """The test's own copy of both, so that it spends its time on training."""
    shutil.copytree(embedded_once / "cache", private_cache, dirs_exist_ok=True)
    return shutil.copytree(embedded_once / "images", tmp_path / "images")


@pytest.fixture
def split(images):
    return images / "split"


@pytest.fixture
def trained_on(monkeypatch):
    """The names of the images of each fine-tuning."""
    seen, fit = [], Trainer.fit

    def recording(self, run, train, *more):
        seen.append({image.name for image in train.images})
        return fit(self, run, train, *more)

    monkeypatch.setattr(Trainer, "fit", recording)
    return seen


def tinted(images, task):
    paths = [images / f"tinted/{index}.png" for index in range(30)]
    return paths, [LABELS[task][index % 3] for index in range(30)]


@pytest.mark.parametrize("task", LABELS)
def test_the_saved_head_is_the_one_whose_estimate_is_printed(hub, images, task):
    paths, labels = tinted(images, task)
    answer = rank(paths, hub, labels=labels, task=task, save_model="model", **QUICK).to_dict()
    assert answer["trained"]["saved"] == answer["recommended"] is not None
    features = rest_repro.embed(paths, hub, source="none")[answer["recommended"]]
    targets = {
        "classification": [sorted(LABELS[task]).index(label) for label in labels],
        "multilabel": [[tag in str(tags) for tag in ("blue", "green", "red", "warm")] for tags in labels],
        "regression": labels,
    }[task]
    expected = fit_head(features, targets, task).head.outputs(features)
    scores, answers = zip(*map(predictor("model"), paths), strict=True)
    # Calibration only scales and shifts each output, and leaves a regression's alone.
    for saved, fitted in zip(np.stack(scores).T, expected.T, strict=True):
        line = [1, 0] if task == "regression" else np.polyfit(saved, fitted, 1)
        assert line[0] > 0
        np.testing.assert_allclose(np.polyval(line, saved), fitted, atol=0.1 * np.std(expected))
    assert task == "regression" or sum(a == b for a, b in zip(answers, labels, strict=True)) > 24
    (estimate,) = (one["estimate"] for one in answer["models"] if one["name"] == answer["recommended"])
    printed = f"{estimate['value']:.2f}" if task == "regression" else f"{estimate['value']:.1f}%"
    assert f"{estimate['measure']} on 30 training images is {printed}" in Path("model/README.md").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize("task", LABELS)
def test_without_a_test_split_one_is_set_aside_before_the_ranking(hub, images, trained_on, task):
    paths, labels = tinted(images, task)
    ranking = rank(paths, hub, labels=labels, task=task, finetune=1, **QUICK)
    ranked = set(ranking.results.manifest["images"]["data"])
    assert len(ranked) == 24
    assert trained_on[0] < ranked
    assert "6 images are set aside" in str(ranking)
    candidates = ranking.to_dict()["trained"]["candidates"]
    assert [one["finetuned"] for one in candidates] == [False, True]
    assert all(np.isfinite([one["validation"], one["test"]]).all() for one in candidates)


def test_the_test_split_chooses_nothing(hub, split):
    def candidates():
        return rank(split, hub, finetune=9, **QUICK).to_dict()["trained"]["candidates"]

    before = candidates()
    for old, new in [("class0", "spare"), ("class1", "class0"), ("class2", "class1"), ("spare", "class2")]:
        (split / "test" / old).rename(split / "test" / new)
    after = candidates()
    assert len(before) == 4
    assert all(old.pop("test") > new.pop("test") for old, new in zip(before, after, strict=True))
    assert before == after


def only_winner(monkeypatch, wins):
    """Every other candidate gets 0 on validation."""

    def candidate(name, finetuned, validation, test):
        return Candidate(name, finetuned, validation if wins(name, finetuned) else 0.0, test)

    monkeypatch.setattr(_compare, "Candidate", candidate)


@pytest.mark.parametrize("finetuned", [False, True])
def test_one_model_is_recommended_described_and_saved(hub, split, monkeypatch, finetuned):
    first = rank(split, hub, **QUICK).recommended
    only_winner(monkeypatch, lambda name, tuned: name != first and tuned == finetuned)
    ranking = rank(split, hub, finetune=2, save_model="model", **QUICK)
    answer, record = ranking.to_dict(), ranking.results.record
    chosen = answer["trained"]["saved"]
    assert first != chosen == answer["recommended"] == answer["test"]["model"] == record.mistakes.model
    assert answer["verdict"][0].startswith(f"Take {chosen}")
    assert answer["winner"] is None
    assert f"{answer['test']['value']:.1f}%" in Path("model/README.md").read_text(encoding="utf-8")
    test = ranking.predictions.query("split == 'test'")
    scores = np.stack([predictor("model")(split / path)[0] for path in test["path"]])
    np.testing.assert_allclose(softmax(scores, axis=1).max(axis=1), test["confidence"], atol=1e-3)


def test_a_fine_tuned_winner_is_saved_as_it_was_tested(hub, split, monkeypatch):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    ranking = rank(split, hub[:1], finetune=1, save_model="model", **QUICK)
    answer = ranking.to_dict()
    (best,) = (one for one in answer["trained"]["candidates"] if one["chosen"])
    assert best["finetuned"]
    assert (answer["test"]["finetuned"], answer["test"]["value"]) == (True, pytest.approx(best["test"]))
    assert ", fine-tuned, which did best" in answer["verdict"][0]
    assert ranking.predictions["split"].value_counts().to_dict() == {"train": 24, "validation": 6, "test": 12}
    predict, paths = predictor("model"), list(split.glob("test/*/*.png"))
    assert 100 * np.mean([predict(path)[1] == path.parent.name for path in paths]) == pytest.approx(
        best["test"]
    )
    old = load_file(hub[0].partition("@")[2].partition("#")[0])
    first = next(key for key in sorted(old) if old[key].ndim == 4)
    assert not old[first].equal(load_file("model/model.safetensors")[first])


def test_a_stopped_fine_tuning_goes_on_and_a_finished_one_is_not_repeated(
    hub, split, recipe, monkeypatch, caplog
):
    recipe.update(steps=6, checkpoint_seconds=0)
    steps = []

    def stop_at_the_third(optimiser, *_):
        steps.append(optimiser.param_groups[0]["lr"])
        if len(steps) == 3:
            raise KeyboardInterrupt

    def run():
        return rank(split, hub[:1], finetune=1, out="results", **QUICK).to_dict()["trained"]

    monkeypatch.setattr(logging.getLogger("rest_repro"), "propagate", True)
    with register_optimizer_step_pre_hook(stop_at_the_third):
        with caplog.at_level("INFO", "rest_repro"), pytest.raises(KeyboardInterrupt):
            run()
        assert "for 6 steps of 16 images: about" in caplog.text
        assert len(read_results("results").scores)
        resumed = run()
        assert run() == resumed
        assert len(steps) == 7  # the interrupted one is taken twice
        clear_cache(downloads=False)
        assert run() == resumed
    assert steps[:2] + steps[3:7] == steps[7:]  # the learning rates of an undisturbed run


def test_a_refused_training_leaves_no_result_folder(hub, split):
    with pytest.raises(SystemExit):
        main([str(split), "--models", *hub, "--task", "none", "--save-model", "model"])
    assert not Path("outputs").exists()


def test_the_command_shows_it_everywhere_and_may_keep_all_in_one_folder(hub, split, capsys):
    (split / "test/class0/cut.png").write_bytes((split / "test/class0/0.png").read_bytes()[:300])
    shutil.copy(split / "train/class1/0.png", split / "test/class1/copy.png")
    arguments = [str(split), "--models", *hub, "--metrics", "ridge", "--finetune", "1", "--out", "all"]
    arguments += ["--save-model", "all/model", "--save-embeddings", "all/features"]
    main([*arguments, "--dry-run"])
    assert "To fine-tune: the first 1 model." in capsys.readouterr().out
    assert not Path("all").exists()
    for _ in range(2):
        main([*arguments, "--json"])
        printed = capsys.readouterr()
    assert json.loads(printed.out)["trained"] == read_results("all").manifest["trained"]
    for text in (printed.err, Path("all/report.html").read_text(encoding="utf-8")):
        for part in (
            "Test accuracy",
            "linear head",
            "on the 12 test images",
            "leaves out 1 test image with a copy",
        ):
            assert part in " ".join(text.split())
    assert predictor("all/model")(split / "train/class2/0.png")[1] == "class2"
    assert len(rest_repro.read_embeddings("all/features").models) == 2


@pytest.mark.parametrize("options", ["--metrics ridge", "--metrics ridge --finetune 1", "--metrics rest"])
def test_nothing_is_saved_where_nothing_was_learnt(hub, images, capsys, options):
    with pytest.raises(SystemExit, match="1"):
        main([str(images / "noise"), "--models", *hub, *options.split(), "--save-model", "model"])
    assert "recommends no model" in capsys.readouterr().out
    assert not Path("model").exists()
    assert len(list(Path("outputs").glob("*/report.html"))) == 1


def test_what_cannot_be_done_is_refused_before_any_work(hub, labelled, flat, forwarded):
    Path("mine").mkdir()
    Path("mine/thesis.txt").touch()
    arrays = rest_repro.Embeddings.from_arrays({"a": np.eye(6)}, labels=[0, 1] * 3)
    for given, options, cause in [
        (flat, {"models": hub, "finetune": 1}, "needs labels"),
        (arrays, {"save_model": "model"}, "embeddings hold neither"),
        (labelled, {"models": hub, "finetune": -1}, "finetune"),
        (labelled, {"models": hub, "save_model": "mine"}, "holds other files"),
        (labelled, {"models": hub, "save_model": "same", "out": "same"}, "folder of its own"),
        (labelled, {"models": [small_network(0)], "save_model": "model"}, "module of your own"),
    ]:
        with pytest.raises(RestError, match=cause):
            rank(given, **options)
    assert not forwarded


def test_the_ranking_is_on_disk_when_fine_tuning_is_stopped(hub, split):
    def stopped(*_):
        raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(stopped), pytest.raises(SystemExit):
        main([str(split), "--models", *hub, "--metrics", "ridge", "--finetune", "1"])
    (report,) = Path("outputs").glob("*/report.html")
    assert "#size=32" in report.read_text(encoding="utf-8")


def test_a_model_that_cannot_be_saved_is_named_before_any_training(hub, split, trained_on, monkeypatch):
    def refusing(model):
        raise RestError("It has two heads.")

    monkeypatch.setattr(_fit, "check_savable", refusing)
    trained = rank(split, hub, finetune=2, save_model="model", **QUICK).to_dict()["trained"]
    assert (trained["saved"], trained["problem"], trained_on) == (None, "It has two heads.", [])


def test_a_model_is_saved_though_no_metric_that_ran_read_the_labels(hub, images):
    paths, labels = tinted(images, "regression")
    ranking = rank(paths, hub, labels=labels, metrics=["leep", "rest"], source="none", save_model="model")
    assert list(ranking.results.scores["metric"].unique()) == ["rest"]
    assert ranking.to_dict()["trained"]["saved"] == ranking.recommended
    assert "trained on 30 images" in Path("model/README.md").read_text(encoding="utf-8")
