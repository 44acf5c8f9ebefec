"""Build and run a model's architecture without its weights, to learn before a download that it would fail."""

from contextlib import suppress

import torch

from rest_repro._errors import InputError
from rest_repro.models._assemble import probe, undisturbed, with_options
from rest_repro.models._built import Built, brief
from rest_repro.models._layers import choose_layers
from rest_repro.models._spec import ModelSpec


def rehearse(spec: ModelSpec) -> None:
    """Raises the InputError that loading this model of timm or torchvision would."""
    # Meta tensors draw no random numbers, and a fork would rewind those that another thread draws meanwhile.
    with suppress(Exception), undisturbed(fork_rng=False), torch.device("meta"):
        return _run(spec)
    # Some sound models read their tensors' values, so only a failure with real tensors is believed.
    with undisturbed():
        _run(spec)


def _run(spec: ModelSpec) -> None:
    built = _build(spec)
    for parameter in built.model.eval().requires_grad_(False).parameters():
        if not parameter.is_meta:
            parameter.nan_to_num_()  # left for a checkpoint to fill
    _, seen = probe(spec, built, with_options(spec, built.inputs))
    if spec.published:  # another checkpoint may have another head, or none
        choose_layers(spec, built.model, built.head, seen)


def _build(spec: ModelSpec) -> Built:
    try:
        if spec.backend == "timm":
            from rest_repro.models import _timm

            return _timm.build_untrained(spec)
        from rest_repro.models import _torchvision

        return _torchvision.build_untrained(spec)
    except InputError:
        raise
    except Exception as error:  # each family refuses in its own way
        if not spec.size:
            raise
        raise InputError(
            f"{spec.name} cannot be built for images of {spec.size}x{spec.size} ({brief(error)}).\n"
            "Give it another size, or none."
        ) from error
