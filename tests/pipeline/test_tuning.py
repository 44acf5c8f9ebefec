"""A tuned network computes what the plain one does, or is not used."""

import copy

import pytest
import timm
import torch
import torchvision
from torch import nn
from toys import load, save_checkpoint, with_trained_norms

from rest_repro.features._tuning import cpu_batch_size, tuned


def batch_norms(module):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())


@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_every_batch_norm_is_folded_in_a_copy(architecture, tmp_path):
    network = load(save_checkpoint(architecture, tmp_path / "model.safetensors"))
    folded, layout = tuned(network.module, (160, 160))
    assert (batch_norms(folded), layout) == (0, torch.channels_last)
    assert batch_norms(network.module) > 0


@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_the_original_keeps_its_weights(architecture, tmp_path):
    module = load(save_checkpoint(architecture, tmp_path / "model.safetensors")).module
    before = copy.deepcopy(module.state_dict())
    assert tuned(module, (160, 160))[0] is not module
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0, check_stride=True)


def test_small_networks_take_larger_batches():
    with torch.device("meta"):
        assert [cpu_batch_size(timm.create_model(name)) for name in ("resnet18", "resnet50")] == [8, 4]


class Whole(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = with_trained_norms(nn.Sequential(*layers)).eval().requires_grad_(False)

    def forward(self, images):
        return self.layers(images), None


@pytest.mark.parametrize(
    "build",
    [
        lambda: timm.create_model("resnet10t"),
        lambda: timm.create_model("test_resnet"),
        lambda: timm.create_model("test_resnet", act_layer="silu"),
        lambda: timm.create_model("test_resnet", block_args={"attn_layer": "se"}),
        lambda: torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [2, 1, 1, 1]),
    ],
)
def test_a_folded_resnet_is_equal_at_other_batch_and_image_sizes(build):
    torch.manual_seed(0)
    module = Whole(build())
    faster, _ = tuned(module, (64, 64))
    assert batch_norms(faster) == 0
    for shape in ((1, 3, 64, 64), (5, 3, 32, 32)):
        images = torch.randn(shape)
        (found, _), (expected, _) = faster(images.to(memory_format=torch.channels_last)), module(images)
        assert (found - expected).norm() < 1e-5 * expected.norm()


def test_a_transformer_is_left_alone(tmp_path):
    module = load(save_checkpoint("test_vit", tmp_path / "model.safetensors")).module
    assert tuned(module, (160, 160)) == (module, torch.contiguous_format)


class ReusesConvolution(nn.Module):
    """Folding would also change the branch that passes the batch norm by."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)
        self.norm.running_var.fill_(4)

    def forward(self, images):
        inner = self.first(images)
        return self.second(self.norm(inner) + inner).mean((2, 3)), None


class NeedsPlainLayout(ReusesConvolution):
    def forward(self, images):
        return self.second(self.first(images)).view(len(images), -1), None


@pytest.mark.parametrize("kind", [ReusesConvolution, NeedsPlainLayout])
def test_a_model_that_cannot_be_folded_runs_plainly(kind):
    module = kind().eval()
    assert tuned(module, (8, 8)) == (module, torch.contiguous_format)


class ReadsItsConvolution(ReusesConvolution):
    def forward(self, images):
        return self.second(self.norm(self.first(images.to(self.first.weight.dtype)))).mean((2, 3)), None


def test_a_model_that_reads_its_convolutions_weight_is_folded():
    folded, _ = tuned(ReadsItsConvolution().eval(), (8, 8))
    assert batch_norms(folded) == 0
