"""`--save-model` and `--finetune`, as docs/training.md shows them, and the model folders of a release."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
from released.common import (
    ANSWERS,
    COLOURS,
    MODELS,
    SMALL,
    assert_answer,
    assert_holds,
    facts,
    files_in,
    image,
    module,
    tinted,
)
from safetensors.torch import load_file
from saved_models import predictor
from sklearn.metrics import r2_score

from rest_repro import RestError, rank, read_results

VERSION_1 = Path(__file__).parents[1] / "formats" / "model" / "v1"
FORMS = ["timm", "torchvision", "transformers", "transformers_head"]
FILES = {"README.md", "config.json", "manifest.json", "model.safetensors"}
PROBES = [f"colours/test/{name}.png" for name in ("red/111", "green/103", "blue/107")]
TASKS = {
    "classes": {"images": "colours"},
    "tags": {"images": "colours.csv", "label_column": ["red", "purple"]},
    "numbers": {"images": "colours.csv", "label_column": "redness"},
}


def before_calibration(predictions, released, task):
    """With the scores scaled back onto the release's: by one temperature, or a line for each label."""
    found, old = (np.array([scores for scores, _ in side]) for side in (predictions, released))
    if task == "classes":
        lines = [(np.sum(found * old) / np.sum(found**2), 0)] * found.shape[1]
    else:
        lines = [
            np.polyfit(*pair, 1) if task == "tags" else (1, 0) for pair in zip(found.T, old.T, strict=True)
        ]
    scales, shifts = np.transpose(lines)
    assert (scales > 0).all()
    return [
        (scores, answer)
        for scores, (_, answer) in zip((found * scales + shifts).tolist(), predictions, strict=True)
    ]


def saved_model(folder, task):
    """What a user's program gets from the folder."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True)
    return {
        "names": model.pretrained_cfg["label_names"],
        "preprocessing": timm.data.resolve_model_data_config(model),
        "predictions": before_calibration(
            list(map(predictor(folder), PROBES)), ANSWERS[f"saved {task}"]["predictions"], task
        ),
        "manifest": json.loads((folder / "manifest.json").read_bytes()) | {"weights_sha256": None},
    }


def linear_candidates(trained, tested=True):
    """The fine-tuned ones may vary with the processor, and with them the choice."""
    types = [float, float if tested else type(None), bool]
    for one in trained["candidates"]:
        assert [type(one[key]) for key in ("validation", "test", "chosen")] == types
    return [one | {"chosen": None} for one in trained["candidates"] if one["finetuned"] is False]


def chosen_of(trained):
    (chosen,) = (one for one in trained["candidates"] if one["chosen"])
    best = max(trained["candidates"], key=lambda one: (round(one["validation"], 9), not one["finetuned"]))
    assert chosen == best
    return chosen


def backbone_is_unchanged(folder, model):
    before, after = load_file(model.partition("@")[2]), load_file(folder / "model.safetensors")
    return all(tensor.equal(after[key]) for key, tensor in before.items() if not key.startswith("fc."))


@pytest.mark.parametrize("task", TASKS)
def test_the_saved_head_gives_its_released_outputs(task, tmp_path):
    ranking = rank(**TASKS[task], models=SMALL[1], metrics="ridge", save_model=tmp_path)
    assert_answer(f"save {task}", facts(ranking.to_dict()))
    assert_answer(f"saved {task}", saved_model(tmp_path, task))
    assert files_in(tmp_path) == FILES
    assert backbone_is_unchanged(tmp_path, MODELS[1])
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    assert manifest["weights_sha256"] == hashlib.sha256(Path("b.safetensors").read_bytes()).hexdigest()


def test_the_flag_saves_the_recommended_model(rest_rank, tmp_path):
    command = f"colours --models {' '.join(SMALL)} --json --out"
    answer = json.loads(rest_rank(command, tmp_path / "out", "--save-model", tmp_path / "model"))
    assert answer["trained"]["saved"] == answer["recommended"]
    assert answer["trained"]["problem"] is None
    assert backbone_is_unchanged(tmp_path / "model", answer["recommended"])


def test_finetuning_with_a_test_split_saves_the_best_on_validation_as_it_was_tested(rest_rank, tmp_path):
    command = f"colours --models {' '.join(SMALL)} --finetune 2 --json --out"
    answer = json.loads(rest_rank(command, tmp_path / "out", "--save-model", tmp_path / "model"))
    trained = answer["trained"]
    assert_answer("json", facts(answer) | {"trained": None})
    measure, released = ANSWERS["finetune classes"]
    linear = {one["model"]: one for one in linear_candidates(trained)}
    (same,) = (one for one in released if one["model"] in linear)  # the first two are not the release's
    # The release validated on a fifth of the images. Folds now hold out all 96.
    found = linear[same["model"]]
    assert_holds(
        [trained["measure"], found], [measure, same | {"validation": 100 * 83 / 96}], "finetune classes"
    )
    assert [(one["model"], one["finetuned"]) for one in trained["candidates"]] == [
        (model["name"], finetuned) for model in answer["models"][:2] for finetuned in (False, True)
    ]
    chosen = chosen_of(trained)
    assert (trained["saved"], trained["problem"]) == (chosen["model"], None)
    assert backbone_is_unchanged(tmp_path / "model", chosen["model"]) != chosen["finetuned"]
    predict = predictor(tmp_path / "model")
    right = [predict(path)[1] == path.parent.name for path in Path("colours", "test").glob("*/*.png")]
    assert 100 * sum(right) / len(right) == pytest.approx(chosen["test"])


def test_finetuning_without_a_test_split_learns_from_every_image(tmp_path):
    """The release set a fifth aside, as the "finetune numbers" answers record. See CHANGELOG.md."""
    options = {"models": SMALL[2], "metrics": "ridge", "group_column": "patient", "finetune": 1}
    ranking = rank(**TASKS["numbers"], **options, save_model=tmp_path)
    answer, ranked = ranking.to_dict(), ranking.results.manifest["images"]["data"]
    trained, (_, measure, (linear,)) = answer["trained"], ANSWERS["finetune numbers"]
    assert_holds(facts(answer)["data"], ANSWERS["save numbers"]["data"], "finetune numbers")
    assert sorted(int(Path(name).stem) for name in ranked) == list(range(48))
    assert_holds(
        [trained["measure"], linear_candidates(trained, tested=False)],
        [measure, [linear | {"validation": 0.852577, "test": None}]],
        "finetune numbers",
    )

    # Here fine-tuning wins on validation.
    chosen = chosen_of(trained)
    assert chosen["finetuned"]
    assert chosen["validation"] == pytest.approx(0.876, abs=0.02)
    assert not backbone_is_unchanged(tmp_path, MODELS[2])
    table, predict = pd.read_csv("colours.csv"), predictor(tmp_path)
    assert r2_score(table["redness"], [predict(path)[1] for path in table["file"]]) > chosen["validation"]


def test_if_nothing_is_learnt_the_ranking_is_written_and_the_status_is_1(rest_rank, tmp_path, capsys):
    for seed in range(24):
        (tmp_path / "noise" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        image(seed).save(tmp_path / "noise" / "ab"[seed % 2] / f"{seed}.png")
    folders = (tmp_path / "noise", "--out", tmp_path / "out", "--save-model", tmp_path / "model")
    with pytest.raises(SystemExit) as stopped:
        rest_rank(f"--models {SMALL[0]} --metrics ridge --json", *folders)
    answer = json.loads(capsys.readouterr().out)
    assert stopped.value.code == 1
    assert (answer["recommended"], answer["trained"]["saved"]) == (None, None)
    assert isinstance(answer["trained"]["problem"], str)
    assert list(read_results(tmp_path / "out").scores["model"]) == [MODELS[0]]
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    "arguments",
    [("pile", SMALL), ("colours", {"mine": module(6)}), (VERSION_1.parents[1] / "embeddings/v1/images",)],
    ids=["no labels", "a module", "embeddings"],
)
def test_what_could_not_be_saved_is_refused_by_the_plan(arguments, tmp_path):
    assert rank(*arguments, metrics="rankme", dry_run=True).to_dict()["models"]
    with pytest.raises(RestError):
        rank(*arguments, metrics="rankme", dry_run=True, save_model=tmp_path / "model")


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(RestError):
        rank("colours", SMALL, save_model=tmp_path)
    assert (files_in(tmp_path), (tmp_path / "README.md").read_text()) == ({"README.md"}, "mine")


@pytest.mark.parametrize("form", FORMS)
def test_version_1_opens_with_the_lines_of_its_readme(form, tmp_path):
    for label, colour in enumerate(COLOURS):
        tinted(999, label, 0.4).save(tmp_path / f"{colour}.png")
    predict = predictor(VERSION_1 / form)
    scores, answers = zip(*(predict(tmp_path / f"{colour}.png") for colour in COLOURS), strict=True)
    assert answers == COLOURS
    assert_answer(f"version 1 {form}", scores)


def test_version_1_can_be_ranked_and_saved_again_in_the_same_form(tmp_path):
    config = json.loads((VERSION_1 / "torchvision" / "config.json").read_bytes())
    weights = VERSION_1 / "torchvision" / "model.safetensors"
    models = {
        "timm": {"model": f"timm:local-dir:{VERSION_1 / 'timm'}"},
        "torchvision": {
            "model": f"torchvision:{config['torchvision_model']}@{weights}",
            "arguments": {key: value for key, value in config["arguments"].items() if key != "num_classes"},
            "size": 32,
        },
        **{form: {"model": f"hf:{VERSION_1 / form}"} for form in FORMS[2:]},
    }
    for form, model in models.items():
        ranking = rank("colours", [model | {"name": form}], metrics="ridge", save_model=tmp_path / form)
        assert_answer(f"version 1 {form} ranked", facts(ranking.to_dict())["models"])
        assert files_in(tmp_path / form) == files_in(VERSION_1 / form)
        place, found = f"version 1 {form} saved again", predictor(tmp_path / form)(PROBES[0])
        assert_answer(place, *before_calibration([found], [ANSWERS[place]], "classes"))


@pytest.mark.parametrize("form", FORMS)
def test_saving_onto_version_1_replaces_its_files_and_keeps_the_users(form, tmp_path):
    folder = shutil.copytree(VERSION_1 / form, tmp_path / "model")
    mine = {"notes.txt", "checks/today.txt"}
    (folder / "checks").mkdir()
    for name in mine:
        (folder / name).write_text(name)
    rank("colours", SMALL[1], metrics="ridge", save_model=folder)
    assert files_in(folder) == FILES | mine
    assert all((folder / name).read_text() == name for name in mine)
    assert_answer("saved classes", saved_model(folder, "classes"))
