"""A user's own torch.nn.Module."""

import copy
import threading

import pytest
import torch
import torchvision
from made_models import TINY, assert_same_logits, layers_of, loaded, located, noise, saved, tiny
from torch import nn

from rest_repro._errors import InputError


class Small(nn.Module):
    def __init__(self, **attributes):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head = nn.Conv2d(3, 4, 8, 8), nn.Linear(4, 3)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, images):
        return self.head(self.conv(images).relu().mean((2, 3)))


def test_a_module_is_left_as_it_was():
    model = tiny().double().train()
    model.bn1.eval()
    model.fc.bias.requires_grad_(False)
    model.fc.register_forward_hook(lambda *args: None)

    def facts():
        parts = [
            (part.training, len(part._forward_hooks), len(part._forward_pre_hooks))
            for part in model.modules()
        ]
        return parts, [parameter.requires_grad for parameter in model.parameters()]

    before, state = facts(), copy.deepcopy(model.state_dict())
    network = loaded(model)
    network.module(noise())
    for parameter in network.module.parameters():
        parameter.zero_()
    assert facts() == before
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert not any(part.training for part in network.module.modules())


def test_loading_is_quiet_and_leaves_the_generator_alone(tmp_path, capfd, recwarn):
    file = saved(tiny().state_dict(), tmp_path / "tiny.pth")
    before = torch.get_rng_state()
    loaded(f"timm:{TINY}@{file}")
    assert torch.equal(torch.get_rng_state(), before)
    assert (*capfd.readouterr(), len(recwarn)) == ("", "", 0)


def test_preprocessing_comes_from_timm_or_the_entry_or_else_is_noted():
    assert loaded(tiny()).mean == (0.5, 0.5, 0.5)
    assert loaded(nn.Sequential(tiny(num_classes=0), nn.Linear(96, 3))).mean == (0.5, 0.5, 0.5)
    plain = loaded(Small())
    assert plain.mean == (0.485, 0.456, 0.406)
    assert "ImageNet's" in plain.card.notes[0]
    given = loaded({"model": Small(), "mean": 0, "std": [1, 2, 3]})
    assert (given.mean, given.std, given.card.notes) == ((0, 0, 0), (1, 2, 3), ())


def test_heads_that_were_removed_or_added():
    resnet = torchvision.models.resnet18()
    resnet.fc = nn.Identity()
    assert layers_of(loaded(resnet)) == ("layer4.1.conv2", None)
    model = tiny(num_classes=0)
    assert loaded(model).card.classifier is None
    model.fc = nn.Linear(96, 3)
    network = loaded(model)
    assert network.card.classifier.rows == 3
    assert "classifier_layer: none" in network.card.notes[0]
    unscored = loaded({"model": model, "classifier_layer": "none"})
    assert unscored.module(noise())[1] is None
    torch.testing.assert_close(unscored.module(noise())[0], network.module(noise())[0])


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_wrappers_and_computed_weights(normalise):
    model = Small()
    normalise(model.head)
    network = loaded(nn.DataParallel(model))
    assert layers_of(network) == ("conv", "head")
    assert_same_logits(network, model.cpu())


def test_a_module_of_another_size_says_how_to_give_it():
    model = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3))
    with pytest.raises(InputError, match="size: PIXELS"):
        loaded(model)
    network = loaded({"model": model, "size": 32})
    assert network.geometry("crop").size == (32, 32)
    assert "takes only" not in " ".join(network.card.notes)


def test_modules_that_cannot_be_used_are_refused():
    patched = Small()
    patched.forward = lambda images: Small.forward(patched, images)
    with pytest.raises(InputError, match=r"assigned to \.forward"):
        loaded(patched)
    with pytest.raises(InputError, match="cannot be copied"):
        loaded(Small(lock=threading.Lock()))
    with pytest.raises(InputError, match="without values"):
        loaded(Small().to("meta"))
    with pytest.raises(InputError, match="no convolution or linear layer runs"):
        loaded(nn.Flatten())


def test_a_low_rank_factor_is_not_scored_as_a_layer():
    class Adapted(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.base_layer, self.lora_A, self.lora_B = layer, nn.Conv2d(3, 2, 8, 8), nn.Conv2d(2, 4, 1)

        def forward(self, images):
            return self.base_layer(images) + self.lora_B(self.lora_A(images))

    model = Small()
    model.conv = Adapted(model.conv)
    with pytest.raises(InputError, match=r"conv\.lora_B is a factor of an adapter.*merge_and_unload"):
        loaded(model)


def test_a_modules_hash_is_that_of_its_weights():
    changed, sparse = Small(), Small()
    changed.head.bias.data[0] += 1
    sparse.register_buffer("mask", torch.eye(2).to_sparse())
    assert located(Small()).sha256 == located(nn.DataParallel(Small().eval())).sha256
    assert len({located(model).sha256 for model in (Small(), changed, sparse)}) == 3


def test_a_module_never_shares_features_even_with_its_earlier_self():
    model = Small()
    before = located(model)
    model.conv.register_forward_hook(lambda module, args, output: -output)
    after = located(model)
    assert before.sha256 == after.sha256
    assert before.fingerprint != after.fingerprint
    assert (before.reusable, after.reusable) == (False, False)
