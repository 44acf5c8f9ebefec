"""The layer rule, and the module that reads activations at the chosen layers."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from made_models import TINY, layers_of, loaded, noise, perturbed, saved, tiny
from torch import nn

from rest_repro._errors import InputError
from rest_repro._records import Geometry


class Net(nn.Module):
    """A stem, and whatever the test makes of a few spare layers."""

    def __init__(self, rest):
        super().__init__()
        self.rest = rest
        self.stem = nn.Conv2d(3, 8, 16, 16)
        self.head, self.other = nn.Linear(8, 5), nn.Linear(8, 5)
        self.a, self.b, self.c = (nn.Conv2d(8, 8, 1) for _ in range(3))
        self.matrix = nn.Parameter(torch.randn(8, 5))

    def forward(self, images):
        return self.rest(self, self.stem(images).relu())


def pool(maps):
    return maps.mean((2, 3))


def in_place(net, x):
    out = torch.zeros_like(x)
    out[:, :4].add_(net.a(x)[:, :4])
    return net.head(pool(out))


def frozen(net, x):
    with torch.no_grad():
        x = net.a(x).relu().detach()
    return net.head(pool(x))


FLOWS = {
    "gate": (lambda n, x: n.head(pool(x * n.a(x.mean((2, 3), keepdim=True)).sigmoid())), "stem", "head"),
    "expanded gate": (
        lambda n, x: n.head(pool(x * n.a(x[..., :1, :1]).sigmoid().expand_as(x))),
        "stem",
        "head",
    ),
    "swish is no gate": (lambda n, x: n.head(pool((y := n.a(x)) * y.sigmoid())), "a", "head"),
    "shortcut": (lambda n, x: n.head(pool(n.b(n.a(x).relu()) + n.c(x))), "b", "head"),
    "equal branches": (lambda n, x: n.head(pool(n.a(x) + n.b(x) + n.c(x))), "c", "head"),
    "layer scale": (lambda n, x: n.head(pool(x + n.a(x) * n.matrix[:, 0, None, None])), "a", "head"),
    "dead end": (lambda n, x: (n.head(pool(x)), n.other(pool(n.a(x)))), "stem", "head"),
    "in place": (in_place, "a", "head"),
    "frozen": (frozen, "a", "head"),
    "dictionary": (lambda n, x: {"features": x, "logits": n.head(pool(x))}, "stem", "head"),
    "functional": (lambda n, x: F.linear(pool(F.conv2d(x, n.a.weight)), n.head.weight), "a", "head"),
    "matrix product": (lambda n, x: pool(x) @ n.matrix, "stem", "matrix"),
    "squeezed": (lambda n, x: n.head(F.adaptive_avg_pool2d(x, 1).squeeze()), "stem", "head"),
    "feature map": (lambda n, x: n.a(x).relu(), "a", None),
    "hidden layer": (lambda n, x: n.head(pool(x)).relu(), "head", None),
}


@pytest.mark.parametrize("flow", FLOWS)
def test_layers_follow_the_data(flow):
    rest, *expected = FLOWS[flow]
    network = loaded(Net(rest))
    assert list(layers_of(network)) == expected
    for rows in (1, 3):
        features, logits = network.module(noise(rows))
        assert features.shape == (rows, 5 if flow == "hidden layer" else 8)
        assert logits is None if expected[1] is None else logits.shape == (rows, 5)


def test_probabilities_are_not_taken_for_logits():
    net = Net(lambda n, x: n.head(pool(x)).softmax(1))
    features, logits = loaded(net).module(noise())
    torch.testing.assert_close(logits, net.head(features))


def test_a_cosine_classifier_keeps_its_scale():
    net = Net(lambda n, x: 16 * F.linear(F.normalize(pool(x)), F.normalize(n.head.weight)))
    network = loaded(net)
    assert layers_of(network) == ("stem", "head")
    torch.testing.assert_close(network.module(noise())[1], net(noise()))


def test_heads_on_different_features_must_be_named():
    net = Net(lambda n, x: n.head(pool(x)) + n.other(pool(n.a(x))))
    with pytest.raises(InputError, match="penultimate_layer: NAME, classifier_layer: NAME"):
        loaded(net)
    network = loaded({"model": net, "classifier_layer": "other"})
    assert layers_of(network) == ("a", "other")
    features, logits = network.module(noise())
    torch.testing.assert_close(logits, net.other(features))


def test_a_fused_encoder_layer_shows_its_mlp():
    net = Net(lambda n, x: n.head(n.block(x.flatten(2).mT)[:, 0]))
    net.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    assert layers_of(loaded(net)) == ("block.linear2", "head")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("seresnet50", {}, ("layer4.2.conv3", "fc")),
        ("resnet10t", {}, ("layer4.0.conv2", "fc")),
        ("test_vit", {"global_pool": "map"}, ("attn_pool.mlp.fc2", "head")),
    ],
)
def test_awkward_architectures(name, options, expected):
    assert layers_of(loaded(timm.create_model(name, **options))) == expected


def test_distilled_deit_gives_its_first_heads_own_input_and_output():
    model = timm.create_model("deit_tiny_distilled_patch16_224").eval()
    network, images = loaded(model), noise(size=(224, 224))
    features, logits = network.module(images)
    assert layers_of(network) == ("blocks.11.mlp.fc2", "head")
    torch.testing.assert_close(features, model.forward_features(images)[:, 0])
    torch.testing.assert_close(logits, model.head(features))


def test_squeezenet_gives_its_classifiers_input_averaged_and_the_models_logits():
    model = perturbed(torchvision.models.squeezenet1_1())
    network = loaded(model)
    features, logits = network.module(noise())
    assert layers_of(network) == ("features.12.expand3x3", "classifier.1")
    torch.testing.assert_close(features, pool(model.features(noise())))
    torch.testing.assert_close(logits, model(noise()))


def test_named_layers(tmp_path):
    entry = f"timm:{TINY}@{saved(tiny().state_dict(), tmp_path / 'tiny.pth')}"
    network = loaded(f"{entry}#penultimate=layer3.0.conv1,classifier=none")
    assert layers_of(network) == ("layer3.0.conv1", None)
    assert network.card.notes == ("The penultimate layer is set to layer3.0.conv1.",)
    with pytest.raises(InputError, match=r"no convolution or linear layer 'layer4.conv2'.*layer4\.0\.conv2"):
        loaded(f"{entry}#penultimate=layer4.conv2")
    with pytest.raises(InputError, match="other does not run"):
        loaded({"model": Net(FLOWS["gate"][0]), "classifier_layer": "other"})


def test_weight_ranks_are_those_of_the_reshaped_weights():
    model = tiny()
    card = loaded(model).card
    for rank in (card.penultimate, card.classifier):
        matrix = model.get_submodule(rank.name).weight.detach().flatten(1).double()
        values = torch.linalg.svdvals(matrix) ** 2
        assert (rank.rows, rank.columns) == matrix.shape
        assert rank.stable_rank == pytest.approx(float(values.sum() / values[0]), rel=1e-6)


@pytest.mark.parametrize("make", [tiny, lambda: Net(FLOWS["functional"][0])], ids=["hook", "function"])
def test_copies_and_threads_do_not_mix_activations(make):
    module = loaded(make()).module
    batches = [noise(rows) for rows in range(1, 9)]
    expected = [module(batch) for batch in batches]
    twin = copy.deepcopy(module).to(memory_format=torch.channels_last)
    del module
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(twin, batches * 3)), expected * 3, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_the_module_can_be_traced():
    module = loaded(tiny()).module
    torch.testing.assert_close(torch.jit.trace(module, noise(2))(noise(3)), module(noise(3)))


def test_geometry():
    flexible, fixed = loaded(tiny()), loaded(timm.create_model("test_vit"))
    assert flexible.geometry("native") == Geometry((160, 160), 168, "bilinear")
    assert flexible.geometry("crop") == Geometry((224, 224), 224, "bicubic")
    assert flexible.geometry("squash") == Geometry((224, 224), (224, 224), "bilinear")
    assert fixed.geometry("crop") == Geometry((160, 160), 160, "bicubic")
    assert fixed.geometry("squash") == Geometry((160, 160), (160, 160), "bilinear")
