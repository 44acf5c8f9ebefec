"""`--save-model` and `--finetune`, as a user calls them. tests/saved/ covers each library."""

import html
import json
import logging
import re
import shutil
import signal
from dataclasses import replace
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
from rest_repro._store import clear_cache
from rest_repro.api import _stages
from rest_repro.cli import main
from rest_repro.metrics import fit_head
from rest_repro.train import _choice, _folds, _tuned
from rest_repro.train._trainer import Trainer

pytestmark = pytest.mark.usefixtures("few_steps")
QUICK = {"metrics": "ridge", "source": "none", "resamples": 0}
LABELS = {
    "classification": ["red", "green", "blue"],
    "multilabel": [["red", "warm"], ["green"], ["blue", "warm"]],
    "regression": [1000.5, 1200.25, 1400.75],
}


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

    def recording(self, run, *more):
        seen.append(set(run.train.names))
        return fit(self, run, *more)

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
def test_without_a_test_split_every_image_is_ranked_validated_and_learnt(
    hub, images, trained_on, monkeypatch, task
):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    paths, labels = tinted(images, task)
    ranking = rank(paths, hub[:1], labels=labels, task=task, finetune=1, save_model="model", **QUICK)
    ranked, answer = set(ranking.results.manifest["images"]["data"]), ranking.to_dict()
    *folds, whole = trained_on
    assert (len(ranked), len(folds), whole) == (30, 3, ranked)
    assert sorted(name for fold in folds for name in ranked - fold) == sorted(ranked)
    candidates = answer["trained"]["candidates"]
    assert [(one["finetuned"], one["test"]) for one in candidates] == [(False, None), (True, None)]
    assert answer["test"] is None
    assert "on 30 validation images" in ranking.verdict
    assert "it also chose the model" in Path("model/README.md").read_text(encoding="utf-8")
    assert is_finetuned(hub[0])
    answers = [answer for _, answer in map(predictor("model"), paths)]
    if task == "regression":
        assert np.mean(np.square(np.subtract(answers, labels))) < 0.3 * np.var(labels)
    else:
        assert sum(a == b for a, b in zip(answers, labels, strict=True)) > 24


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
    """It gets a higher figure on validation than every other candidate, and none is stopped early."""
    validate = _folds.validate

    def rigged(finetuned):
        def validated(model, *more):
            found = validate(model, *more)
            value = model.measure.perfect * (0.9 if wins(model.name, finetuned) else 0.6)
            return replace(found, figure=replace(found.figure, value=value))

        return validated

    monkeypatch.setattr(_folds, "validate", rigged(False))
    monkeypatch.setattr(_tuned, "validate", rigged(True))
    monkeypatch.setattr(_folds.Validation, "is_behind", lambda *_: False)


def is_finetuned(entry):
    """Whether the saved model's first convolution differs from the checkpoint's."""
    old = load_file(entry.partition("@")[2].partition("#")[0])
    first = next(key for key in sorted(old) if old[key].ndim == 4)
    return not old[first].equal(load_file("model/model.safetensors")[first])


def test_among_linear_heads_the_ranking_decides(hub, split, monkeypatch):
    first = rank(split, hub, **QUICK).recommended
    only_winner(monkeypatch, lambda name, tuned: name != first and not tuned)
    answer = rank(split, hub, finetune=2, save_model="model", **QUICK).to_dict()
    assert first == answer["recommended"] == answer["trained"]["saved"] == answer["test"]["model"]
    assert "the ranking decides" in " ".join(answer["trained"]["sentences"])


def test_one_model_is_recommended_described_and_saved(hub, split, monkeypatch):
    first = rank(split, hub, **QUICK).recommended
    only_winner(monkeypatch, lambda name, tuned: name != first and tuned)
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


def test_a_fine_tuned_winner_is_saved_as_it_was_tested(hub, split, trained_on, monkeypatch):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    ranking = rank(split, hub[:1], finetune=1, save_model="model", **QUICK)
    answer = ranking.to_dict()
    (best,) = (one for one in answer["trained"]["candidates"] if one["chosen"])
    assert best["finetuned"]
    assert (answer["test"]["finetuned"], answer["test"]["value"]) == (True, pytest.approx(best["test"]))
    assert ", fine-tuned, which did best" in answer["verdict"][0]
    assert ranking.predictions["split"].value_counts().to_dict() == {"train": 30, "test": 12}
    assert [len(names) for names in trained_on] == [20, 20, 20, 30]
    assert answer["test"]["training_images"] == 30
    assert "trained on 30 images" in Path("model/README.md").read_text(encoding="utf-8")
    predict, paths = predictor("model"), list(split.glob("test/*/*.png"))
    assert 100 * np.mean([predict(path)[1] == path.parent.name for path in paths]) == pytest.approx(
        best["test"]
    )
    assert is_finetuned(hub[0])


def test_a_stopped_fine_tuning_goes_on_and_a_finished_one_is_not_repeated(
    hub, split, few_steps, monkeypatch, caplog
):
    few_steps.update(steps=6, checkpoint_seconds=0)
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
        assert "on 3 folds and then on all the images: about" in caplog.text
        assert len(read_results("results").scores)
        resumed = run()
        assert run() == resumed
        assert len(steps) == 3 * 3 + 6 + 1  # the interrupted one is taken twice
        clear_cache(downloads=False)
        assert run() == resumed
    assert steps[:2] + steps[3:16] == steps[16:]  # the learning rates of an undisturbed run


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

    monkeypatch.setattr(_choice, "check_savable", refusing)
    trained = rank(split, hub, finetune=2, save_model="model", **QUICK).to_dict()["trained"]
    assert (trained["saved"], trained["problem"], trained_on) == (None, "It has two heads.", [])


def test_a_model_is_saved_though_no_metric_that_ran_read_the_labels(hub, images):
    paths, labels = tinted(images, "regression")
    ranking = rank(paths, hub, labels=labels, metrics=["leep", "rest"], source="none", save_model="model")
    assert list(ranking.results.scores["metric"].unique()) == ["rest"]
    assert ranking.to_dict()["trained"]["saved"] == ranking.recommended
    assert "trained on 30 images" in Path("model/README.md").read_text(encoding="utf-8")


def test_a_run_that_keeps_getting_worse_is_named_and_the_linear_head_is_saved(hub, split, monkeypatch):
    monkeypatch.setattr("rest_repro.train._trainer.is_getting_worse", lambda *_: True)
    trained = rank(split, hub[:1], finetune=1, save_model="model", **QUICK).to_dict()["trained"]
    assert [(one["finetuned"], one["chosen"]) for one in trained["candidates"]] == [(False, True)]
    assert "stopped early, because its training loss kept rising" in " ".join(trained["sentences"])
    assert not is_finetuned(hub[0])


def test_a_run_that_was_begun_again_says_so(hub, split, monkeypatch):
    answers = iter([True])
    monkeypatch.setattr("rest_repro.train._trainer.is_getting_worse", lambda *_: next(answers, False))
    for _ in ("trained", "cached"):
        trained = rank(split, hub[:1], finetune=1, **QUICK).to_dict()["trained"]
        assert "begun again with a lower learning rate" in " ".join(trained["sentences"])


# So long a budget never shortens a run.
BUDGET = {"search": True, "budget": "10h", "save_model": "model", **QUICK}


def saved_accuracy(split):
    predict = predictor("model")
    return 100 * np.mean([predict(path)[1] == path.parent.name for path in split.glob("test/*/*.png")])


def test_within_a_budget_a_model_that_the_race_dropped_may_win_fine_tuned(hub, split, monkeypatch):
    monkeypatch.setattr("rest_repro.search._search._MOST_FINALISTS", 1)
    (finalist,) = rank(split, hub, search=True, **QUICK).to_dataframe()["model"]
    only_winner(monkeypatch, lambda name, finetuned: finetuned and name != finalist)
    ranking = rank(split, hub, out="out", **BUDGET)
    answer = ranking.to_dict()
    (chosen,) = (one for one in answer["trained"]["candidates"] if one["chosen"])
    name = chosen["model"]
    assert finalist != name == answer["recommended"] == answer["trained"]["saved"] == answer["test"]["model"]
    assert set(ranking.to_dataframe()["model"]) == {finalist, name}
    assert (answer["test"]["finetuned"], answer["test"]["training_images"]) == (True, 30)
    assert answer["test"]["value"] == pytest.approx(chosen["test"]) == pytest.approx(saved_accuracy(split))
    assert is_finetuned(next(entry for entry in hub if name.partition("@")[2] in entry))
    assert read_results("out").manifest["trained"] == answer["trained"]
    assert "Recommended model, fine-tuned" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [{"finetune": 0}, {"save_model": None}])
def test_a_budget_fine_tunes_nothing_if_told_not_to_or_nothing_is_saved(
    hub, split, trained_on, monkeypatch, options
):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    answer = rank(split, hub[:1], **BUDGET | options).to_dict()
    assert (trained_on, answer["test"]["finetuned"]) == ([], False)
    assert "save_model" in options or not is_finetuned(hub[0])


def test_the_flag_opts_out_too(hub, split, trained_on, monkeypatch):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    options = "--metrics ridge --source none --search --budget 10h --save-model model --finetune 0"
    main([str(split), "--models", hub[0], *options.split()])
    assert (trained_on, is_finetuned(hub[0])) == ([], False)


@pytest.mark.parametrize(("runs", "learnt"), [(2, 30), (4, 20)], ids=["in a fold", "in the last run"])
def test_ctrl_c_within_a_budget_saves_the_best_so_far(hub, split, trained_on, monkeypatch, runs, learnt):
    def interrupt(*_):
        if len(trained_on) == runs:
            raise KeyboardInterrupt

    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    with register_optimizer_step_pre_hook(interrupt):
        answer = rank(split, hub[:1], out="out", **BUDGET).to_dict()
    trained = answer["trained"]
    assert (trained["saved"], trained["problem"]) == (answer["recommended"], None)
    assert "best model so far" in " ".join(trained["sentences"])
    assert is_finetuned(hub[0]) == (runs == 4)
    assert f"trained on {learnt} images" in Path("model/README.md").read_text(encoding="utf-8")
    assert saved_accuracy(split) > 70
    assert read_results("out").manifest["trained"] == trained


def test_after_a_failed_winner_ctrl_c_describes_the_model_that_is_saved(hub, split, monkeypatch):
    failures = iter([RestError("It failed."), KeyboardInterrupt()])

    def fail(*_, **__):
        raise next(failures)

    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    monkeypatch.setattr(_choice, "finetune_on_all", fail)
    trained = rank(split, hub, **BUDGET).to_dict()["trained"]
    entry = next(entry for entry in hub if trained["saved"].partition("@")[2] in entry)
    assert any(one["chosen"] and one["finetuned"] for one in trained["candidates"]) == is_finetuned(entry)


@pytest.mark.parametrize("step", ["score", "save"])
def test_ctrl_c_in_a_short_step_after_the_race_still_saves(hub, split, trained_on, monkeypatch, step):
    original = getattr(_stages, step)

    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        return original(*arguments, **options)

    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    monkeypatch.setattr(_stages, step, interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = rank(split, hub[:1], **BUDGET).to_dict()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert answer["trained"]["saved"] == answer["recommended"]
    assert bool(trained_on) == is_finetuned(hub[0]) == (step == "save")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_where_no_folds_can_be_held_out_the_linear_head_is_still_tested(hub, split, monkeypatch):
    monkeypatch.setattr(_choice, "contest_of", failing(RestError("Too few groups.")))
    answer = rank(split, hub[:1], **BUDGET).to_dict()
    assert answer["test"]["value"] == pytest.approx(saved_accuracy(split))
    assert "Too few groups" in " ".join(answer["trained"]["sentences"])


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ("prospects_of", {}),
        ("tested", {"finetune": 0}),
        ("finetune_first", {"budget": None, "finetune": 1}),
    ],
)
def test_ctrl_c_in_any_long_step_of_a_search_saves_the_linear_head(hub, split, monkeypatch, step, options):
    monkeypatch.setattr(_stages, step, failing(KeyboardInterrupt))
    ranking = rank(split, hub[:1], **BUDGET | options)
    assert "was stopped" in ranking.verdict
    assert ranking.to_dict()["trained"]["saved"] == ranking.recommended
    assert saved_accuracy(split) > 70


def test_the_report_says_how_to_save_a_fine_tuned_winner_at_its_size(hub, split, monkeypatch):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    rank(split, hub[:1], **BUDGET | {"save_model": None, "finetune": 1, "out": "out"})
    page = html.unescape(Path("out/report.html").read_text(encoding="utf-8"))
    assert re.search(r"--models '[^']*#size=\d+' --save-model model --finetune 1", page)


def test_a_fine_tuned_model_is_not_given_the_linear_heads_other_accuracy(hub, split, monkeypatch):
    only_winner(monkeypatch, lambda name, finetuned: finetuned)
    monkeypatch.setattr("rest_repro.report._recommendation._VISIBLE_GAP", -1)
    options = QUICK | {"test_split": "none"}
    assert "Its balanced accuracy" in rank(split, hub[:1], **options).verdict
    assert "Its balanced accuracy" not in rank(split, hub[:1], finetune=1, **options).verdict
