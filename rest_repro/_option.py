"""How an option is declared: as one field of a dataclass, with its default, its help and its check."""

import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from rest_repro._errors import InputError, unknown_name

Value = TypeVar("Value")
Group = TypeVar("Group", bound="Options")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
# Takes an option's name and value. Returns the value in its plain form, or raises InputError.
Check = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str  # the flag's placeholder. A boolean has none, and nor has an option without a flag
    parse: Callable[[str], Any]  # reads one word of the command line
    many: bool  # whether the flag takes several words
    check: Check | None


def option(
    default: Value,
    help: str,
    metavar: str = "",
    *,
    parse: Callable[[str], Any] = str,
    many: bool = False,
    check: Check | None = None,
) -> Value:
    """A dataclass field. `{default}` in its help stands for the default."""
    declaration = Option(help.format(default=default), metavar, parse, many, check)
    return field(default=default, metadata={"option": declaration})


def required(help: str) -> Any:
    return field(metadata={"option": Option(help, "", str, False, None)})


def declared(group: Any) -> Iterator[tuple[str, Any, Option]]:
    """The name, the default and the declaration of each option of a class."""
    return ((one.name, one.default, one.metadata["option"]) for one in fields(group) if one.metadata)


@dataclass
class Options:
    """A group of options, which are checked when it is made. Not frozen, since Hydra edits its subclasses."""

    def __post_init__(self) -> None:
        for name, default, declaration in declared(self):
            value = getattr(self, name)
            if declaration.check and not (value is None and default is None):
                setattr(self, name, declaration.check(name, value))

    def only(self, group: type[Group]) -> dict[str, Any]:
        """The values of one of the groups that this class is made of."""
        return {one.name: getattr(self, one.name) for one in fields(group)}


def takes_options(
    group: Callable[Arguments, Group],
) -> Callable[[Callable[[Group, frozenset[str]], Result]], Callable[Arguments, Result]]:
    """Give a function the options of `group` as its parameters, for callers, `help` and type checkers.

    The function itself receives them as one object, with the names of those that the caller gave.
    """

    def decorate(function: Callable[[Group, frozenset[str]], Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(group).replace(return_annotation=function.__annotations__["return"])

        @functools.wraps(function)
        def call(*values: Arguments.args, **named: Arguments.kwargs) -> Result:
            try:
                given = frozenset(signature.bind(*values, **named).arguments)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(group(*values, **named), given)

        helps = (f"{name}: {one.help}" for name, _, one in declared(group))
        lines = (
            textwrap.fill(text, 106, initial_indent=" " * 4, subsequent_indent=" " * 8) for text in helps
        )
        call.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Args:", *lines])
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


def whole_number(name: str, value: Any, least: int) -> int:
    """An option's value as a plain int, from any type of number."""
    if not (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())):
        raise InputError(f"{name} must be a whole number; got {value!r}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}; got {value}.")
    return int(value)


def at_least(least: int) -> Check:
    return functools.partial(whole_number, least=least)


def or_none(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def one_of(choices: Sequence[str]) -> Check:
    def check(name: str, value: Any) -> str:
        if value not in choices:
            raise unknown_name(name, str(value), choices)
        return str(value)

    return check


def weight(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} is a weight, so it must lie in 0..1; got {value}.")
    return float(value)


def text(name: str, value: Any) -> str:
    return str(value)


def path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise InputError(f"{name} must be the path of a folder; got {value!r}.")
    return Path(value).expanduser()


def listed(value: Any) -> list[Any]:
    """An option that takes nothing, one value or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
