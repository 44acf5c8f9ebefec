"""A tuned network computes what the plain one does, or is not used."""

import copy

import pytest
import timm
import torch
import torchvision
from torch import nn
from toys import load, save_checkpoint, with_trained_norms

from rest_repro.features._kernels import faster_on_cpu, has_onednn
from rest_repro.features._tuning import cpu_batch_size, tuned


def batch_norms(module):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())


@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_every_batch_norm_is_folded_in_a_copy(architecture, tmp_path):
    network = load(save_checkpoint(architecture, tmp_path / "model.safetensors"))
    folded, layout = tuned(network.module, (160, 160), cpu_batch=4)
    assert (batch_norms(folded), layout) == (0, torch.channels_last)
    assert batch_norms(network.module) > 0


needs_onednn = pytest.mark.skipif(not has_onednn(), reason="needs a torch built with oneDNN")


def convolutions(module):
    return sum(isinstance(layer, nn.Conv2d) for layer in module.modules())


@needs_onednn
@pytest.mark.parametrize("architecture", ["test_resnet", "test_efficientnet"])
def test_every_convolution_is_prepacked_on_a_cpu_and_the_original_keeps_its_weights(architecture, tmp_path):
    """Fails if torch changes the private operators, which would otherwise only cost speed."""
    module = load(save_checkpoint(architecture, tmp_path / "model.safetensors")).module
    before = copy.deepcopy(module.state_dict())
    assert convolutions(tuned(module, (160, 160), cpu_batch=4)[0]) == 0
    assert convolutions(tuned(module, (160, 160), cpu_batch=None)[0]) == convolutions(module) > 0
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0, check_stride=True)


@needs_onednn
@pytest.mark.parametrize("shape", [(4, 8, 13, 6), (1, 8, 13, 6), (3, 8, 5, 5)])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1, "stride": (2, 3), "bias": False},
        {"kernel_size": (3, 1), "padding": (1, 0)},
        {"kernel_size": 3, "dilation": 2, "groups": 2},
        {"kernel_size": 5, "padding": 2, "groups": 8},
    ],
)
def test_a_prepacked_convolution_equals_torchs_at_any_shape(options, layout, shape):
    torch.manual_seed(0)
    layer = nn.Conv2d(8, 16, **options).requires_grad_(False)
    maps = torch.randn(shape).contiguous(memory_format=layout)
    torch.testing.assert_close(faster_on_cpu(layer, (4, 8, 13, 6))(maps), layer(maps))


@pytest.mark.parametrize("options", [{"padding": "same"}, {"padding": 1, "padding_mode": "reflect"}])
def test_other_convolutions_are_left_alone(options):
    assert faster_on_cpu(nn.Conv2d(8, 8, 3, **options), (4, 8, 5, 5)) is None


def test_small_networks_take_larger_batches():
    with torch.device("meta"):
        assert [cpu_batch_size(timm.create_model(name)) for name in ("resnet18", "resnet50")] == [8, 4]


class Whole(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = with_trained_norms(nn.Sequential(*layers)).eval().requires_grad_(False)

    def forward(self, images):
        return self.layers(images), None


def fused_blocks(module):
    return sum(type(layer).__name__ == "_FusedBlock" for layer in module.modules())


@needs_onednn
@pytest.mark.parametrize(
    ("build", "blocks"),
    [
        (lambda: timm.create_model("resnet10t"), 4),
        (lambda: timm.create_model("test_resnet"), 4),
        (lambda: timm.create_model("test_resnet", act_layer="silu"), 0),
        (lambda: timm.create_model("test_resnet", block_args={"attn_layer": "se"}), 0),
        (lambda: torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [2, 1, 1, 1]), 5),
    ],
)
def test_resnets_blocks_are_fused_and_equal_at_other_batch_and_image_sizes(build, blocks):
    torch.manual_seed(0)
    module = Whole(build())
    faster, _ = tuned(module, (64, 64), cpu_batch=8)
    assert (fused_blocks(faster), convolutions(faster)) == (blocks, 0)
    for shape in ((1, 3, 64, 64), (5, 3, 32, 32)):
        images = torch.randn(shape)
        (found, _), (expected, _) = faster(images.to(memory_format=torch.channels_last)), module(images)
        assert (found - expected).norm() < 1e-5 * expected.norm()


def test_a_transformer_is_left_as_it_is(tmp_path):
    module = load(save_checkpoint("test_vit", tmp_path / "model.safetensors")).module
    assert tuned(module, (160, 160), cpu_batch=4)[0] is module


class ReadsABlocksInputAgain(Whole):
    def forward(self, images):
        inner = self.layers[0](images)
        return self.layers[1](inner) - inner, None


def test_a_block_whose_input_is_needed_later_is_not_fused():
    module = ReadsABlocksInputAgain(nn.Conv2d(3, 8, 1), torchvision.models.resnet.BasicBlock(8, 8))
    faster, _ = tuned(module, (8, 8), cpu_batch=4)
    assert (fused_blocks(faster), batch_norms(faster)) == (0, 0)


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
    assert tuned(module, (8, 8), cpu_batch=4) == (module, torch.contiguous_format)


class ReadsItsConvolution(ReusesConvolution):
    def forward(self, images):
        return self.second(self.norm(self.first(images.to(self.first.weight.dtype)))).mean((2, 3)), None


def test_a_model_that_cannot_be_prepacked_is_still_folded():
    folded, _ = tuned(ReadsItsConvolution().eval(), (8, 8), cpu_batch=4)
    assert (batch_norms(folded), convolutions(folded)) == (0, 2)
