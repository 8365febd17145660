import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import ROOT, photograph, saved, write_photos
from PIL import Image
from scipy.special import softmax

import vitlt
from vitlt.data.digits import read_digits
from vitlt.errors import UserError
from vitlt.inference.engine import JaxEngine, engine_for
from vitlt.inference.frequencies import read_frequencies
from vitlt.inference.model import Model
from vitlt.runs.folder import RunDir


@pytest.fixture(scope="module")
def digits():
    return read_digits().splits["test"].pixels


def rows_of(printed):
    return [row for row in csv.DictReader(printed.splitlines()) if row["path"].endswith(".png")]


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
    with pytest.raises(UserError, match="channels first"):
        model.classify(digits[0].transpose(2, 0, 1))


def test_the_head_reads_the_features_and_the_logits_are_kept(plain_run, digits):
    model, head = vitlt.load(plain_run.path), saved(plain_run)["params"]["head"]
    expected = model.features(digits) @ head["kernel"] + head["bias"]
    np.testing.assert_allclose(plain_run.predictions()["logits"], expected, atol=1e-5)


def test_two_files_are_the_whole_model_and_a_damaged_one_is_refused(tmp_path, photo_run, photos):
    for name in ("model.json", "model.safetensors"):
        shutil.copy(photo_run.path / name, tmp_path)
    file = photos / "<b>" / "000.png"
    assert np.array_equal(vitlt.load(tmp_path).predict(file.read_bytes()), vitlt.load(photo_run.path).predict(file))
    assert vitlt.evaluate(tmp_path, photos).test_counts == photo_run.result()["test_counts"]
    content = (tmp_path / "model.safetensors").read_bytes()
    (tmp_path / "model.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        vitlt.load(tmp_path)


def test_a_correction_applies_without_training_and_never_twice(plain_run, photo_run, digits):
    model, counts = vitlt.load(plain_run.path), np.array(plain_run.result()["train_counts"])
    corrected = model.corrected("la")
    np.testing.assert_allclose(
        corrected.logits(digits), model.logits(digits) - np.log(counts / counts.sum()), atol=1e-5
    )
    for already in (corrected, vitlt.load(photo_run.path)):
        with pytest.raises(UserError, match="twice"):
            already.corrected("tau_norm")


def test_a_finished_run_never_loads_an_earlier_checkpoint(tmp_path, photo_run):
    copy = RunDir(shutil.copytree(photo_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("model.*")))
    shutil.rmtree(copy.checkpoints / str(copy.checkpoint_steps()[-1]))
    with pytest.raises(UserError, match="damaged or missing"):
        vitlt.load(copy.path)


def test_predict_writes_a_row_for_each_readable_image(tmp_path, photo_run, cli):
    write_photos(tmp_path, {"new": 40}, seed=3)
    rows = rows_of(cli("predict", photo_run.path, tmp_path, "--top_k=3"))
    assert list(rows[0])[:5] == ["path", "label", "confidence", "label_2", "confidence_2"] and len(rows) == 40
    assert list(rows[0])[-1] == "unfamiliar"
    odds = vitlt.load(photo_run.path).predict([row["path"] for row in rows])
    assert [float(row["confidence"]) for row in rows] == pytest.approx(odds.max(1), abs=1e-5)
    assert {rows[0][name] for name in ("label", "label_2", "label_3")} == {"<b>", "'=1+1", "a_b&c"}
    (tmp_path / "bad.jpg").write_text("no")
    assert "bad.jpg: not a JPEG" in cli("predict", photo_run.path, tmp_path, status=1)
    assert cli("predict", photo_run.path, tmp_path, "--skip_unreadable").count(".png,") == 40


def test_a_run_tells_unfamiliar_images_only_if_it_had_validation_images(tmp_path, photo_run, plain_run, photos, cli):
    Image.new("RGB", (30, 30)).save(black := tmp_path / "black.png")
    new = write_photos(tmp_path / "new", {"<b>": 10, "=1+1": 10}, seed=4)
    marks = [row["unfamiliar"] for row in rows_of(cli("predict", photo_run.path, black, new))]
    assert marks[0] == "true" and marks[1:].count("false") >= 17
    printed = cli("predict", plain_run.path, black)
    assert rows_of(printed)[0]["unfamiliar"] == "false" and "cannot tell" in printed
    assert len(vitlt.load(photo_run.path).decisions.held_out.labels) == sum(
        photo_run.result()["validation"]["test_counts"]
    )


def test_balanced_frequencies_undo_what_a_plain_run_learnt_of_its_counts(plain_run, digits):
    model = vitlt.load(plain_run.path)
    expected = softmax(model.logits(digits[:9]) - np.log(plain_run.result()["train_counts"]), 1)
    np.testing.assert_allclose(model.with_frequencies("balanced").predict(digits[:9]), expected, atol=1e-5)
    np.testing.assert_allclose(
        model.with_frequencies("natural").predict(digits[:9]), model.predict(digits[:9]), atol=1e-5
    )


def test_every_way_of_using_a_model_decides_alike(tmp_path, pair, cli):
    files = sorted(write_photos(tmp_path, {"<b>": 3, "=1+1": 5}, seed=7).glob("*/*.png"))
    flags = "--normal=<b>", "--catch=0.8", "--frequencies=estimate"
    printed, model = cli("predict", pair, tmp_path, *flags), vitlt.load(pair).with_operating_point("<b>", 0.8)
    shares = model.estimate_frequencies(files)
    assert max(shares, key=shares.get) == "=1+1" and f"=1+1: {shares['=1+1']:.1%}" in printed
    verdicts = model.with_frequencies(shares).decide(files)
    confidence = verdicts.probabilities[range(8), verdicts.labels]
    assert [float(row["confidence"]) for row in rows_of(printed)] == pytest.approx(confidence, abs=1e-5)
    evaluation = vitlt.evaluate(model, tmp_path, frequencies="estimate")
    assert evaluation.predictions.confidence == pytest.approx(confidence, abs=1e-5)
    assert (evaluation.caught, evaluation.false_alarms) == (1, 0)
    assert "too few images" in cli("predict", pair, tmp_path, "--normal=<b>", status=1)
    assert "needs --normal" in cli("predict", pair, tmp_path, "--catch=0.9", status=1)


@pytest.mark.parametrize(
    "content",
    [
        "a b,3\né,1\n".encode(),
        'Counts in May\r\n\r\nclass;share\r\né;25%\r\n"a b";0.75\r\n;\r\n'.encode("cp1252"),
        "é\t1e2\na b\t300".encode("utf-16"),
        "count,class,remark\n3,a b,usual\n1,e\u0301,\n".encode(),
    ],
)
def test_frequencies_are_read_from_files_as_people_save_them(tmp_path, content):
    (path := tmp_path / "use.csv").write_bytes(content)
    assert read_frequencies(path, ["a b", "é"], [1, 1]) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    "text,message",
    [
        ("a;0,5\nb;0,5", "line 1"),
        ("a,1\nc,2", "line 2"),
        ("a,1,200\nb,35", "line 1"),
        ("a,1", "leave out"),
        ("a,1.200\nb,35", "thousands"),
        ("a,0\nb,0", "not all 0"),
    ],
)
def test_doubtful_frequencies_are_refused(tmp_path, text, message):
    (path := tmp_path / "use.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_frequencies(path, ["a", "b"], [1, 1])


def test_onnxruntime_gives_what_jax_does_and_int8_comes_close(pair):
    pytest.importorskip("jax2onnx")
    member, images = (
        vitlt.load(pair).trained.members[0],
        np.asarray(photograph(96, 288)).reshape(96, 3, 96, 3).swapaxes(0, 1),
    )
    expected = next(JaxEngine(member, 3).run([images]))
    for few in (True, False):
        found = next(engine_for(member, 3, few=few).run([images]))
        jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-3), found, expected)
    error = np.abs(next(engine_for(member, 3, int8=True).run([images]))[0] - expected[0]).mean()
    assert 1e-4 < error < 0.03


def test_a_mirrored_member_averages_an_image_and_its_mirror(plain_run, digits):
    model = vitlt.load(plain_run.path)
    mirrored = Model(replace(model.trained, members=(replace(model.trained.members[0], mirror=True),)))
    expected = (model.logits(digits[:4]) + model.logits(digits[:4, :, ::-1])) / 2
    np.testing.assert_allclose(mirrored.logits(digits[:4]), expected, atol=1e-5)


def test_one_image_is_labelled_without_importing_jax(pair, photos):
    pytest.importorskip("jax2onnx")
    vitlt.load(pair).predict(file := photos / "<b>" / "000.png")  # which leaves the graph in the cache
    command = [sys.executable, "-X", "importtime", "-m", "vitlt.main", "predict", pair, file]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert rows_of(done.stdout)[0]["label"] == "<b>" and "numpy" in imported
    assert not imported & {"grain", "optax", "orbax", "scipy"}
    assert "jax" not in imported or jax.default_backend() != "cpu"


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
