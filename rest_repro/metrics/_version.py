"""The version of a built-in metric's code, so that a corrected formula never meets an old cached value."""

import ast
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

from rest_repro._files import digest_of
from rest_repro._records import Metric

# A module's full name, and a name in it.
Reference = tuple[str, str]


def code_version(metric: Metric) -> str:
    """A digest of the metric's functions, and of every definition in this package that they use.

    It is taken from syntax trees, so comments, docstrings and formatting do not count.
    """
    if not metric.code:
        return metric.version
    trees: dict[Reference, str] = {}
    pending = [(function.__module__, function.__name__) for function in metric.code]
    while pending:
        reference = pending.pop()
        if reference not in trees:
            trees[reference], used = _definition(*reference)
            pending += used
    # Its estimators are iterative, so their results move from release to release.
    uses_sklearn = any(module.startswith("sklearn") for module, _ in trees)
    return digest_of(sorted(filter(None, trees.values())), version("scikit-learn") if uses_sklearn else None)


@cache
def _definition(module: str, name: str) -> tuple[str, set[Reference]]:
    """The syntax tree behind a name, as text, and the names that it uses. Empty outside this package."""
    statements = _statements(module).get(name, []) if module.startswith(f"{__package__}.") else []
    used: set[Reference] = set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name):
            used.add((module, node.id))
        elif isinstance(node, ast.ImportFrom):
            used.update((str(node.module), alias.name) for alias in node.names)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return "".join(map(ast.dump, statements)), used


@cache
def _statements(module: str) -> dict[str, list[ast.stmt]]:
    """A module's top-level statements, by the names that they bind."""
    source = Path(__file__).with_name(f"{module.rpartition('.')[2]}.py").read_bytes()
    found: dict[str, list[ast.stmt]] = defaultdict(list)
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            found[statement.name].append(statement)
        elif isinstance(statement, ast.ImportFrom):
            # One name at a time, since the others on the line may be another metric's.
            for alias in statement.names:
                found[alias.asname or alias.name].append(ast.ImportFrom(statement.module, [alias], 0))
        else:
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    found[node.id].append(statement)
    return found
