from dataclasses import replace

import numpy as np
import pytest
from helpers import photograph, random_variables
from PIL import Image

from vitlt.config.models import MODELS, ModelSpec, ResNet
from vitlt.data.preprocess import InputSpec
from vitlt.inference.features import member_features
from vitlt.inference.model import Model
from vitlt.runs.trained import Member, Trained


def planted(image, top, left):
    image = image.copy()
    image[top : top + 12, left : left + 12] = (255, 0, 255)
    return image


@pytest.mark.parametrize("spec", [ModelSpec("vit_xxs", 8, depths=(0, 1)), ModelSpec("quicknet")])
def test_a_planted_patch_that_decides_the_class_is_found(spec):
    random, scene = np.random.RandomState(0), np.asarray(photograph(200, 300))
    plain = np.array([scene[top : top + 48, left : left + 48] for top, left in random.randint(0, 150, (32, 2))])
    marked = np.array([planted(image, *random.randint(0, 36, 2)) for image in plain])
    member = Member(spec, InputSpec(48), {}, precision="float32")
    member = replace(member, variables=random_variables(member.model(2), 48))
    del member.variables["params"]["head"]
    features = np.concatenate(list(member_features(member, [plain, marked])))
    centred = features - features.mean(0)
    kernel = centred.T @ np.linalg.solve(centred @ centred.T + np.eye(64), np.repeat(np.eye(2) - 0.5, 32, 0))
    model = Model(Trained((member.with_head(kernel, -features.mean(0) @ kernel),), ["plain", "marked"], [1, 1]))

    corners = [(2, 50), (30, 28), (18, 42)]  # in a wide image, of which the model sees columns 24 to 72
    images = [planted(scene[120:168, 100:196], *corner) for corner in corners]
    assert model.classify(images) == ["marked"] * 3
    for heat, (top, left) in zip(model.heat_maps(images), corners, strict=True):
        y, x = np.array(np.unravel_index(heat.argmax(), heat.shape)) * 96 / heat.shape[1]
        assert heat.shape == (224, 448) and top - 2 <= y <= top + 14 and left - 2 <= x <= left + 14


def test_a_resnet_whose_blocks_are_recomputed_has_a_heat_map_too(monkeypatch):
    monkeypatch.setitem(MODELS, "resnet50", replace(MODELS["resnet50"], shape=ResNet("bottleneck", (2,))))
    member = Member(ModelSpec("resnet50"), InputSpec(32), {}, precision="float32")
    member = replace(member, variables=random_variables(member.model(2), 32))
    (heat,) = Model(Trained((member,), ["a", "b"], [1, 1])).heat_maps(photograph(32, 32))
    assert (heat.min(), heat.max()) == (0, 1)


def test_explain_writes_a_picture_for_each_image_and_never_into_a_folder_of_yours(tmp_path, photo_run, photos, cli):
    files = sorted(photos.glob("*/000.png"))
    assert "000-2.png" in cli("explain", photo_run.path, *files, f"--out={tmp_path / 'maps'}")
    assert [max(Image.open(path).size) for path in (tmp_path / "maps").glob("*.png")] == [448] * 3
    assert "other files" in cli("explain", photo_run.path, files[0], f"--out={files[0].parent}", status=1)
