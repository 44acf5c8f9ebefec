"""Every argument of `rank`, and every flag of `rest-rank`."""

import re
from pathlib import Path

import pytest
from released import surface
from released.common import (
    MODELS,
    assert_released,
    assert_whole,
    image,
    module,
    only,
    scores_of,
    size_of,
)

from rest_repro import Ranking, RestError, Results, rank, read_results
from rest_repro.cli import main

# The keyword arguments and the flags below ask for the same run.
ARGUMENTS = {
    "images": "targets/first",
    "models": MODELS,
    "metrics": ["logme", "rest", "mine.py:width"],
    "source": "pile",
    "samples": 8,
    "labelled_samples": 12,
    "resamples": 7,
    "alpha": 0.3,
    "gamma": 0.6,
    "seed": 4,
    "preprocess": "squash",
    "device": "cpu",
    "precision": "float32",
    "download": False,
    "ground_truth": "truth.csv",
    "out": "ranked",
}
LABELS = [seed % 3 for seed in range(60)]
IN_MEMORY = {
    "images": [image(seed, label) for seed, label in enumerate(LABELS)],
    "labels": LABELS,
    "metrics": "all",
}
COMMANDS = {
    "rank": f"""targets/first --models {" ".join(MODELS)} --metrics logme rest mine.py:width --source pile
        --samples 8 --labelled-samples 12 --resamples 7 --alpha 0.3 --gamma 0.6 --seed 4 --preprocess squash
        --device cpu --precision float32 --no-download --ground-truth truth.csv --out flagged""",
    "options": f"""targets/second --metrics rest logme --labelled-samples all --resamples 0 --source none
        --out options --models {MODELS[0]}#name=a {MODELS[1]}#name=b
        {MODELS[0]}#name=layers,penultimate=layer1.0.conv1,classifier=none
        {MODELS[0]}#name=mean,mean=0.1/0.2/0.3 {MODELS[0]}#name=std,std=0.1/1/4
        {MODELS[0]}#name=size,size=64
        timm:test_resnet@a_and_b.safetensors#name=teacher,prefix=teacher
        timm:test_resnet@hf:lab/net#name=remote,revision=tested""",
    "offline": "targets/first --models timm:test_resnet@hf:lab/net#revision=tested --no-download",
    "half": f"targets/first --models {MODELS[0]} --metrics rankme --precision bfloat16 --out half",
    "traceback": "nowhere --traceback",
    "help": "--help",
    "info": "--cache-info",
    "clear": "--clear-cache",
    "clear all": "--clear-cache all",
}


def rest_rank(name):
    main(COMMANDS[name].split())


def assert_the_run_that_was_asked_for(results):
    assert_whole(results, "verdict", "images", "files")
    assert_released("rank", scores_of(results))
    rest, logme = (results.scores.query(f"metric == '{name}'") for name in ("rest", "logme"))
    for key in ("source", "samples", "alpha", "gamma", "seed", "preprocess"):
        assert only(rest[key]) == ARGUMENTS[key]
    assert only(logme["labelled_samples"]) == 12
    assert results.manifest["devices"] == ["cpu"]
    assert results.manifest["verdict"]["metric"] == "logme"
    sevenths = [7 * share for share in results.manifest["verdict"]["first_share"]["rest"].values()]
    assert sevenths == pytest.approx([round(count) for count in sevenths])
    assert_released("rank tau", dict(results.agreement.set_index("metric")["tau_w"][["logme", "rest"]]))


def test_every_argument_flag_and_model_option_is_used_below():
    parameters = re.findall(r"(?:^|, )(\w+)", surface.FUNCTIONS["rest_repro"]["rank"])
    assert set(parameters) <= {*ARGUMENTS, *IN_MEMORY}
    commands = " ".join(COMMANDS.values())
    assert set(surface.FLAGS.split()) <= set(commands.split())
    assert set(surface.MODEL_OPTIONS.split()) <= set(re.findall(r"[#,](\w+)=", commands))


def test_all_twenty_metrics_and_the_verdict_are_the_released_ones(tmp_path):
    ranking = rank(models={f"m{width}": module(width) for width in (6, 9, 12)}, **IN_MEMORY)
    results, verdict = ranking.results, ranking.results.manifest["verdict"]
    names = set(surface.FUNCTIONS["rest_repro.metrics"]) - {"stable_rank"}
    scores = {key: score for key, score in scores_of(results).items() if key.split()[0] in names}
    assert len(scores) == 20 * 3
    assert_released("all metrics", scores)
    for metric in sorted(names - {"nleep", "pactran", "lead", "sfda_com"}):
        # Round-off may tip one of the 30 halves.
        assert_released(f"first_share {metric}", verdict["first_share"][metric], absolute=0.04)

    assert_whole(results, "verdict", "images")
    assert set(surface.VERDICT_KEYS.split()) <= set(verdict)
    assert set(surface.RANKING_ATTRIBUTES.split()) <= set(dir(ranking))
    table = ranking.to_dataframe()
    assert {*surface.RANKING_COLUMNS.split(), *names} <= set(table)
    assert list(table["rank"]) == [1, 2, 3]
    assert list(table["model"]) == list(table.sort_values("rest", ascending=False)["model"])
    assert ranking.winner == table["model"].iloc[0] == "m6"
    for text in (ranking.verdict, str(ranking), ranking._repr_html_()):
        assert ranking.winner in text

    assert ranking.save(out=tmp_path / "saved") == tmp_path / "saved"
    assert ranking.winner in (tmp_path / "saved" / "report.html").read_text(encoding="utf-8")
    stored = read_results(folder=tmp_path / "saved")
    rebuilt = Results(**{name: getattr(stored, name) for name in surface.COLUMNS}, manifest=stored.manifest)
    assert str(Ranking(results=rebuilt)) == str(ranking)


def test_every_argument_of_rank_has_its_effect():
    rank(**ARGUMENTS)
    assert_the_run_that_was_asked_for(read_results("ranked"))


def test_the_flags_do_what_the_arguments_do(capsys):
    rest_rank("rank")
    assert_the_run_that_was_asked_for(read_results("flagged"))
    assert str(Path("flagged", "report.html")) in capsys.readouterr().out


def test_every_option_after_a_models_name_has_its_effect(server):
    server.files["lab/net/model.safetensors"] = Path("b.safetensors").read_bytes()
    with pytest.raises(SystemExit, match="lab/net"):
        rest_rank("offline")
    rest_rank("options")
    results = read_results("options")
    assert_released("model options", scores_of(results))
    logme = results.scores.query("metric == 'logme'").set_index("model")
    assert only(logme["labelled_samples"]) == 15
    assert logme["score"][["teacher", "remote"]].tolist() == pytest.approx([logme["score"]["b"]] * 2)
    layers = results.components.set_index("model").loc["layers"]
    assert layers["penultimate_layer"] == "layer1.0.conv1"
    assert results.manifest["verdict"]["first_share"] == {}


def test_half_precision_moves_a_score_a_little():
    rest_rank("half")
    full = rank("targets/first", MODELS[0], metrics="rankme").results
    half, full = (only(results.scores["score"]) for results in (read_results("half"), full))
    assert half != full
    assert half == pytest.approx(full, rel=0.1)


def test_an_error_is_a_message_unless_the_traceback_is_asked_for():
    with pytest.raises(SystemExit, match="nowhere"):
        main(["nowhere"])
    with pytest.raises(RestError, match="nowhere"):
        rest_rank("traceback")


def test_help_lists_every_flag(capsys):
    with pytest.raises(SystemExit, match="0"):
        rest_rank("help")
    assert set(surface.FLAGS.split()) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


def test_clearing_the_cache_takes_the_features_and_with_all_the_downloads(empty_cache, server, capsys):
    weights = server.files["net.safetensors"] = Path("a.safetensors").read_bytes()
    rank("targets/first", f"timm:test_resnet@{server.url}/net.safetensors", metrics="logme", resamples=0)
    full = size_of(empty_cache)
    rest_rank("info")
    assert str(empty_cache) in capsys.readouterr().out
    assert size_of(empty_cache) == full
    rest_rank("clear")
    assert len(weights) <= size_of(empty_cache) < full
    rest_rank("clear all")
    assert size_of(empty_cache) < len(weights)
