"""Every released name, with its signature, and every array function with its value."""

import inspect
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from released.common import assert_released
from released.surface import EXCEPTIONS, FUNCTIONS

import rest_repro

NAMES = [(module, name) for module, functions in FUNCTIONS.items() for name in functions]
ARRAY_FUNCTIONS = [(module, name) for module, name in NAMES if module != "rest_repro"]
# Something other than the default, for every optional parameter.
OPTIONS = {"seed": 1, "logarithm": False, "alpha": 0.8, "gamma": 0.6, "shift": "signed", "level": 0.5, "k": 3}


def released_parameters(module, name):
    return inspect.signature(eval(f"lambda {FUNCTIONS[module][name]}: None")).parameters


def required_arguments(name):
    random = np.random.RandomState(0)
    rows = 3300 if name == "sfda_com" else 60  # its seed chooses 3,000
    labels = np.arange(rows) % 3
    hub = [
        random.normal(size=(rows, width)) + random.normal(size=(3, width))[labels] / 2 for width in (6, 9, 12)
    ]
    ranks = [
        f"{of}_{layer}" for of in ("weight", "source", "target") for layer in ("penultimate", "classifier")
    ]
    sizes = [f"{weight}_{side}" for weight in ranks[:2] for side in ("rows", "cols")]
    components = pd.DataFrame(random.uniform(1, 9, (4, 6)), columns=ranks)
    components[[*sizes, "penultimate_width", "samples"]] = random.randint(10, 40, (4, 6))
    table = random.uniform(50, 90, (6, 4))
    return {
        "features": hub if name in ("etran", "ncti", "sfda_com") else hub[0],
        "logits": hub[1],
        "matrix": hub[2],
        "labels": labels,
        "components": components,
        "scores": [0.9, 0.1, 0.5, 0.7, 0.3, 0.5],
        "accuracies": table if name == "fixed_ranking" else [71.0, 64.5, 80.0, 77.5, 71.0, 83.0],
        "values": table[0],
        "rankings": table.T,
        "models": 12,
    }


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_a_released_call_is_still_a_valid_call(module, name):
    assert name in import_module(module).__all__
    found = inspect.signature(getattr(import_module(module), name)).parameters
    released = released_parameters(module, name)
    for key, parameter in released.items():
        assert found[key].kind == parameter.kind
        # rank's default metrics and models have changed: CHANGELOG.md
        assert found[key].default == parameter.default or (name == "rank" and key in ("metrics", "models"))
    positional = [key for key, one in released.items() if one.kind == one.POSITIONAL_OR_KEYWORD]
    assert list(found)[: len(positional)] == positional
    assert [key for key, one in found.items() if key not in released and one.default is one.empty] == []


@pytest.mark.parametrize(("module", "name"), ARRAY_FUNCTIONS)
def test_an_array_function_gives_its_released_value_by_default_and_with_each_option(module, name):
    function = getattr(getattr(rest_repro, module.partition(".")[2]), name)
    parameters, given = released_parameters(module, name), required_arguments(name)
    required = {key: given[key] for key, one in parameters.items() if one.default is one.empty}
    for option in [{}, *({key: OPTIONS[key]} for key in parameters if key not in required)]:
        value = function(**required, **option)
        value = list(value.values()) if isinstance(value, dict) else np.ravel(value).tolist()
        # PACTran and LEAD stop an iterative fit at a tolerance.
        tolerance = 1e-3 if name in ("pactran", "lead") else 1e-6
        assert_released(" ".join([name, *option]), value, tolerance, absolute=1e-9)


def test_the_error_and_the_warning_are_the_released_ones():
    for name, base in EXCEPTIONS.items():
        assert name in rest_repro.__all__
        assert issubclass(getattr(rest_repro, name), base)
    features = np.random.RandomState(0).normal(size=(6, 20))
    with pytest.raises(rest_repro.RestError) as refused:
        rest_repro.metrics.logme(features, [0] * 6)
    assert isinstance(refused.value, ValueError)
    with pytest.warns(rest_repro.ScoreWarning):
        rest_repro.metrics.hscore(features, [0, 1] * 3)
