import json
import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import ROOT, photograph, random_variables, write_photos
from PIL import Image

import vitlt
from vitlt.config.models import MODELS, ModelSpec, ResNet
from vitlt.data.preprocess import InputSpec
from vitlt.errors import UserError
from vitlt.inference.export import export
from vitlt.inference.model import Model
from vitlt.runs.trained import Member, Trained


def untrained(spec, inputs, classes=("<b>", "=1+1", "a_b&c")):
    member = Member(spec, inputs, {}, precision="float32")
    member = replace(member, variables=random_variables(member.model(len(classes)), inputs.size))
    return Model(Trained((member,), list(classes), [9, 3, 1]))


def snippet(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    return next(block for block in blocks if containing in block)


@pytest.fixture
def odd_files(tmp_path):
    """Grey, turned by EXIF, tall and tiny."""
    exif = Image.Exif()
    exif[274] = 6
    photograph(90, 140).convert("L").save(tmp_path / "grey.png")
    photograph(90, 140).save(tmp_path / "turned.jpg", exif=exif)
    photograph(301, 77).save(tmp_path / "tall.png")
    photograph(9, 11).save(tmp_path / "tiny.png")
    return [tmp_path / name for name in ("grey.png", "turned.jpg", "tall.png", "tiny.png")]


def assert_the_snippet_agrees(model, files, monkeypatch):
    monkeypatch.chdir(files[0].parent)
    expected, code = model.decide(files), snippet("using-a-model.md", "onnxruntime")
    for i, file in enumerate(files):
        exec(code.replace("photo.jpg", str(file)), found := {})
        np.testing.assert_allclose(found["probabilities"][0], expected.probabilities[i], atol=2e-3)
        assert found["classes"][found["label"][0]] == model.classes[expected.labels[i]]
        assert found["unfamiliar"][0] == expected.unfamiliar[i]
    return found["session"]


def test_an_onnx_file_decides_as_the_model_does_on_files_of_any_size(
    tmp_path, pair, photos, odd_files, cli, monkeypatch
):
    pytest.importorskip("jax2onnx")
    cli("export", pair, tmp_path / "model.onnx", "--frequencies=natural", "--normal=<b>", "--catch=0.8")
    model = vitlt.load(pair).with_frequencies("natural").with_operating_point("<b>", 0.8)
    files = odd_files + sorted(photos.glob("*/000.png"))
    session = assert_the_snippet_agrees(model, files, monkeypatch)
    assert model.unfamiliar(files).any() and not model.unfamiliar(files).all()
    assert session.run(None, {"images": np.zeros((5, 20, 30, 3), np.uint8)})[0].shape == (5, 3)


@pytest.mark.parametrize(
    "spec",
    [
        ModelSpec("quicknet"),
        ModelSpec("vit_xxs", 8, stem="conv", pool="mean", head="cosine"),
        ModelSpec("vit_xxs", 4, stem="quick", pool="mean"),
        ModelSpec("resnet32"),
        ModelSpec("resnet50"),
    ],
)
def test_an_onnx_file_cuts_out_the_middle_as_the_model_does(tmp_path, odd_files, spec, monkeypatch):
    pytest.importorskip("jax2onnx")
    for name, block in (("resnet32", "basic"), ("resnet50", "bottleneck")):
        monkeypatch.setitem(MODELS, name, replace(MODELS[name], shape=ResNet(block, (1, 1))))
    model = untrained(spec, InputSpec(16, eval_crop=0.8))
    export(model, tmp_path / "model.onnx")
    assert_the_snippet_agrees(model, odd_files, monkeypatch)


def test_int8_is_smaller_and_is_measured_out_of_fold_on_the_models_own_images(tmp_path, pair):
    pytest.importorskip("jax2onnx")
    model = vitlt.load(pair)
    cost, held = export(model, tmp_path / "model.onnx", int8=True).int8_cost, model.decisions.held_out
    recalls = [np.mean(held.logits[held.labels == i].argmax(1) == i) for i in range(3)]
    assert cost.images == 53 and cost.balanced_top1 == pytest.approx([np.mean(recalls)] * 2, abs=0.05)
    assert cost.balanced_top1[0] == pytest.approx(np.mean(recalls))
    assert (tmp_path / "model.onnx").stat().st_size == cost.file_sizes[1] < 0.85 * cost.file_sizes[0]


def test_int8_rounds_convolutions_too_and_needs_images_to_measure_itself_on(tmp_path):
    pytest.importorskip("jax2onnx")
    model, path = untrained(ModelSpec("quicknet"), InputSpec(16)), tmp_path / "model.onnx"
    with pytest.raises(UserError, match="--data"):
        export(model, path, int8=True)
    cost = export(model, path, int8=True, data=write_photos(tmp_path / "new", {"<b>": 5, "=1+1": 5})).int8_cost
    assert cost.file_sizes[1] < 0.4 * cost.file_sizes[0] and cost.changed <= 0.2


def test_the_jax_artefact_takes_any_batch_size_and_a_wrong_one_is_never_written(tmp_path, monkeypatch):
    model, path = (
        untrained(ModelSpec("quicknet"), InputSpec(8)).with_frequencies("natural"),
        tmp_path / "model.jaxexport",
    )
    export(model, path)
    artefact, images = (
        jax.export.deserialize(path.read_bytes()),
        np.random.RandomState(0).randint(0, 256, (3, 8, 8, 3), np.uint8),
    )
    for count in (1, 3):
        np.testing.assert_allclose(
            jax.nn.softmax(artefact.call(images[:count])), model.predict(images[:count]), atol=1e-4
        )
    with pytest.raises(UserError, match="--overwrite"):
        export(model, path)
    monkeypatch.setattr("vitlt.inference.export.shared.normalise", lambda images, inputs: images / 255)
    with pytest.raises(UserError, match="nothing was written"):
        export(model, tmp_path / "wrong.jaxexport")
    assert not (tmp_path / "wrong.jaxexport").exists()


def test_an_export_never_replaces_the_models_own_weights_or_drops_its_operating_point(tmp_path, pair, cli):
    assert "own weights" in cli("export", pair, pair / "model.safetensors", "--overwrite", status=1)
    assert "only for ONNX" in cli("export", pair, tmp_path / "m.jaxexport", "--normal=<b>", "--catch=0.8", status=1)
    assert "timm has no model" in cli("export", pair, tmp_path / "m.safetensors", status=1)


def test_an_exported_model_gives_the_same_probabilities_in_timm(tmp_path, odd_files, monkeypatch):
    pytest.importorskip("timm")
    model = untrained(ModelSpec("vit_xxs", 4), InputSpec(16, eval_crop=0.8)).with_frequencies("natural")
    export(model, tmp_path / "model.safetensors")
    monkeypatch.chdir(tmp_path)
    for file in odd_files:
        exec(snippet("using-a-model.md", "import timm").replace("photo.jpg", str(file)), found := {})
        np.testing.assert_allclose(found["probabilities"].detach(), model.predict(file), atol=1e-3)
    assert found["classes"] == model.classes and json.loads(found["metadata"]["pixel_range"]) is None
