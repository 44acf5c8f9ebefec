"""An option is declared once, and the flags, the keyword arguments and Hydra's keys follow from that."""

import inspect
from dataclasses import dataclass, fields

import pytest

from rest_repro import RestError, embed, rank
from rest_repro._option import Options, at_least, declared, option, takes_options
from rest_repro._options import EmbedOptions, RankRequest, ReadOptions, SampleOptions, ScoreOptions
from rest_repro.cli import make_parser
from rest_repro.grid import Config
from rest_repro.inputs import DataSpec


def names(group):
    return {field.name for field in fields(group)}


def test_every_reading_option_is_a_flag_a_keyword_and_a_key_of_hydras_target():
    words = [word for name in names(ReadOptions) for word in (f"--{name.replace('_', '-')}", "none")]
    assert set(vars(make_parser().parse_args(words))) == names(ReadOptions)
    for function in (rank, embed):
        assert names(ReadOptions) <= set(inspect.signature(function).parameters)
    assert names(ReadOptions) <= names(DataSpec)


@pytest.mark.parametrize("group", [SampleOptions, EmbedOptions, ScoreOptions])
def test_the_other_stages_options_are_hydras_keys(group):
    assert names(group) <= names(Config) & set(inspect.signature(rank).parameters)


def test_help_explains_every_argument_of_rank():
    text = " ".join(rank.__doc__.split())
    assert [name for name, _, one in declared(RankRequest) if f"{name}: {one.help}" not in text] == []
    assert {name for name, _, _ in declared(RankRequest)} == set(inspect.signature(rank).parameters)


def test_a_function_gets_checked_options_and_knows_which_were_given():
    @dataclass
    class Some(Options):
        size: int = option(3, "The size.", check=at_least(1))
        seed: int = option(0, "The seed.")

    @takes_options(Some)
    def function(options, given) -> tuple:
        return options.size, given

    assert function() == (3, set())
    assert function(3.0, seed=0) == (3, {"size", "seed"})
    with pytest.raises(RestError, match="size must be at least 1"):
        function(size=0)
    with pytest.raises(TypeError, match="sise"):
        function(sise=2)
