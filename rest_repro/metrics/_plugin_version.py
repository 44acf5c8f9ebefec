"""The version of a user's metric: the syntax trees of its file, and of the user's files that it imports."""

import ast
import inspect
import site
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._files import digest_of

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    Path(__file__).parents[1],
)


def source_version(function: Callable[..., Any]) -> str:
    inner = inspect.unwrap(function)
    namespace = getattr(inner, "__globals__", {})
    file = Path(namespace.get("__file__", ""))
    # What a closure or a notebook's cell depends on is in no file.
    if not (inspect.isfunction(inner) and inner.__qualname__.isidentifier() and file.is_file()):
        raise InputError("cache=True needs a function that is defined at the top level of a .py file.")
    trees: dict[Path, str] = {}
    pending = [(file.resolve(), namespace.get("__package__"))]
    while pending:
        path, package = pending.pop()
        if path not in trees:
            tree = ast.parse(path.read_bytes())
            trees[path] = ast.dump(tree)
            specs = (spec for name in _imported_names(tree, package) for spec in _own_modules(name))
            pending += [(Path(str(spec.origin)).resolve(), spec.parent) for spec in specs]
    return digest_of(inner.__name__, sorted(trees.values()))


def _imported_names(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _own_modules(name: str) -> Iterator[ModuleSpec]:
    """The modules along a dotted name, up to the first that is installed, absent or no package."""
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        spec = None
        with suppress(ImportError, ValueError):
            spec = find_spec(".".join(parts[:depth]))
        if spec is None or any(Path(spec.origin or "").is_relative_to(str(root)) for root in _INSTALLED):
            return
        if str(spec.origin).endswith(".py"):
            yield spec
        if spec.submodule_search_locations is None:
            return
