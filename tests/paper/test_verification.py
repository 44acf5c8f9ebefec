"""Which weights count as those behind the published accuracies."""

import pytest

from rest_repro._records import LayerRank, ModelCard
from rest_repro.published import proof_of

RESNET34 = LayerRank("", 512, 4608, 100.39719), LayerRank("", 1000, 512, 36.08249)
RESNET50_V2 = LayerRank("", 2048, 512, 5.59088), LayerRank("", 1000, 2048, 97.06668)


def card(layers=(None, None), sha256="f" * 64, address=None):
    return ModelCard(None, *layers, sha256=sha256, weights_from=address)


@pytest.mark.parametrize(
    ("model", "weights", "hub", "proof"),
    [
        ("resnet50", card(sha256="0676ba61" + "0" * 56), "cnn", "hash"),
        ("resnet34", card(sha256="0676ba61" + "0" * 56), "cnn", None),
        ("resnet34", card(RESNET34), "custom", "stable ranks"),
        ("resnet34", card((RESNET34[0], LayerRank("", 1000, 512, 36.09))), "cnn", None),
        ("resnet34", card((RESNET34[0], None)), "cnn", None),
        # V2 is the authors' choice, and no other hub's.
        ("resnet50", card(RESNET50_V2), "cnn_released", "stable ranks"),
        ("resnet50", card(RESNET50_V2), "cnn", None),
        ("resnet50", card(sha256="11ad3fa6" + "0" * 56), "cnn_released", "hash"),
        ("resnet50", card(sha256="11ad3fa6" + "0" * 56), "cnn", None),
        # An address never outweighs a hash or a record.
        ("resnet50", card(address="hf:timm/resnet50.tv_in1k"), "cnn", None),
        ("densenet169", card(address="hf:timm/densenet169.tv_in1k"), "cnn", None),
        ("deit_tiny", card(address="hf:timm/deit_tiny_patch16_224.fb_in1k"), "vit", "address"),
        ("deit_tiny", card(address="hf:timm/deit_tiny_patch16_224.fb_in1k@abc"), "vit", None),
        ("deit_tiny", card(), "vit", None),
        ("byol", ModelCard(), "ssl", None),
    ],
)
def test_the_proof(model, weights, hub, proof):
    assert proof_of(model, weights, hub) == proof
