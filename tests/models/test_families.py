"""The layer rule on one small member of each family, saved to a file and loaded as a user would."""

import pytest
import timm
import torch
import torchvision
from made_models import layers_of, loaded, noise, perturbed, saved

from rest_repro._errors import InputError

pytestmark = pytest.mark.slow

# One member of each of timm's source modules: penultimate weight, classifier.
TIMM = {
    "halonet26t": ("stages.3.1.conv3_1x1.conv", "head.fc"),
    "repvgg_a0": ("stages.3.0.conv_kxk.conv", "head.fc"),
    "cait_xxs24_224": ("blocks_token_only.1.mlp.fc2", "head"),
    "coat_lite_tiny": ("serial_blocks4.1.mlp.fc2", "head"),
    "convit_tiny": ("blocks.11.mlp.fc2", "head"),
    "convnext_atto": ("stages.3.blocks.1.mlp.fc2", "head.fc"),
    "cs3darknet_s": ("stages.3.conv_transition.conv", "head.fc"),
    "davit_tiny": ("stages.3.blocks.0.1.mlp.fc2", "head.fc"),
    "deit_tiny_patch16_224": ("blocks.11.mlp.fc2", "head"),
    "densenet121": ("features.denseblock4.denselayer16.conv2", "classifier"),
    "dla34": ("level5.root.conv", "fc"),
    "dpn68": ("features.conv5_3.c1x1_c.conv", "classifier"),
    "edgenext_xx_small": ("stages.3.blocks.1.mlp.fc2", "head.fc"),
    "efficientformer_l1": ("stages.3.blocks.4.mlp.fc2", "head"),
    "efficientformerv2_s0": ("stages.3.blocks.3.mlp.fc2.conv", "head"),
    "efficientnet_b0": ("conv_head", "classifier"),
    "efficientvit_b0": ("head.classifier.0", "head.classifier.4"),
    "efficientvit_m0": ("stages.2.blocks.2.ffn1.m.pw2.conv", "head.linear"),
    "eva02_tiny_patch14_224": ("blocks.11.mlp.fc2", "head"),
    "fastvit_t8": ("final_conv.conv_kxk.0.conv", "head.fc"),
    "focalnet_tiny_srf": ("layers.3.blocks.1.mlp.fc2", "head.fc"),
    "gcvit_xxtiny": ("stages.3.blocks.1.mlp.fc2", "head.fc"),
    "ghostnet_050": ("conv_head", "classifier"),
    "hgnetv2_b0": ("head.last_conv.0", "head.fc"),
    "hiera_tiny_224": ("blocks.11.mlp.fc2", "head.fc"),
    "hrnet_w18_small": ("final_layer.0", "classifier"),
    "inception_next_atto": ("head.fc1", "head.fc2"),
    "inception_v3": ("Mixed_7c.branch_pool.conv", "fc"),
    "levit_128s": ("stages.2.blocks.3.mlp.ln2.linear", "head.linear"),
    "mambaout_femto": ("head.pre_logits.fc", "head.fc"),
    "maxvit_pico_rw_256": ("stages.3.blocks.1.attn_grid.mlp.fc2", "head.fc"),
    "poolformer_s12": ("stages.3.blocks.1.mlp.fc2", "head.fc"),
    "resmlp_12_224": ("blocks.11.mlp_channels.fc2", "head"),
    "mobilenetv3_small_050": ("conv_head", "classifier"),
    "mobilevit_xxs": ("final_conv.conv", "head.fc"),
    "mvitv2_tiny": ("stages.3.blocks.1.mlp.fc2", "head.fc"),
    "nest_tiny": ("levels.2.transformer_encoder.7.mlp.fc2", "head"),
    "nf_seresnet26": ("stages.3.1.conv3", "head.fc"),
    "pit_ti_224": ("transformers.2.blocks.3.mlp.fc2", "head"),
    "pvt_v2_b0": ("stages.3.blocks.1.mlp.fc2", "head"),
    "regnety_002": ("s4.b7.conv3.conv", "head.fc"),
    "repvit_m0_9": ("stages.3.blocks.1.channel_mixer.conv2.c", "head.head.l"),
    "res2net50_26w_4s": ("layer4.2.conv3", "fc"),
    "resnest14d": ("layer4.0.conv3", "fc"),
    "seresnet18": ("layer4.1.conv2", "fc"),
    "resnetv2_18": ("stages.3.blocks.1.conv2", "head.fc"),
    "rexnet_100": ("features.16.conv", "head.fc"),
    "legacy_seresnet18": ("layer4.1.conv2", "last_linear"),
    "skresnet18": ("layer4.1.conv2.conv", "fc"),
    "swin_tiny_patch4_window7_224": ("layers.3.blocks.1.mlp.fc2", "head.fc"),
    "swinv2_tiny_window8_256": ("layers.3.blocks.1.mlp.fc2", "head.fc"),
    "tiny_vit_5m_224": ("stages.3.blocks.1.mlp.fc2", "head.fc"),
    "twins_svt_small": ("blocks.3.3.mlp.fc2", "head"),
    "visformer_tiny": ("stage3.3.mlp.conv3", "head"),
    "vit_tiny_patch16_224": ("blocks.11.mlp.fc2", "head"),
    "volo_d1_224": ("post_network.1.mlp.fc2", "head"),
    "ese_vovnet19b_slim": ("stages.3.blocks.0.conv_concat.conv", "head.fc"),
    "legacy_xception": ("conv4.pointwise", "fc"),
    "xcit_nano_12_p16_224": ("cls_attn_blocks.1.mlp.fc2", "head"),
}
# These average two heads, so their logits are not those of the first.
TWO_HEADS = ("efficientformer", "levit", "repvit", "volo")
# These add up heads on different features, so the user must choose.
TIMM_REFUSED = {
    "crossvit_tiny_240": ("blocks.2.blocks.1.3.mlp.fc2", "head.1"),
    "efficientvim_m1": ("stages.2.blocks.1.ffn.fc2.conv", "heads.3"),
}
TORCHVISION = {
    "alexnet": ("classifier.4", "classifier.6"),
    "convnext_tiny": ("features.7.2.block.5", "classifier.2"),
    "densenet121": ("features.denseblock4.denselayer16.conv2", "classifier"),
    "efficientnet_b0": ("features.8.0", "classifier.1"),
    "efficientnet_v2_s": ("features.7.0", "classifier.1"),
    "googlenet": ("inception5b.branch4.1.conv", "fc"),
    "inception_v3": ("Mixed_7c.branch_pool.conv", "fc"),
    "maxvit_t": ("classifier.3", "classifier.5"),
    "mnasnet0_5": ("layers.14", "classifier.1"),
    "mobilenet_v2": ("features.18.0", "classifier.1"),
    "mobilenet_v3_small": ("classifier.0", "classifier.3"),
    "regnet_y_400mf": ("trunk_output.block4.block4-5.f.c.0", "fc"),
    "resnet18": ("layer4.1.conv2", "fc"),
    "resnext50_32x4d": ("layer4.2.conv3", "fc"),
    "shufflenet_v2_x0_5": ("conv5.0", "fc"),
    "squeezenet1_0": ("features.12.expand3x3", "classifier.1"),
    "swin_t": ("features.7.1.mlp.3", "head"),
    "swin_v2_t": ("features.7.1.mlp.3", "head"),
    "vgg11": ("classifier.3", "classifier.6"),
    "vit_b_32": ("encoder.layers.encoder_layer_11.mlp.3", "heads.head"),
    "wide_resnet50_2": ("layer4.2.conv3", "fc"),
}


@pytest.fixture
def file(tmp_path):
    yield tmp_path / "model.pth"
    (tmp_path / "model.pth").unlink(missing_ok=True)


def check_outputs(network, model, *, averaged=False):
    images = noise(size=network.size)
    with torch.no_grad():
        features, logits = network.module(images)
        expected = model(images)
    assert features.shape == (2, network.card.classifier.columns)
    assert logits.shape == (2, 7)
    assert torch.allclose(logits, expected, rtol=1e-3, atol=1e-5) != averaged


def test_the_tables_hold_one_model_of_each_family():
    families = {timm.models.model_entrypoint(name).__module__ for name in TIMM | TIMM_REFUSED}
    assert len(families) == len(TIMM | TIMM_REFUSED) == 61

    def modules(names):
        return {torchvision.models.get_model_builder(name).__module__ for name in names}

    assert modules(TORCHVISION) == modules(torchvision.models.list_models(torchvision.models))
    assert (len(modules(TORCHVISION)), len(TORCHVISION)) == (17, 21)


@pytest.mark.parametrize("name", TIMM)
def test_timm_family(name, file):
    model = perturbed(timm.create_model(name, num_classes=7))
    network = loaded(f"timm:{name}@{saved(model.state_dict(), file)}")
    assert layers_of(network) == TIMM[name]
    check_outputs(network, model, averaged=name.startswith(TWO_HEADS))


@pytest.mark.parametrize("name", TIMM_REFUSED)
def test_timm_family_that_needs_names(name, file):
    entry = f"timm:{name}@{saved(timm.create_model(name, num_classes=7).state_dict(), file)}"
    with pytest.raises(InputError, match="#penultimate=NAME,classifier=NAME"):
        loaded(entry)
    penultimate, classifier = TIMM_REFUSED[name]
    assert (
        layers_of(loaded(f"{entry}#penultimate={penultimate},classifier={classifier}")) == TIMM_REFUSED[name]
    )


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision_family(name, file):
    options = (
        {"transform_input": True, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    )
    model = perturbed(torchvision.models.get_model(name, num_classes=7, **options))
    network = loaded(f"torchvision:{name}@{saved(model.state_dict(), file)}")
    assert layers_of(network) == TORCHVISION[name]
    check_outputs(network, model)
