from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import photograph, random_variables
from PIL import Image

from vitlt.config.models import MODELS, ModelSpec, ResNet, pretrained_models
from vitlt.data.preprocess import InputSpec
from vitlt.errors import UserError
from vitlt.inference.features import embedding_columns, member_features, pretrained_member
from vitlt.inference.model import Model
from vitlt.models import build_model, variable_shapes
from vitlt.models.pooling import feature_layout
from vitlt.models.timm_weights import from_timm, read_weights, to_timm
from vitlt.runs.trained import Member, Trained


@pytest.fixture
def small_dino(tmp_path, monkeypatch):
    """The weights file of a DINOv2 that is cut down to three narrow blocks, with positions for 70 px."""
    record = MODELS["dinov2_s"]
    monkeypatch.setitem(MODELS, "dinov2_s", replace(record, shape=replace(record.shape, width=16, depth=3, heads=2)))
    tensors = to_timm(random_variables(build_model(ModelSpec("dinov2_s", 14), 1), 70), "dinov2_s")
    safetensors.numpy.save_file({k: v for k, v in tensors.items() if "head" not in k}, tmp_path / "dino.safetensors")
    return str(tmp_path / "dino.safetensors")


def in_torch(image, inputs):
    torch = pytest.importorskip("torch")
    return torch.tensor((image / 255 - inputs.mean) / inputs.std).float().permute(0, 3, 1, 2)


def statistics(rows):
    return [rows.mean(1), rows.max(1), rows.min(1), rows.std(1)]


def test_layer_scale_resampled_positions_and_pooled_depths_are_timms(small_dino, in_float32):
    timm = pytest.importorskip("timm")
    member, image = pretrained_member("dinov2_s", 48, (0, 2), small_dino), np.asarray(photograph(42, 42))[None]
    shape = {"embed_dim": 16, "depth": 3, "num_heads": 2, "img_size": 42}
    theirs = timm.create_model(
        MODELS["dinov2_s"].timm, True, pretrained_cfg_overlay={"file": small_dino}, **shape
    ).eval()
    depths = theirs.get_intermediate_layers(
        in_torch(image, member.inputs), [0, 2], return_prefix_tokens=True, norm=True
    )
    expected = [[token[:, 0].detach(), *statistics(patches.detach().numpy())] for patches, token in depths]
    features = next(member_features(member, [image]))
    np.testing.assert_allclose(features, np.hstack([*expected[0], *expected[1]]), atol=1e-4)
    np.testing.assert_allclose(features[:, feature_layout(member.spec)[0, "min"]], expected[0][3], atol=1e-4)
    np.testing.assert_allclose(features[:, embedding_columns([member])], expected[1][0], atol=1e-4)


def test_a_resnets_pooled_stages_are_timms(tmp_path, monkeypatch, in_float32):
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_file

    monkeypatch.setitem(MODELS, "resnet152", replace(MODELS["resnet152"], shape=ResNet("bottleneck", (1, 2, 1, 1))))
    theirs = timm.create_model("resnet152", layers=(1, 2, 1, 1), zero_init_last=False).eval()
    save_file(theirs.state_dict(), tmp_path / "weights.safetensors")
    member = pretrained_member("resnet152", 16, (0, 1), str(tmp_path / "weights.safetensors"))
    image = np.asarray(photograph(16, 16))[None]
    maps = theirs.forward_intermediates(in_torch(image, member.inputs), indices=[1, 2], intermediates_only=True)
    expected = np.hstack([part for each in maps for part in statistics(each.detach().flatten(2).mT.numpy())])
    np.testing.assert_allclose(next(member_features(member, [image])), expected, atol=1e-4)
    assert feature_layout(member.spec)[1, "std"].stop == expected.shape[1]


def test_a_tensor_left_unused_is_an_error(small_dino):
    tensors = read_weights(small_dino) | {"reg_token": np.zeros((1, 4, 16), np.float32)}
    safetensors.numpy.save_file(tensors, small_dino)
    with pytest.raises(UserError, match=r"(?s)no use for these weights.*reg_token"):
        pretrained_member("dinov2_s", weights=small_dino)


@pytest.mark.parametrize("name", ["timm/a..b", "timm/a--b", "a/b/c", "timm/name."])
def test_a_malformed_repository_name_gets_a_message(name):
    with pytest.raises(UserError, match="Hugging Face name"):
        read_weights(name)


@pytest.mark.hub
@pytest.mark.parametrize("name", sorted(pretrained_models().keys() - {"resnet152"}))  # which is ResNet-50, deeper
def test_pretrained_models_agree_with_timm_on_real_photographs(name, real_data, socket_enabled):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    record, files = pretrained_models()[name], sorted((real_data / "imagenet-sample").glob("*.JPEG"))[:3]
    weights, size = read_weights(record.repository), {"img_size": 224} if "dino" in name else {}
    original = timm.create_model(record.repository.removeprefix("timm/"), pretrained=True, **size).eval()
    settings = timm.data.resolve_data_config(model=original) | {"input_size": (3, 224, 224), "interpolation": "bicubic"}
    assert (record.mean, record.std, record.eval_crop) == (settings["mean"], settings["std"], settings["crop_pct"])
    images = [Image.open(file).convert("RGB") for file in files]
    with torch.no_grad():
        theirs = original(torch.stack([timm.data.create_transform(**settings)(image) for image in images])).numpy()

    spec, classes = ModelSpec(name, getattr(MODELS[name].shape, "patch", 16)), original.num_classes
    shapes = variable_shapes(build_model(spec, classes or 1), 224)
    variables = from_timm(weights, shapes, name, with_head=True)
    if not classes:  # DINOv2 has no head, and timm gives its features
        del variables["params"]["head"]
    member = Member(spec, InputSpec(224, record.mean, record.std, record.eval_crop), variables, precision="float32")
    rows = Model(Trained((member,), [""] * classes, [])).each(images)
    np.testing.assert_allclose([row.logits if classes else row.features for _, row in rows], theirs, atol=2e-3)
