"""The version of a metric's code, so that a corrected formula never meets an old cached value."""

import ast
import hashlib
import inspect
import site
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._records import Metric

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), _PACKAGE)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


# All that a built-in metric may import. Read on import: a later edit does not change the code that runs.
_BUILT_IN_FILES = {
    path.relative_to(_PACKAGE).as_posix(): _digest(path.read_bytes())
    for pattern in ("metrics/*.py", "agreement.py", "_[a-z]*.py")
    for path in _PACKAGE.glob(pattern)
}
# Its estimators are iterative, so their results move from release to release.
BUILT_IN_VERSION = digest_of(_BUILT_IN_FILES, version("scikit-learn"))


def code_version(metric: Metric) -> str:
    """Changes with any file that the metric can depend on. "" for a user's metric that is not cached."""
    if not metric.code:
        return metric.version
    return digest_of(metric.name, BUILT_IN_VERSION)


def source_version(function: Callable[..., Any]) -> str:
    """A digest of the file of a user's function, and of the user's other files that it imports."""
    inner = inspect.unwrap(function)
    namespace = getattr(inner, "__globals__", {})
    file = Path(namespace.get("__file__", ""))
    # What a closure or a notebook's cell depends on is in no file.
    if not (inspect.isfunction(inner) and inner.__qualname__.isidentifier() and file.is_file()):
        raise InputError("cache=True needs a function that is defined at the top level of a .py file.")
    digests: dict[str, str] = {}
    pending = [("", file.read_bytes(), namespace.get("__package__"))]
    while pending:
        module, source, package = pending.pop()
        if module not in digests:
            digests[module] = _digest(source)
            specs = (spec for name in _imported_names(source, package) for spec in _own_modules(name))
            pending += [(spec.name, _source_of(spec), spec.parent) for spec in specs]
    return digest_of(inner.__name__, digests)


def _source_of(spec: ModuleSpec) -> bytes:
    """Kept on the spec, which lasts until a reload: a loaded module runs its old code after an edit."""
    return vars(spec).setdefault("_rest_repro_source", Path(str(spec.origin)).read_bytes())


def _imported_names(source: bytes, package: str | None) -> Iterator[str]:
    """From the source and not from what is loaded, since an import inside a function has not run yet."""
    for node in ast.walk(ast.parse(source)):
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
