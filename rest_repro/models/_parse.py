"""From what a user writes (names, patterns, paths, hub entries, modules) to model specs."""

import difflib
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rest_repro._errors import InputError, unknown_name
from rest_repro._presets import preset_names, read_preset
from rest_repro._progress import log
from rest_repro.models._catalog import full_name, matching_names, with_native_activation
from rest_repro.models._options import checked_options, existing, split_suffix
from rest_repro.models._repository import ADAPTER, CONFIG, configs_in
from rest_repro.models._spec import MERGE_ADAPTER, Backend, ModelSpec

BACKENDS: dict[str, Backend] = {
    "timm": "timm",
    "torchvision": "torchvision",
    "hf": "hf",
    "hf-hub": "hf",
    "local-dir": "hf",
}
CHECKPOINT_EXTENSIONS = (".safetensors", ".pth", ".pt", ".ckpt", ".bin", ".tar")
PATH_STARTS = ("/", ".", "~")
REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def hub_entries(hub: Mapping[str, Any]) -> list[Any]:
    """A hub's entries, after those of the hubs that it includes."""
    included = [entry for name in hub.get("include") or () for entry in hub_entries(read_preset("hub", name))]
    return [*included, *(hub.get("models") or ())]


def parse_models(entries: Iterable[Any], *, folder: Path | None = None) -> tuple[ModelSpec, ...]:
    """One spec for each distinct model, under a name of its own. Opens no connection."""
    if isinstance(entries, str | PathLike | Mapping) or _is_module(entries):
        entries = [entries]
    if folder is not None:
        folder = Path(folder).expanduser().absolute()
        if not folder.is_dir():
            raise InputError(f"hub.path must be a folder of checkpoints, but {folder} is not a folder.")
    specs: list[ModelSpec] = []
    for entry in entries:
        for spec in _expand(entry):
            if not any(_repeats(spec, earlier) for earlier in specs):
                specs.append(spec)
    if not specs:
        raise InputError("No models were given. Name some, such as timm:resnet18, or a hub, such as small.")
    return tuple(replace(spec, folder=folder or spec.folder) for spec in _with_unique_names(specs))


def _is_module(value: object) -> bool:
    # Whoever holds a module has imported torch already.
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.nn.Module)


def _expand(entry: Any) -> Iterator[ModelSpec]:
    if isinstance(entry, ModelSpec):
        yield entry
        return
    if isinstance(entry, str) and entry in preset_names("hub"):
        hub = read_preset("hub", entry)
        if hub.get("each"):
            raise InputError(f"{entry} runs hubs side by side. Name one of them: {', '.join(hub['each'])}.")
        for member in hub_entries(hub):
            yield from _expand(member)
        return
    options = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
    if "model" not in options:
        raise InputError(f"A hub entry needs the key 'model'; this one has {', '.join(map(str, options))}.")
    model = options.pop("model")
    if _is_module(model):
        yield _from_module(model, checked_options(options))
    elif isinstance(model, str | PathLike):
        text, suffix = split_suffix(fspath(model).strip())
        yield from _from_text(text, checked_options({**suffix, **options}))
    else:
        raise InputError(f"A model is a name, a hub entry or a torch.nn.Module; got {type(model).__name__}.")


def _spec(default_name: str, options: dict[str, Any], **fields: Any) -> ModelSpec:
    name = options.get("name", default_name)
    label = f"{name}#size={options['size']}" if options.get("size") and "name" not in options else name
    return ModelSpec(**{"name": name, "label": label, **options, **fields})


def _from_module(module: Any, options: dict[str, Any]) -> ModelSpec:
    if unused := options.keys() & {"url", "repo", "revision", "by_hand", "prefix", "arguments"}:
        raise InputError(f"A module brings its own weights, so it takes no {', '.join(sorted(unused))}.")
    config = getattr(module, "pretrained_cfg", None) or {}
    name = config.get("architecture") or type(module).__name__
    return _spec(f"module:{name}", options, backend="module", module=module)


def _from_text(text: str, options: dict[str, Any]) -> Iterator[ModelSpec]:
    backend, rest = _split_backend(text)
    if backend == "hf" and (existing(rest) or rest.startswith(PATH_STARTS) or "local-dir:" in text):
        yield _from_folder(rest, options)
        return

    if backend == "hf" and rest.startswith("timm/"):  # timm's own copy of a model that it lists
        backend, rest = "timm", rest.removeprefix("timm/")
    model, at, source = rest.partition("@")
    if "hf-hub:" in text and re.fullmatch(r"[\w./-]+", source) and not existing(source):
        given = {"revision": source}  # as timm writes it
    else:
        given = _source(source) if at else {}
    origins = [key for keys in (given, options) for key in keys if key in ("path", "url", "repo", "by_hand")]
    if len(origins) > 1:
        raise InputError(f"{text} has two sources of weights, {' and '.join(origins)}. Keep one.")
    options = {**options, **given}
    if repo := options.get("repo"):
        _check_repository(repo)
    if "revision" in options and not (repo or backend == "hf" or (backend == "timm" and not origins)):
        raise InputError(f"{text} does not come from Hugging Face, so it takes no revision.")

    if backend == "hf":
        _check_repository(model)
        models = [model]
    elif not origins and set(model) & set("*?["):
        models = matching_names(backend, model)
    else:
        models = [full_name(backend, model, pretrained=not origins)]
    # How a user's own checkpoint was trained is not known, and a chosen activation stands.
    if backend == "timm" and not origins and "act_layer" not in options.get("arguments", {}):
        models = [_as_trained(name, models) for name in models]
    for name in models:
        yield _spec(f"{backend}:{name}{_source_name(options)}", options, backend=backend, model=name)


def _as_trained(name: str, named: Sequence[str]) -> str:
    twin = with_native_activation(name)
    if twin not in named:
        log.warning(
            "timm:%s was trained with QuickGELU, but timm builds that name with GELU. "
            "Using timm:%s, which has the same weights.",
            name,
            twin,
        )
    return twin


def _from_folder(text: str, options: dict[str, Any]) -> ModelSpec:
    path = _local(text)
    if CONFIG in configs_in(path):
        return _spec(f"hf:{path.name}", options, backend="hf", path=path)
    if ADAPTER in configs_in(path):
        raise InputError(f"{text} holds only an adapter. {MERGE_ADAPTER}")
    raise InputError(
        f"{text} is not a folder with a config.json, as save_pretrained writes. "
        "For a checkpoint file, name its architecture: hf:REPOSITORY@PATH or timm:ARCH@PATH."
    )


def _source(text: str) -> dict[str, Any]:
    """The option that the text after `@` stands for."""
    if text.startswith("hf:"):
        return {"repo": text.removeprefix("hf:")}
    return {"url": text} if text.startswith(("https://", "http://")) else {"path": _local(text)}


def _source_name(options: Mapping[str, Any]) -> str:
    if "repo" in options:
        return f"@hf:{options['repo']}"
    if "url" in options:
        return f"@{Path(urlsplit(options['url']).path).name}"
    return f"@{options['path'].name}" if "path" in options else ""


def _split_backend(text: str) -> tuple[Backend, str]:
    scheme, colon, rest = re.sub("^timm:(?=hf-hub:|local-dir:)", "", text).partition(":")
    if colon and scheme.lower() in BACKENDS:
        return BACKENDS[scheme.lower()], rest.strip()
    model = text.partition("@")[0]
    path = existing(text)
    if path and configs_in(path).keys() & {CONFIG, ADAPTER}:
        return "hf", text
    looks_like_path = model.lower().endswith(CHECKPOINT_EXTENSIONS) or model.startswith(PATH_STARTS)
    if looks_like_path or (path and path.is_file()):
        raise InputError(
            f"A checkpoint does not say which architecture it holds. Write timm:ARCH@PATH, as in "
            f"'timm:resnet50@{text}', or torchvision:ARCH@PATH."
        )
    if ":" in model:
        raise unknown_name("model library", scheme, ("timm", "torchvision", "hf"))
    if "/" not in text and difflib.get_close_matches(text.lower(), preset_names("hub"), cutoff=0.85):
        raise unknown_name("hub", text, preset_names("hub"))
    if not text:
        raise InputError("A model's name is empty. Write one such as timm:resnet18.")
    return "hf" if "/" in model else "timm", text


def _check_repository(name: str) -> None:
    if not REPOSITORY.fullmatch(name) or "--" in name or ".." in name:
        raise InputError(
            f"'{name}' is neither a folder nor a Hugging Face name such as google/vit-base-patch16-224. "
            "Patterns work for timm: and torchvision: only."
        )


def _local(text: str) -> Path:
    path = existing(text)
    if path is None:
        raise InputError(f"There is no checkpoint at '{text}'. Check the path.")
    # A link keeps its own name, since that is the one the user knows.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _repeats(spec: ModelSpec, earlier: ModelSpec) -> bool:
    if spec.name != earlier.name:
        return False
    # A name without a revision is satisfied by the pinned one.
    return replace(spec, revision=spec.revision or earlier.revision) == replace(
        earlier, revision=earlier.revision or spec.revision
    )


def _with_unique_names(specs: Sequence[ModelSpec]) -> Iterator[ModelSpec]:
    taken: Counter[str] = Counter()
    for spec in specs:
        name = base = _with_folders(spec, [other for other in specs if other.name == spec.name])
        while name in taken:
            taken[base] += 1
            name = f"{base} ({taken[base]})"
        taken[name] += 1
        label = name if spec.label == spec.name else spec.label + name.removeprefix(base)
        yield replace(spec, name=name, label=label)


def _with_folders(spec: ModelSpec, same_name: Sequence[ModelSpec]) -> str:
    """The name, with just enough of the checkpoint's folders to make it unique."""
    if spec.path is None or not spec.name.endswith(spec.path.name):
        return spec.name
    paths = {other.path.parts for other in same_name if other.path}
    depth = 1
    while len({parts[-depth:] for parts in paths}) < len(paths):
        depth += 1
    return spec.name.removesuffix(spec.path.name) + "/".join(spec.path.parts[-depth:])
