"""Models of transformers, as small random folders."""

import json

import numpy as np
import pytest
import torch
import transformers
from made_models import fingerprint, layers_of, loaded, noise, perturbed, prefixed, saved
from PIL import Image
from safetensors.torch import load_file, save_file

from rest_repro._errors import InputError
from rest_repro._records import Geometry
from rest_repro.inputs._geometry import fit

BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 32}
PLAIN = {**BLOCKS, "intermediate_size": 24}
STAGES = {"depths": [1, 1, 1, 2], "hidden_sizes": [8, 8, 16, 16]}
SETTINGS = {
    "ViT": PLAIN,
    "DeiT": PLAIN,
    "Swin": {"embed_dim": 4, "depths": [1, 1, 1, 2], "num_heads": [1, 1, 1, 1]},
    "ResNet": {"embedding_size": 8, "depths": [1, 1, 1, 1], "hidden_sizes": [8, 8, 16, 32]},
    "ConvNext": STAGES,
    "Pvt": {**STAGES, "num_attention_heads": [1, 1, 1, 1]},
    "Dinov2": {**BLOCKS, "image_size": 224},
    "CLIPVision": PLAIN,
}


def made(family, suffix, **options):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SETTINGS[family], num_labels=5, **options)
    return perturbed(getattr(transformers, family + suffix)(config))


def folder_of(model, tmp_path, processor=None):
    model.save_pretrained(tmp_path / "model")
    if processor:
        (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(processor))
    return tmp_path / "model"


def both_outputs(network, model):
    images = noise(size=(224, 224))
    with torch.no_grad():
        return *network.module(images), model(pixel_values=images)


@pytest.mark.parametrize(
    ("family", "penultimate", "classifier"),
    [
        ("ViT", "vit.layers.1.mlp.fc2", "classifier"),
        ("DeiT", "deit.layers.1.mlp.fc2", "classifier"),
        ("Swin", "swin.encoder.layers.3.blocks.1.mlp.fc2", "classifier"),
        ("ResNet", "resnet.encoder.stages.3.layers.0.layer.2.convolution", "classifier.1"),
        ("ConvNext", "convnext.encoder.stages.3.layers.1.pwconv2", "classifier"),
        ("Pvt", "pvt.encoder.block.3.1.mlp.dense2", "classifier"),
        ("Dinov2", "dinov2.encoder.layer.1.mlp.fc2", "classifier"),
    ],
)
def test_classifiers(family, penultimate, classifier, tmp_path):
    model = made(family, "ForImageClassification")
    network = loaded(f"hf:{folder_of(model, tmp_path)}")
    assert layers_of(network) == (penultimate, classifier)
    features, logits, expected = both_outputs(network, model)
    torch.testing.assert_close(logits, expected.logits)
    torch.testing.assert_close(model.get_submodule(classifier)(features), logits)


@pytest.mark.parametrize("family", SETTINGS)
def test_backbones_give_their_pooled_output_and_no_logits(family, tmp_path):
    model = made(family, "Model")
    network = loaded(str(folder_of(model, tmp_path)))
    features, logits, expected = both_outputs(network, model)
    by_token = family in ("ViT", "DeiT", "Pvt")
    pooled = expected.last_hidden_state[:, 0] if by_token else expected.pooler_output.flatten(1)
    torch.testing.assert_close(features, pooled)
    assert (logits, network.card.classifier) == (None, None)
    assert network.card.penultimate.name.endswith(("1.mlp.fc2", "1.mlp.dense2", "1.pwconv2", "2.convolution"))


@pytest.mark.parametrize("as_module", [False, True])
def test_clip_is_scored_before_its_projection(as_module, tmp_path):
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = perturbed(transformers.CLIPModel(transformers.CLIPConfig(vision_config=PLAIN, text_config=text)))
    network = loaded(model if as_module else folder_of(model, tmp_path))
    features, logits, expected = both_outputs(network, model.vision_model)
    assert layers_of(network) == ("encoder.layers.1.mlp.fc2", None)
    torch.testing.assert_close(features, expected.pooler_output)
    assert logits is None


def test_distilled_deit_gives_the_first_heads_logits(tmp_path):
    model = made("DeiT", "ForImageClassificationWithTeacher")
    network = loaded(folder_of(model, tmp_path))
    _, logits, expected = both_outputs(network, model)
    assert network.card.classifier.name == "cls_classifier"
    torch.testing.assert_close(logits, expected.cls_logits)


def without(folder, part):
    tensors = load_file(folder / "model.safetensors")
    save_file({key: value.clone() for key, value in tensors.items() if part not in key}, folder / "other")
    (folder / "other").replace(folder / "model.safetensors")
    return folder


def test_a_head_that_the_file_lacks_is_not_made_up(tmp_path):
    network = loaded(without(folder_of(made("ViT", "ForImageClassification"), tmp_path), "classifier"))
    assert network.card.classifier is None


def test_missing_and_surplus_blocks_are_named(tmp_path):
    folder = folder_of(made("ViT", "ForImageClassification"), tmp_path)
    with pytest.raises(InputError, match=r"surplus .*\.1\."):
        loaded({"model": folder, "arguments": {"num_hidden_layers": 1}})
    with pytest.raises(InputError, match=r"lacks .*\.1\."):
        loaded(without(folder, ".1."))


def test_shards_and_half_precision_load_as_float32(tmp_path):
    model = made("ViT", "ForImageClassification").half()
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    _, logits, expected = both_outputs(loaded(tmp_path), model.float())
    torch.testing.assert_close(logits, expected.logits)


def test_a_trainers_checkpoint_takes_its_config_from_a_repository(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    model = made("ViT", "ForImageClassification")
    snapshot = tmp_path / "models--lab--vit" / "snapshots" / "abc"
    transformers.ViTConfig(**PLAIN, num_labels=1000).save_pretrained(snapshot)
    (snapshot / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5, "size": 224}')
    file = saved({"state_dict": prefixed("net.", model.state_dict())}, tmp_path / "last.ckpt")
    network = loaded(f"hf:lab/vit@{file}")
    _, logits, expected = both_outputs(network, model)
    torch.testing.assert_close(logits, expected.logits)
    assert network.mean == pytest.approx((0.5, 0.5, 0.5))


def assert_same_pixels(folder, processor):
    """The model's first layer is given what `processor` gives, to within a grey level or two of resizing."""
    network, seen = loaded(folder), []
    first = next(part for part in network.module.modules() if isinstance(part, torch.nn.Conv2d))
    first.register_forward_pre_hook(lambda module, args: seen.append(args[0]))
    blobs = Image.fromarray(np.random.default_rng(0).integers(40, 216, (12, 12, 3), dtype=np.uint8))
    for size in ((600, 300), (300, 600)):
        image = blobs.resize(size, Image.Resampling.BICUBIC)
        pixels = (fit(image, network.geometry("native")) / 255 - network.mean) / network.std
        network.module(torch.from_numpy(pixels).float().permute(2, 0, 1)[None])
        expected = processor(image, return_tensors="pt")["pixel_values"].float()
        torch.testing.assert_close(seen[-1], expected, rtol=0, atol=2.5 / 255 / min(network.std))
    assert not any("ImageNet's" in note for note in network.card.notes)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {"size": 224}),
        ("ViT", {"size": {"height": 96, "width": 64}, "do_rescale": False, "do_normalize": False}),
        ("ViT", {"image_mean": [0.5], "image_std": [0.25]}),
        ("DeiT", {"size": 256, "crop_size": 224}),
        ("Bit", {"size": {"shortest_edge": 256}, "crop_size": 224}),
        ("CLIP", {}),
        ("ConvNext", {"size": 224}),
        ("ConvNext", {"size": 384}),
        ("PoolFormer", {}),
        ("Levit", {}),
        ("MobileNetV2", {}),
        ("MobileViT", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ],
)
def test_a_model_is_given_the_pixels_of_its_own_processor(family, settings, tmp_path):
    settings = {"image_processor_type": f"{family}ImageProcessor", **settings}
    folder = folder_of(made("ResNet", "Model"), tmp_path, settings)
    assert_same_pixels(folder, transformers.AutoImageProcessor.from_pretrained(folder))


def test_a_processor_that_is_saved_inside_a_larger_one(tmp_path):
    folder, processor = folder_of(made("CLIPVision", "Model"), tmp_path), transformers.CLIPImageProcessor()
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": processor.to_dict()}))
    assert_same_pixels(folder, processor)


def test_a_processor_without_a_type_is_the_one_of_the_model(tmp_path):
    network = loaded(folder_of(made("ResNet", "Model"), tmp_path, {"size": 224, "resample": "bicubic"}))
    assert network.geometry("native") == Geometry((224, 224), 256, "bicubic")
    assert network.geometry("crop") == Geometry((224, 224), 224, "bicubic")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": {"longest_edge": 224}}, "Size must contain"),
        ({"size": {"max_height": 224, "max_width": 224}}, "neither to one size nor by the shorter side"),
        ({"do_resize": False}, "neither to one size nor by the shorter side"),
        ({"size": 32.0}, "size"),
        ({"size": None}, "size"),
        ({"image_mean": None}, "image_mean"),
        ({"image_std": [0, 0, 0]}, "finite"),
        ({"do_pad": True, "pad_size": {"height": 512, "width": 512}}, "pads"),
        ({"resample": "smooth"}, "SMOOTH"),
    ],
)
def test_a_processor_that_cannot_be_followed_is_refused_with_a_remedy_that_works(settings, cause, tmp_path):
    folder = folder_of(
        made("ResNet", "Model"), tmp_path, {"image_processor_type": "ViTImageProcessor", **settings}
    )
    with pytest.raises(InputError, match=rf"hf:model: its image processor .*\(.*{cause}.*\n.*#mean=MEAN"):
        loaded(folder)
    network = loaded(f"{folder}#mean=0,std=1,size=64")
    assert (network.mean, network.std, network.geometry("native").size) == ((0, 0, 0), (1, 1, 1), (64, 64))


def test_a_processors_own_code_never_runs(tmp_path):
    settings = {"image_processor_type": "Mine", "auto_map": {"AutoImageProcessor": "mine.Mine"}}
    folder = folder_of(made("ViT", "Model"), tmp_path, settings)
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    assert loaded(folder).geometry("native").size == (224, 224)
    assert not (tmp_path / "marker").exists()


def test_an_adapter_is_never_passed_over_in_silence(tmp_path):
    folder = folder_of(made("ViT", "ForImageClassification"), tmp_path)
    base = fingerprint(folder)
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "adapter beside its weights is not applied" in loaded(folder).card.notes[0]
    assert fingerprint(folder) != base
    (folder / "config.json").unlink()
    for name in (folder, f"hf:{folder}"):
        with pytest.raises(InputError, match=r"only an adapter.*merge_and_unload"):
            loaded(name)


def test_a_model_of_another_fixed_size_keeps_it(tmp_path):
    network = loaded(folder_of(made("ViT", "Model", image_size=96), tmp_path, {"size": 96}))
    assert network.geometry("squash") == Geometry((96, 96), (96, 96), "bilinear")
    assert network.geometry("crop") == Geometry((96, 96), 96, "bicubic")
    assert "takes only 96x96" in " ".join(network.card.notes)


def test_a_changed_config_changes_the_fingerprint(tmp_path):
    folder = folder_of(made("ViT", "Model"), tmp_path, {"size": 224})
    before = fingerprint(folder)
    (folder / "preprocessor_config.json").write_text('{"size": 224, "resample": 3}')
    assert fingerprint(folder) != before


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "mine", "auto_map": {"AutoModel": "code.Mine"}}, "own code is never run"),
        ({"model_type": "bert"}, "does not take images"),
        ({"model_type": "detr", "backbone": "resnet50"}, "timm:resnet50@hf:"),
    ],
)
def test_other_kinds_of_repository_are_refused(config, cause, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({"weight": torch.ones(2, 2)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path)
