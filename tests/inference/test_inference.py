import csv
import json
import shutil

import jax
import numpy as np
import pytest
from helpers import ON_PHOTOS, ROOT, random_variables, saved, tiny_plan, train_tiny, write_photos
from PIL import Image

import vitlt
from vitlt.config import load_config
from vitlt.config.models import pretrained_models
from vitlt.errors import UserError
from vitlt.inference import evaluate
from vitlt.inference.export import export
from vitlt.inference.model import Model
from vitlt.models import ModelSpec, build_model, variable_shapes
from vitlt.models.timm_weights import from_timm, read_weights
from vitlt.runs.folder import DataRecord, Record, RunDir
from vitlt.runs.trained import trained_from


@pytest.fixture(scope="module")
def digits():
    return tiny_plan("ce").dataset.splits["test"].pixels


@pytest.fixture(scope="module")
def photo_run(tmp_path_factory, photos):
    return train_tiny(f"{ON_PHOTOS},drw", tmp_path_factory.mktemp("run"), photos)


def test_a_loaded_run_predicts_what_it_was_scored_on_from_any_form_of_image(plain_run, digits):
    model = vitlt.load(plain_run.path)
    expected = model.predict(digits)
    assert np.array_equal(expected.argmax(1), plain_run.predictions()["predicted"]) and model.classes == list(
        "0123456789"
    )
    for form in (digits[:5] / 255, digits[:5, ..., 0], [Image.fromarray(image) for image in digits[:5]]):
        np.testing.assert_allclose(model.predict(form), expected[:5], atol=1e-6)
    assert model.classify(digits[7]) == [str(expected[7].argmax())] and model.predict([]).shape == (0, 10)
    for bad, message in ((digits[:2] - 0.5, "from 0 to 1"), (digits[:2].transpose(0, 3, 1, 2), "channels last")):
        with pytest.raises(UserError, match=message):
            model.predict(bad)


def test_a_correction_applies_without_training_and_never_twice(plain_run, photo_run, digits):
    model, counts = vitlt.load(plain_run.path), np.array(plain_run.result()["train_counts"])
    corrected = model.corrected("la")
    np.testing.assert_allclose(
        corrected.logits(digits), model.logits(digits) - np.log(counts / counts.sum()), atol=1e-5
    )
    for already in (corrected, vitlt.load(photo_run.path)):
        with pytest.raises(UserError, match="twice"):
            already.corrected("tau_norm")


def test_the_equal_size_control_is_scored_by_the_groups_of_its_long_tail(tmp_path, plain_run):
    run, sizes = train_tiny("ce,equal_size", tmp_path / "run"), np.array(plain_run.result()["train_counts"])
    for scores in (run.result(), evaluate(run.path).scores):
        recall = np.array(scores["per_class"])
        assert [scores["many"], scores["few"]] == pytest.approx([recall[sizes > 100].mean(), recall[sizes < 20].mean()])
        assert scores["group_sizes"] == plain_run.result()["group_sizes"]
    assert run.record().data.tail_counts == sizes.tolist()


def test_a_finished_run_never_loads_an_earlier_checkpoint(tmp_path, photo_run):
    copy = RunDir(shutil.copytree(photo_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("model.*")))
    shutil.rmtree(copy.checkpoints / str(copy.checkpoint_steps()[-1]))
    with pytest.raises(UserError, match="damaged or missing"):
        vitlt.load(copy.path)


def test_predict_writes_a_row_for_each_readable_image(tmp_path, photo_run, cli):
    write_photos(tmp_path, {"new": 40}, seed=3)
    rows = list(csv.DictReader(cli("predict", photo_run.path, tmp_path, "--top_k=3").splitlines()))
    assert list(rows[0])[:5] == ["path", "label", "confidence", "label_2", "confidence_2"] and len(rows) == 40
    odds = vitlt.load(photo_run.path).predict([row["path"] for row in rows])
    assert [float(row["confidence"]) for row in rows] == pytest.approx(odds.max(1), abs=1e-5)
    assert {rows[0][name] for name in ("label", "label_2", "label_3")} == {"<b>", "'=1+1", "a_b&c"}
    (tmp_path / "bad.jpg").write_text("no")
    assert "bad.jpg: not a JPEG" in cli("predict", photo_run.path, tmp_path, status=1)
    assert cli("predict", photo_run.path, tmp_path, "--skip_unreadable").count(".png,") == 40


def test_evaluate_leaves_out_what_the_run_trained_on(tmp_path, photo_run, photos, cli):
    for arguments in ([photos], [f"--data_dir={photos}"]):
        scores = json.loads(cli("evaluate", photo_run.path, *arguments, "--json").splitlines()[0])
        assert (scores["test_counts"], scores["per_class"]) == (
            photo_run.result()["test_counts"],
            photo_run.result()["per_class"],
        )
    scores = evaluate(photo_run.path, write_photos(tmp_path / "one", {"a_b&c": 4}, seed=5)).scores
    assert scores["test_counts"] == [0, 0, 4]
    assert "does not know" in cli("evaluate", photo_run.path, write_photos(tmp_path / "other", {"cow": 1}), status=1)


def test_evaluate_refuses_a_run_that_has_lost_the_list_of_its_training_files(tmp_path, photo_run, photos, cli):
    copy = shutil.copytree(photo_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("trained_on.npz", "model.*"))
    assert "trained_on.npz is damaged or missing" in cli("evaluate", copy, photos, status=1)


def untrained(spec, variables=None, classes=3):
    """A model with random weights, as if a run had left it."""
    config = load_config(f"cifar10_lt:{spec}")
    record = Record(config, {}, DataRecord("", list(map(str, range(classes))), [1] * classes, "device", {}), 1)
    variables = variables or random_variables(trained_from(record, {}).members[0].model(classes), config.input.size)
    return Model(trained_from(record, variables))


@pytest.mark.parametrize("spec", ["vit_xs,input.size=16,model.stem=conv", "resnet32,input.size=8"])
def test_the_jax_artefact_takes_any_batch_size(tmp_path, spec):
    model = untrained(f"{spec},precision=float32")
    export(model, tmp_path / "model.jaxexport")
    artefact, size = (
        jax.export.deserialize((tmp_path / "model.jaxexport").read_bytes()),
        model.trained.members[0].inputs.size,
    )
    images = np.random.RandomState(0).randint(0, 256, (3, size, size, 3), np.uint8)
    for count in (1, 3):
        np.testing.assert_allclose(artefact.call(images[:count]), model.logits(images[:count]), atol=1e-4)
    with pytest.raises(UserError, match="--overwrite"):
        export(model, tmp_path / "model.jaxexport")


def test_a_trained_and_exported_model_gives_the_same_logits_in_timm(tmp_path, photos, cli):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    from safetensors import safe_open
    from safetensors.torch import load_file

    run = train_tiny(f"{ON_PHOTOS},vit_xs,epochs=1,input.eval_crop=0.8,precision=float32", tmp_path / "run", photos)
    cli("export", run.path, path := tmp_path / "model.safetensors")
    metadata = safe_open(path, "pt").metadata()
    model = timm.create_model(**json.loads(metadata["timm"])).eval()
    model.load_state_dict(load_file(path))
    transform = timm.data.create_transform(**json.loads(metadata["preprocessing"]))
    images = [Image.open(file) for file in sorted(photos.glob("*/000.png"))]
    with torch.no_grad():
        theirs = model(torch.stack([transform(image) for image in images]))
    np.testing.assert_allclose(vitlt.load(run.path).logits(images), theirs, atol=1e-3)
    assert json.loads(metadata["classes"]) == ["<b>", "=1+1", "a_b&c"]


@pytest.mark.hub
@pytest.mark.parametrize("name", pretrained_models())
def test_pretrained_models_agree_with_timm_on_real_photographs(name, real_data, socket_enabled):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    files = sorted((real_data / "imagenet-sample").glob("*.JPEG"))
    original = timm.create_model(pretrained_models()[name].repository.removeprefix("timm/"), pretrained=True).eval()
    settings = timm.data.resolve_data_config(model=original)
    pixels = torch.stack([timm.data.create_transform(**settings)(Image.open(file).convert("RGB")) for file in files])
    with torch.no_grad():
        theirs = torch.cat([original(batch) for batch in pixels.split(10)]).numpy()

    shapes = variable_shapes(build_model(ModelSpec(name), 1000), 224)
    variables = from_timm(read_weights(pretrained_models()[name].repository), shapes, name, with_head=True)
    same_pixels = (pixels.permute(0, 2, 3, 1).numpy() * settings["std"] + settings["mean"]).clip(0, 1)
    ours = untrained(f"{name},pretrained,precision=float32,input.eval_crop=1", variables, 1000).logits(same_pixels)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    from_files = untrained(f"{name},pretrained,precision=float32", variables, 1000).logits(files)
    assert (from_files.argmax(1) == theirs.argmax(1)).sum() >= 98


def test_the_notebook_loads_a_run_both_ways(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("VITLT_RUN", str(shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "run")))
    notebook = nbformat.read(ROOT / "docs" / "load_a_run.ipynb", 4)
    nbclient.NotebookClient(
        notebook, skip_cells_with_tag="install", timeout=300, resources={"metadata": {"path": ROOT}}
    ).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    parameters = sum(leaf.size for leaf in jax.tree.leaves(saved(tmp_path / "run")["params"]))
    assert any(f"{parameters:,} parameters" in output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
