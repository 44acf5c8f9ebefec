import json
from collections import Counter
from dataclasses import replace

import pytest
import timm

from rest_repro import RestError, catalogue
from rest_repro.catalogue import _latency
from rest_repro.catalogue._prior import nominal_seconds, ordered
from rest_repro.cli import main
from rest_repro.models import entries, parse_models
from rest_repro.search import Limits, catalogue_specs

RESNET = "timm:resnet18.a1_in1k"


@pytest.fixture
def machine(monkeypatch):
    """Twice as slow as the one of the published figures, and 1 ms on top."""
    seconds = {name: 0.001 + 0.002 * entries()[name].cpu_ms for name in _latency.CALIBRATION}
    monkeypatch.setattr(_latency, "_calibration", lambda *_: _latency.fitted(seconds))


def test_every_candidate_is_a_model_that_can_be_named():
    names = [entry.name for entry in catalogue.candidates()]
    assert len(names) > 1300
    assert [spec.name for spec in parse_models(names)] == names


def test_encoders_without_a_head_are_there_and_claim_no_accuracy():
    for name in ("vit_small_patch14_dinov2.lvd142m", "vit_base_patch16_siglip_224.webli"):
        entry = catalogue.entry_of(f"timm:{name}")
        assert entry.accuracy is None
        assert "accuracy" not in entry.reported
    assert catalogue.entry_of(RESNET).accuracy == pytest.approx(71.5, abs=0.01)


def test_the_prior_weighs_promise_against_cost_and_varies_its_picks():
    base = replace(catalogue.entry_of(RESNET), name="base")
    twin = replace(base, name="twin", promise=base.promise - 1)
    other = replace(base, name="other", family="other", pretraining="other", promise=base.promise - 2)
    dear = replace(base, name="dear", family="dear", pretraining="dear", cpu_ms=100 * base.cpu_ms)
    assert [entry.name for entry in ordered([dear, twin, other, base])] == ["base", "other", "twin", "dear"]
    assert len(Counter(entry.family for entry in catalogue.candidates()[:20])) >= 8


def test_the_most_promising_model_that_the_budget_affords_comes_first():
    small = replace(catalogue.entry_of(RESNET), name="small", family="other", download_bytes=0, cpu_ms=20)
    medium = replace(small, name="medium", cpu_ms=200, promise=small.promise + 10)
    large = replace(small, name="large", cpu_ms=2000, promise=small.promise + 20)
    firsts = [ordered([small, medium, large], seconds)[0].name for seconds in (60, 600, 6000)]
    assert firsts == ["small", "medium", "large"]


@pytest.mark.parametrize("seconds", [180, 600])
def test_a_short_search_starts_with_affordable_models_and_two_cheap_cnns(seconds):
    first = [entries()[spec.name] for spec in catalogue_specs(Limits(seconds))[:10]]
    assert max(map(nominal_seconds, first)) <= seconds / 2
    assert first[0].promise > catalogue.entry_of("timm:convnext_tiny.in12k_ft_in1k").promise
    cnns = first[2], first[4]
    assert len({one.family for one in cnns} & {"convnext", "efficientnet", "hgnet", "mobilenetv3"}) == 2
    assert max(one.cpu_ms for one in cnns) <= seconds / 30


def test_no_entry_needs_options_or_has_the_wrong_activation():
    assert not {"crossvit", "efficientvim"} & {entry.family for entry in entries().values()}
    towers = timm.list_pretrained("vit_*_clip_*")
    marked = [name for name in towers if "QuickGELU" in str(timm.get_pretrained_cfg(name).notes)]
    assert len(marked) >= 2 * 17
    assert {name for name in marked if catalogue.entry_of(f"timm:{name}")} == {
        name for name in marked if "_quickgelu_" in name
    }


def test_the_wrong_twin_is_read_as_the_right_one_and_that_is_said(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(
        "rest_repro.models._parse.log.warning", lambda text, *parts: said.append(text % parts)
    )
    wrong, right = "vit_base_patch32_clip_224.openai", "vit_base_patch32_clip_quickgelu_224.openai"
    (spec,) = parse_models(wrong)
    assert (spec.name, spec.model) == (f"timm:{right}", right)
    assert wrong in said[0]
    assert right in said.pop()

    (tmp_path / "own.pth").touch()
    for entry in (f"{wrong}@{tmp_path}/own.pth", {"model": wrong, "arguments": {"act_layer": "gelu"}}):
        assert parse_models(entry)[0].model == wrong
    assert [spec.model for spec in parse_models("vit_base_patch32_clip_*224.openai")] == [right]
    assert parse_models("vit_base_patch32_clip_224.laion2b")[0].model == "vit_base_patch32_clip_224.laion2b"
    assert said == []


def test_latency_follows_the_calibration_and_the_area(machine):
    entry = catalogue.entry_of(RESNET)
    assert catalogue.estimated_latency(entry) == pytest.approx(0.001 + 0.002 * entry.cpu_ms)
    assert catalogue.estimated_latency(entry, 112) == pytest.approx(0.001 + 0.0005 * entry.cpu_ms)


def test_the_listing_keeps_to_both_limits(machine, capsys):
    main(["--list-models", "--max-latency", "40ms", "--max-parameters", "12M", "--json"])
    listed = {model["name"]: model for model in json.loads(capsys.readouterr().out)["models"]}
    assert listed[RESNET]["size"] == 224
    assert max(model["latency_ms"] for model in listed.values()) <= 40
    assert max(model["parameters"] for model in listed.values()) <= 12e6
    main(["--list-models", "--max-parameters", "30"])
    assert "No model of the catalogue" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (catalogue.parse_duration, "1h30m", 5400),
        (catalogue.parse_duration, "10 min", 600),
        (catalogue.parse_duration, 90, 90),
        (catalogue.parse_latency, "30", 0.03),
        (catalogue.parse_latency, "0.5s", 0.5),
        (catalogue.parse_parameters, "1.5B", 1.5e9),
        (catalogue.parse_parameters, 3e7, 3e7),
    ],
)
def test_limits_are_read_as_people_write_them(parse, text, value):
    assert parse(text) == pytest.approx(value)


@pytest.mark.parametrize("text", ["", "0", "-5s", "1h30", "nan", "inf", "soon", "30m s"])
def test_an_unclear_limit_is_refused(text):
    with pytest.raises(RestError, match="such as 90s"):
        catalogue.parse_duration(text)
