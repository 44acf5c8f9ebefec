"""Licences in the answer, and `--commercial`."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from toys import save_checkpoint

from rest_repro import Embeddings, Ranking, RestError, rank, read_embeddings, read_results
from rest_repro._records import ModelCard
from rest_repro.cli import main, make_parser
from rest_repro.models import commercial_use, entry_of
from rest_repro.report._licence import licences

QUICK = {"metrics": "ridge", "source": "none", "download": False}
LICENCES = {"free": "mit", "shared": "gpl-3.0", "research": "cc-by-nc-4.0", "silent": None}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Folders with a model card each, by their names in results."""
    named = {}
    for seed, (name, licence) in enumerate(LICENCES.items()):
        folder = tmp_path_factory.mktemp("licensed") / name
        folder.mkdir()
        save_checkpoint("test_resnet", folder / "model.safetensors", seed)
        if licence:
            (folder / "README.md").write_text(f"---\nlicense: {licence}\n---\n")
        named[name] = f"timm:test_resnet@{folder}#size=32,name={name}"
    return named


def licences_in(ranking):
    return {model["name"]: model["licence"] for model in ranking.to_dict()["models"]}


def test_the_licences_reach_the_answer_and_travel_with_embeddings(labelled, models, tmp_path):
    ranking = rank(labelled, models.values(), save_embeddings=tmp_path / "features", **QUICK)
    assert licences_in(ranking) == licences_in(rank(tmp_path / "features", **QUICK)) == LICENCES
    assert f"weights of {ranking.recommended} " in ranking.verdict

    only = rank(tmp_path / "features", "research", **QUICK)
    assert "research are licensed under cc-by-nc-4.0, which does not allow commercial use." in only.verdict
    assert "licence of the weights of silent is unknown" in rank(tmp_path / "features", "silent").verdict
    assert set(licences_in(rank(tmp_path / "features", commercial=True, **QUICK))) == {"free", "shared"}


@pytest.mark.parametrize("search", [False, True])
def test_commercial_never_loads_the_others_and_says_why(search, labelled, models, tmp_path, monkeypatch):
    from rest_repro import models as package

    located, locate = [], package.locate
    monkeypatch.setattr(
        package, "locate", lambda spec, **how: located.append(spec.name) or locate(spec, **how)
    )
    ranking = rank(labelled, models.values(), commercial=True, search=search, out=tmp_path / "out", **QUICK)
    assert set(located) == set(licences_in(ranking)) == {"free", "shared"}
    note = "--commercial left out 2 models. Non-commercial: research (cc-by-nc-4.0). Licence unknown: silent."
    assert note in ranking.to_dict()["notes"]
    assert note in read_results(tmp_path / "out").manifest["notes"]


def test_a_dropped_candidate_has_its_licence(labelled, models):
    results = rank(labelled, models["free"], search=True, **QUICK).results
    race = results.record.search
    assert race.entrants[0].licence == "mit"
    lost = replace(race.entrants[0], name="research", finalist=False, licence="cc-by-nc-4.0")
    ranking = Ranking(results.with_record(search=replace(race, entrants=[*race.entrants, lost])))
    assert licences_in(ranking) == {"free": "mit", lost.name: "cc-by-nc-4.0"}


def test_too_few_models_left_is_an_error_that_names_the_cause(labelled, flat, models):
    with pytest.raises(RestError, match=r"No model's weights .* research \(cc-by-nc-4.0\)"):
        rank(labelled, [models["research"], models["silent"]], commercial=True)
    with pytest.raises(RestError, match=r"needs at least two; got 1. --commercial left out 1 model\."):
        rank(flat, [models["free"], models["silent"]], commercial=True)


def test_arrays_have_no_weights_to_speak_of():
    labels = np.arange(40) % 2
    arrays = Embeddings.from_arrays({"mine": np.random.default_rng(0).normal(labels, 0.1, (4, 40)).T}, labels)
    ranking = rank(arrays)
    assert ranking.recommended == "mine"
    assert "licen" not in ranking.verdict
    with pytest.raises(RestError, match="Licence unknown: mine"):
        rank(arrays, commercial=True)


def test_a_plan_filters_hubs_patterns_and_the_catalogue(labelled, capsys, monkeypatch):
    options = {"commercial": True, "download": False, "dry_run": True}
    plan = rank(labelled, ["small", "timm:convnextv2_atto*"], **options)
    assert len(plan.to_dict()["models"]) == 4
    assert {one["licence"] for one in plan.to_dict()["left_out"]} == {"cc-by-nc-4.0"}
    assert "--commercial left out 2 models" in str(plan)

    monkeypatch.setattr("rest_repro.catalogue._listing.estimated_latency", lambda *_, **__: 0.01)
    main(["--list-models", "--commercial", "--json", "--max-parameters", "5M"])
    out, err = capsys.readouterr()
    listed = [model["name"] for model in json.loads(out)["models"]]
    assert all(commercial_use(entry_of(name).licence) for name in listed)
    assert "Non-commercial: timm:" in err
    searched = rank(labelled, search=True, max_parameters="5M", **options).to_dict()["models"]
    assert [model["name"] for model in searched] == listed
    with pytest.raises(SystemExit, match="No model is left to list"):
        main(["--list-models", "--commercial", "--models", "convnextv2_atto"])


@pytest.mark.parametrize(
    ("first", "cheaper", "said"),
    [("mit", "apache-2.0", False), ("mit", "cc-by-nc-4.0", True), ("mit", None, True), (None, "mit", False)],
)
def test_a_cheaper_models_licence_is_named_where_it_restricts_more(first, cheaper, said):
    entries = [
        SimpleNamespace(name=name, label=name, card=replace(ModelCard(), licence=licence))
        for name, licence in (("big", first), ("little", cheaper))
    ]
    scores = SimpleNamespace(embeddings=SimpleNamespace(entries=entries, are_arrays=False))
    verdict = SimpleNamespace(recommended="big", findings=SimpleNamespace(cheaper=entries[1]))
    assert ("weights of little" in " ".join(licences(scores, verdict))) is said


def test_earlier_embeddings_take_the_catalogues_licence(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats/embeddings/v1/images", tmp_path / "old")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["models"][0]["name"] = "timm:convnextv2_atto.fcmae#size=64"
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert [model.card.licence for model in read_embeddings(folder).entries] == ["cc-by-nc-4.0", None, None]


def test_onnx_needs_a_saved_model(labelled):
    with pytest.raises(RestError, match="Add --save-model"):
        rank(labelled, onnx=True, dry_run=True)


def test_help_starts_with_the_common_flags_and_ends_with_predicting():
    text = make_parser().format_help()
    first = "--models --save-model --onnx --finetune --search --budget --commercial --out --json"
    assert " ".join(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)).startswith(first)
    assert text.endswith("rest-predict model/ new-images/ --out predictions.csv\n")


def test_the_last_line_after_a_saved_model_is_the_command_that_uses_it(labelled, models, capsys):
    main([str(labelled), "--models", models["free"], "--metrics", "ridge", "--save-model", "my model"])
    assert capsys.readouterr().out.endswith("rest-predict 'my model' IMAGES --out predictions.csv\n")
