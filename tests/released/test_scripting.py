"""`--json`, `--dry-run` and `--list-models`, and the flags and keywords of commit 134075a."""

import inspect
import json
import re
from pathlib import Path

import pytest
from released import surface
from released.common import MODELS, SMALL, assert_answer, facts, files_in

import rest_repro
from rest_repro import Ranking, embed, rank, read_embeddings, read_results

NAMED = f"--models {' '.join(SMALL)}"
READING = {
    "path_column": "file",
    "label_column": ["red", "purple"],
    "group_column": "patient",
    "split": "all",
    "exclude": ["*/0.png", "*/1.png"],
    "task": "multilabel",
}
READING_FLAGS = """--path-column file --label-column red purple --group-column patient --split all
    --exclude */0.png */1.png --task multilabel"""


@pytest.mark.parametrize("name", surface.LATER_FUNCTIONS)
def test_every_keyword_keeps_its_kind_and_its_default(name):
    released = inspect.signature(eval(f"(lambda {surface.LATER_FUNCTIONS[name]}: None)")).parameters
    found = inspect.signature(getattr(rest_repro, name)).parameters
    assert list(found)[:2] == ["images", "models"]
    changed = {"models": "starter"}  # CHANGELOG.md
    for key, parameter in released.items():
        assert (found[key].kind, found[key].default) == (parameter.kind, changed.get(key, parameter.default))


def test_help_lists_every_later_flag(rest_rank, capsys):
    with pytest.raises(SystemExit, match="0"):
        rest_rank("--help")
    assert set(surface.LATER_FLAGS.split()) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


def test_json_is_one_object_and_to_dict_is_the_same(rest_rank, tmp_path):
    answer = json.loads(rest_rank(f"colours {NAMED} --json --out", tmp_path / "out"))
    assert_answer("json", facts(answer))
    assert answer["result_folder"] == str(tmp_path / "out")
    assert (tmp_path / "out" / "report.html").is_file()
    assert answer["verdict"]

    ranking = rank("colours", SMALL)
    assert_answer("json", facts(ranking.to_dict()))
    assert (ranking.winner, ranking.recommended) == (answer["winner"], answer["recommended"])
    assert_answer("data frame", dict.fromkeys(ranking.to_dataframe()))


def test_without_out_the_result_goes_under_outputs(rest_rank):
    answer = json.loads(rest_rank(f"pile {NAMED} --metrics rest --json"))
    assert_answer("json without labels", facts(answer))
    assert Path(answer["result_folder"]).resolve().is_relative_to(Path("outputs").resolve())
    assert Path(answer["result_folder"], "report.html").is_file()


def test_verbose_adds_every_metrics_column(rest_rank, tmp_path):
    flagged = (rest_rank(f"colours {NAMED} {flag} --out", tmp_path / "out") for flag in ("", "--verbose"))
    assert ["LogME" in text for text in flagged] == [False, True]
    assert "LogME" in str(rank("colours", SMALL, verbose=True))


def test_the_reading_options_mean_the_same_as_flags_in_rank_and_in_embed(rest_rank, tmp_path):
    command = f"colours.csv {NAMED} {READING_FLAGS} --metrics ridge --json --out"
    answer = json.loads(rest_rank(command, tmp_path / "out", "--save-embeddings", tmp_path / "flag"))
    assert_answer("reading", facts(answer))
    ranking = rank("colours.csv", SMALL, metrics="ridge", save_embeddings=tmp_path / "keyword", **READING)
    assert_answer("reading", facts(ranking.to_dict()))
    saved = (read_embeddings(tmp_path / name) for name in ("flag", "keyword"))
    for embeddings in (embed("colours.csv", SMALL, **READING), *saved):
        assert (len(embeddings.paths), len(set(embeddings.groups))) == (46, 23)
        assert_answer("reading", facts(rank(embeddings, metrics="ridge").to_dict()))


def test_embed_takes_its_other_keywords():
    paths = sorted(Path("colours", "test").glob("*/*.png"))
    given = {"labels": [path.parent.name for path in paths], "groups": [row // 2 for row in range(18)]}
    sampling = {"source": "pile", "samples": 8, "labelled_samples": 12, "seed": 4, "preprocess": "squash"}
    running = {"device": "cpu", "precision": "float32", "download": False}
    embeddings = embed(images=paths, models=SMALL, **given, **sampling, **running)
    scores = rank(embeddings).to_dataframe().set_index("model")[["ridge", "rest"]]
    assert_answer("embed", {"paths": embeddings.paths, "scores": scores.to_dict()})


def test_a_dry_run_names_the_data_and_the_models_and_writes_nothing(rest_rank, tmp_path):
    # These models are not on this machine, so loading one would fail.
    folders = ("--out", tmp_path / "out", "--save-model", tmp_path / "model")
    answer = json.loads(
        rest_rank("colours --models small --dry-run --no-download --json --finetune 2", *folders)
    )
    assert set(answer) == {"data", "models"}
    plan = rank("colours", "small", download=False, dry_run=True)
    assert plan.to_dict() == answer
    assert [type(note) for note in answer["data"].pop("notes")] == [str]  # on the test split
    assert_answer("dry run", answer)
    text = rest_rank("colours --models small --dry-run --no-download")
    assert text == f"{plan}\n"
    for fact in ("96", "red", "green", "blue", *(model["name"] for model in answer["models"])):
        assert fact in text
    assert not (tmp_path / "out").exists()
    assert not (tmp_path / "model").exists()


def test_a_plan_runs_as_rank_does(tmp_path):
    plan = rank("colours", SMALL, out=tmp_path / "out", dry_run=True)
    assert [model["name"] for model in plan.to_dict()["models"]] == MODELS
    assert not files_in(tmp_path)
    ranking = plan.run()
    assert isinstance(ranking, Ranking)
    assert_answer("json", facts(ranking.to_dict()))
    assert_answer("json", facts(Ranking(read_results(tmp_path / "out")).to_dict()))


def test_the_catalogue_is_listed_within_its_limits_and_in_the_order_of_a_search(rest_rank):
    listed = json.loads(rest_rank("--list-models --max-parameters 2M --json"))["models"]
    names = [model["name"] for model in listed]
    assert max(model["parameters"] for model in listed) <= 2e6
    entry = dict(listed[names.index("timm:mobilevit_xxs.cvnets_in1k")])
    assert entry.pop("latency_ms") > 0
    assert_answer("catalogue", entry)
    assert re.findall(r"timm:\S+", rest_rank("--list-models --max-parameters 2M")) == names
    plan = rank("colours", search=True, max_parameters="2M", download=False, dry_run=True)
    assert [model["name"] for model in plan.to_dict()["models"]] == names

    times = [model["latency_ms"] for model in listed]
    limit = round((min(times) + max(times)) / 2, 3) + 0.0005  # between two values that can be printed
    fast = json.loads(rest_rank(f"--list-models --max-parameters 2M --max-latency {limit:.4f}ms --json"))
    assert {one["name"] for one in fast["models"]} == {
        one["name"] for one in listed if one["latency_ms"] < limit
    }


def test_the_whole_catalogue_is_listed_without_limits(rest_rank):
    names = {model["name"] for model in json.loads(rest_rank("--list-models --json"))["models"]}
    assert len(names) > 1000  # less those that this version of timm lacks
    assert {"timm:resnet18.a1_in1k", "hf:facebook/dinov2-small"} <= names


def test_an_error_leaves_standard_output_empty(rest_rank, capsys):
    # Python prints such a message to standard error, and exits with status 1.
    with pytest.raises(SystemExit, match="nowhere"):
        rest_rank("nowhere --json")
    assert capsys.readouterr().out == ""
    with pytest.raises(SystemExit) as unknown:
        rest_rank("colours --json --no-such-flag")
    assert (unknown.value.code, capsys.readouterr().out) == (2, "")
