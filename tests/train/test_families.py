"""The short recipe takes a step on each kind of network, with random weights, and the result can be saved."""

import math

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from saved_models import batch_of
from toys import picture, with_trained_norms

from rest_repro.saved import check_savable, open_model, write_model
from rest_repro.train._folds import folds_of, validate_frozen

# The catalogue's first cheap picks. Two of them have a hidden layer after their pooling.
TIMM = ["mobilenetv4_conv_small", "convnext_zepto_rms", "hgnetv2_b0", "test_vit"]
TORCHVISION = ["mobilenet_v3_small", "shufflenet_v2_x0_5"]
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 64,
    "patch_size": 16,
}
TRANSFORMERS = {
    "ViTForImageClassification": TINY | {"intermediate_size": 16},
    "Dinov2Model": TINY,
    "SiglipVisionModel": TINY | {"intermediate_size": 16},
    "ResNetForImageClassification": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
}


def with_statistics(model):
    """Without them a deep random network gives every image the same features."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(16, 3, 64, 64))
    return model.eval()


def checkpoint_of(family, folder):
    path = folder / "weights.safetensors"
    if family in TRANSFORMERS:
        import transformers

        kind = getattr(transformers, family)
        kind(kind.config_class(**TRANSFORMERS[family])).save_pretrained(folder / "pretrained")
        return f"hf:{folder / 'pretrained'}"
    if family in TIMM:
        import timm

        library, model = "timm", timm.create_model(family, **{"img_size": 64} if "vit" in family else {})
    else:
        import torchvision

        library, model = "torchvision", torchvision.models.get_model(family)
    save_file(with_statistics(with_trained_norms(model)).state_dict(), path)
    return f"{library}:{family}@{path}"


@pytest.mark.slow
@pytest.mark.parametrize("family", [*TIMM, *TORCHVISION, *TRANSFORMERS])
def test_a_fine_tuned_network_is_saved_as_it_was_trained(learner_of, tmp_path, family):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        entry = checkpoint_of(family, tmp_path)
    learner = learner_of([picture(row, row) for row in range(9)], np.arange(9) % 3, entry, size=64)
    check_savable(learner.linear_model())
    frozen, tuner = learner.frozen, learner.tuner()
    model = tuner.train(learner.run(range(9), 2, math.inf, ""))
    (features,) = tuner.result(model, [frozen.images], "").outputs
    pairs = zip(model.backbone.parameters(), tuner.trainer.network.module.parameters(), strict=True)
    assert not torch.equal(*next(pair for pair in pairs if pair[0].ndim == 4))

    head = validate_frozen(frozen, folds_of(frozen)).head_on(frozen, features)
    write_model(learner.trained_model(model.eval().backbone, head), tmp_path / "model", [])
    opened = open_model(tmp_path / "model")
    batch = torch.cat([batch_of(image.decode(), opened.preprocessing) for image in frozen.images.images])
    expected = head.outputs(features)
    np.testing.assert_allclose(opened.module(batch), expected, atol=0.01 * expected.std())
