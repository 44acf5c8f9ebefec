"""Small real architectures with random weights, and the steps that the models' tests share."""

import timm
import torch

from rest_repro.models import load, locate, parse_models

TINY = "test_resnet"  # timm's smallest ResNet


def loaded(entry, *, folder=None, download=False):
    (spec,) = parse_models([entry], folder=folder)
    return load(spec, locate(spec, download=download))


def located(entry):
    (spec,) = parse_models([entry])
    return locate(spec, download=False)


def fingerprint(entry):
    return located(entry).fingerprint


def layers_of(network):
    card = network.card
    return card.penultimate.name, card.classifier and card.classifier.name


def noise(rows=2, size=(64, 64)):
    return torch.randn(rows, 3, *size, generator=torch.Generator().manual_seed(1))


def perturbed(model, seed=0):
    """In eval mode and with no constant parameter, so that every layer shows in the output."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(0.05 * torch.randn(parameter.shape, generator=generator))
    return model.eval()


def tiny(seed=0, **options):
    torch.manual_seed(seed)
    return perturbed(timm.create_model(TINY, **options), seed)


def prefixed(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


def saved(content, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path, **options)
    return path


def assert_same_logits(network, model, size=(64, 64)):
    images = noise(size=size)
    with torch.no_grad():
        torch.testing.assert_close(network.module(images)[1], model(images), rtol=1e-4, atol=1e-5)
