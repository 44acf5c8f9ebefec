"""Fit a checkpoint's tensors to an architecture: all of the backbone, and the head if it was trained."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from rest_repro._errors import InputError
from rest_repro.models._built import Head
from rest_repro.models._spec import NO_CLASSIFIER, ModelSpec

State = dict[str, Tensor]

# Of two copies of a network in one file, these are the ones that were not trained directly.
SECOND_COPY = re.compile(r"(?<![a-z])(ema|swa|teacher|momentum|target|encoder_k|averaged)(?![a-z])")
# MoCo's encoders keep a projection under the classifier's name.
CONTRASTIVE = re.compile(r"(encoder_[qk]|base_encoder|momentum_encoder)\.$")
HEAD_NAME = re.compile(r"(?<![a-z])(fc|head|classifier|last_linear)(?![a-z])")
NOT_A_HEAD = re.compile(r"proj|proto|predict|embed")
AUXILIARY = re.compile(r"aux", re.IGNORECASE)
COUNTERS = ("num_batches_tracked", "total_ops", "total_params")


@dataclass(frozen=True)
class Architecture:
    """The ways in which a backend can build one model."""

    model: nn.Module  # with a head of any size
    heads: Sequence[str]  # its layers that have a row for each class
    with_classes: Callable[[int], nn.Module]
    without_head: Callable[[State], nn.Module]


def fit(
    spec: ModelSpec, architecture: Architecture, tensors: State
) -> tuple[nn.Module, Head, tuple[str, ...]]:
    """The loaded model, whether it has a head, and notes for the user."""
    model, heads = architecture.model, architecture.heads
    expected = model.state_dict()
    prefix, notes = find_prefix(spec, expected, tensors)
    state = under(prefix, tensors)

    weight = f"{heads[0]}.weight"
    wanted = spec.classifier_layer != NO_CLASSIFIER and not CONTRASTIVE.search(prefix)
    if wanted and weight not in state and (found := _moved_head(tensors, prefix, expected, weight)):
        for part, tensor in under(found, tensors).items():
            state.pop(f"{found}{part}".removeprefix(prefix), None)
            state[f"{heads[0]}.{part}"] = tensor
        notes.append(f"The checkpoint's {found.removesuffix('.')} is taken as the classifier.")

    trained = wanted and weight in state and state[weight].ndim > 1
    if not trained:
        model = architecture.without_head(state)
    elif len(state[weight]) != len(expected[weight]):
        model = architecture.with_classes(len(state[weight]))
    if trained and f"{heads[0]}.bias" not in state:
        model.get_submodule(heads[0]).register_parameter("bias", None)

    removed = expected.keys() - model.state_dict().keys()
    spare = {key for key in state if key in removed or (not trained and key.startswith(_inside(heads)))}
    unused = _fill(spec, model, {key: tensor for key, tensor in state.items() if key not in spare})
    if unused := [key for key in (*unused, *sorted(spare - removed)) if not AUXILIARY.match(key)]:
        notes.append(f"Not used from the checkpoint: {listed(unused)}.")
    return model, Head.TRAINED if trained else Head.ABSENT, tuple(notes)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> State:
    """The tensors whose keys start with `prefix`, without it."""
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def find_prefix(spec: ModelSpec, expected: Collection[str], keys: Collection[str]) -> tuple[str, list[str]]:
    """The prefix under which most of the architecture's keys are found, and a note if there was a choice."""
    matches: Counter[str] = Counter()
    for key in keys:
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key))):
            if key[start:] in expected and not key.endswith(COUNTERS):
                matches[key[:start]] += 1
    if not matches:
        raise InputError(
            f"{spec.name}: no tensor of the checkpoint fits this architecture. It has {listed(keys)}; "
            f"expected {listed(expected)}."
        )
    best = matches.most_common(1)[0][0]
    if spec.prefix is not None:
        # An entry's prefix need not spell out the wrappers around it, and a converted file has lost it.
        allowed = [prefix for prefix in matches if f".{prefix}".endswith(f".{spec.prefix}")]
        allowed = allowed or [prefix for prefix in matches if f".{spec.prefix}" in f".{prefix}"]
        if not allowed and best and spec.folder is None:
            raise InputError(f"{spec.name}: nothing fits under the prefix '{spec.prefix}'. Try '{best}'.")
        matches = Counter({prefix: matches[prefix] for prefix in allowed}) or matches

    # A copy that lacks only its head is still a copy.
    copies = sorted(prefix for prefix, count in matches.items() if count >= 0.9 * max(matches.values()))
    if len(copies) == 1:
        return copies[0], []
    first = [prefix for prefix in copies if not SECOND_COPY.search(prefix)]
    if re.search(r"\d\.$", copies[0]) and matches[copies[0]] < len(expected) / 10:  # blocks, not networks
        raise InputError(
            f"{spec.name}: the checkpoint's layers ({listed(keys, 3)}) are not named as this architecture's, "
            "as when they were put in an nn.Sequential. Load it yourself and pass the module."
        )
    if len(first) != 1:
        raise InputError(
            f"{spec.name}: the checkpoint holds several networks, under {', '.join(map(repr, copies))}. "
            f"To choose one, {spec.how_to_set(prefix=copies[0])}."
        )
    others = ", ".join(repr(prefix) for prefix in copies if prefix != first[0])
    return first[0], [f"The checkpoint's network under '{first[0]}' is scored, not the one under {others}."]


def refuse_mismatch(
    spec: ModelSpec, missing: Collection[str], surplus: Collection[str], reshaped: Collection[str]
) -> None:
    """Raise an error that names the tensors, if there are any."""
    kinds = {"lacks": missing, "has surplus": surplus, "has another shape for": reshaped}
    problems = [f"{verb} {listed(keys)}" for verb, keys in kinds.items() if keys]
    if problems:
        raise InputError(
            f"{spec.name}: the checkpoint {'; and '.join(problems)}.\n"
            "Check that the file is complete and that it holds this architecture."
        )


def require_rgb(spec: ModelSpec, weights: Iterable[Tensor]) -> None:
    """For a model that has failed: report its first convolution as the cause, if it does not take RGB."""
    channels = next((weight.shape[1] for weight in weights if weight.ndim == 4), 3)
    if channels != 3:
        raise InputError(f"{spec.name} takes {channels}-channel images. Only RGB models are scored.")


def listed(keys: Iterable[str], limit: int = 12) -> str:
    """Some keys by name, and a count of the rest."""
    names = list(keys)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _inside(modules: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{name}." for name in modules)


def _moved_head(tensors: State, prefix: str, expected: State, weight: str) -> str | None:
    """A lone linear head under another name: after a dropout, or beside the backbone."""
    spare = [
        key
        for key in tensors
        if key.endswith(".weight")
        and not SECOND_COPY.search(key)
        and not (key.startswith(prefix) and key.removeprefix(prefix) in expected)
        and not key.startswith(("criterion.", "loss"))
    ]
    if len(spare) != 1 or not HEAD_NAME.search(spare[0]) or NOT_A_HEAD.search(spare[0]):
        return None
    fits = tensors[spare[0]].shape[1:] == expected[weight].shape[1:]
    return spare[0].removesuffix("weight") if fits else None


def _fill(spec: ModelSpec, model: nn.Module, state: State) -> list[str]:
    """Load strictly, and give the keys that belong to other parts, such as a projection head."""
    own = model.state_dict()
    stem = next((key for key in own if key.endswith("weight") and own[key].ndim == 4), None)
    if stem in state and state[stem].shape != own[stem].shape:
        require_rgb(spec, [state[stem]])
    computed = {name for name, _ in model.named_buffers()}
    extra = [key for key in state if key not in own and key not in computed and not key.endswith(COUNTERS)]
    # A deeper network has every tensor of a shallower one, so extra backbone keys are a mismatch.
    backbone = {key.partition(".")[0] for key in own}
    refuse_mismatch(
        spec,
        missing=[key for key in own if key not in state and not key.endswith(COUNTERS)],
        surplus=[
            key for key in extra if key.partition(".")[0] in backbone and state[key].is_floating_point()
        ],
        reshaped=[
            f"{key} ({tuple(state[key].shape)}, not {tuple(own[key].shape)})"
            for key in own
            if key in state and state[key].shape != own[key].shape and not key.endswith(COUNTERS)
        ],
    )
    own.update({key: state[key] for key in own if not key.endswith(COUNTERS)})
    model.load_state_dict(own)
    return extra
