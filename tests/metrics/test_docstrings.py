"""Every public metric's docstring gives the paper, the formula, the shapes and an example that runs."""

import doctest
import inspect
import re

import pytest

from rest_repro import metrics

pytestmark = pytest.mark.parametrize("name", metrics.__all__)


def test_the_paper_the_formula_and_the_shapes_are_given(name):
    function = getattr(metrics, name)
    text = " ".join(inspect.getdoc(function).split())
    paper, _, shapes = re.search(r"Paper: (.+) Formula: (.+) Shapes: (.+?) >>>", text).groups()
    assert re.match(r'[^"]+, "[^"]+", (.*(19|20)\d\d|under review)', paper)
    arguments, _ = shapes.split(" -> ")
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.name in arguments or parameter.default is not parameter.empty


@pytest.mark.filterwarnings("error")
def test_the_example_gives_what_it_shows(name):
    function = getattr(metrics, name)
    (example,) = doctest.DocTestFinder().find(function, globs={name: function})
    assert f"{name}(" in example.examples[-1].source
    assert example.examples[-1].want
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
