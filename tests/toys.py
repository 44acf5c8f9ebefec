"""Tiny networks with random weights and made-up pictures, for tests of the pipeline around them."""

import numpy as np
from PIL import Image

from rest_repro import cli, models

ARCHITECTURES = ("test_resnet", "test_convnext", "test_vit")
# What results call the `toy_models`.
TOY_NAMES = [f"timm:{name}@{name}.safetensors" for name in ARCHITECTURES]


def picture(seed, tint=0, size=40):
    generator = np.random.default_rng(seed)
    blobs = generator.integers(0, 160, (5, 5, 3))
    blobs[..., tint % 3] += 90
    return Image.fromarray(blobs.astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)


def class_folders(root, classes=3, each=8, seed=0):
    for label in range(classes):
        (root / f"class{label}").mkdir(parents=True)
        for index in range(each):
            picture([seed, label, index], label).save(root / f"class{label}" / f"{index}.png")
    return root


def flat_folder(root, count=12, seed=0):
    root.mkdir(parents=True)
    for index in range(count):
        picture([seed, index], index).save(root / f"{index}.png")
    return root


def with_trained_norms(model):
    """Untrained norms and zero-initialised residual branches would hide a wrong fold."""
    import torch

    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor.copy_(torch.rand_like(tensor) * 0.5 + (0.5 if name.endswith(("weight", "var")) else -0.25))
    return model


def load(entry):
    (spec,) = models.parse_models([entry])
    return models.load(spec, models.locate(spec, download=False))


def save_checkpoint(architecture, path, seed=0, size=None):
    """Write a timm model with random weights, and return the name that loads it."""
    import timm
    import torch
    from safetensors.torch import save_file

    options = {"img_size": size} if size and "vit" in architecture else {}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = with_trained_norms(timm.create_model(architecture, num_classes=10, **options).eval())
    save_file(model.state_dict(), path)
    return f"timm:{architecture}@{path}" + (f"#size={size}" if size else "")


def small_network(seed, width=8):
    import torch
    from torch import nn

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return nn.Sequential(
            nn.Conv2d(3, width, 8, stride=8),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 3, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(2 * width, 6),
        )


def modules(count=3):
    return {f"net{seed}": small_network(seed, width=4 + 2 * seed) for seed in range(count)}


def at_32_pixels(named):
    return {name: {"model": module, "size": 32} for name, module in named.items()}


def networks(count=3):
    return at_32_pixels(modules(count))


def clear_cache():
    cli.main(["--clear-cache"])


def shards_in(cache):
    return sorted(path for path in cache.glob("*/features/*/*.entry") if path.stem != "card")
