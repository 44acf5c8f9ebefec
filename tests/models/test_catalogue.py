import json
from collections import Counter
from dataclasses import replace

import pytest

from rest_repro import RestError, catalogue
from rest_repro.catalogue import _latency
from rest_repro.catalogue._prior import ordered
from rest_repro.cli import main
from rest_repro.models import entries, parse_models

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
