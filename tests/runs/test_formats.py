"""A run folder that a released version wrote must open in every later one. Never regenerate these folders."""

import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

import vitlt
from vitlt.config.models import MODELS, Vit
from vitlt.data.digits import read_digits
from vitlt.runs.folder import RunDir

WORDS = "resnet32,rw,epochs=5,optim.name=sgd,optim.lr=0.05"


def test_a_format_1_run_loads_reports_and_is_still_recognised(tmp_path, cli):
    run = RunDir(shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "run"))
    predicted = vitlt.load(run.path).predict(read_digits().splits["test"].pixels).argmax(1)
    assert np.mean(predicted == run.predictions()["predicted"]) > 0.98  # other hardware may use bfloat16
    top1 = f"{100 * run.result()['top1']:.1f}"
    assert top1 in cli("report", run.path)
    assert top1 in cli(f"--config=digits_lt:{WORDS}", f"--workdir={run.path}")


@pytest.fixture
def unpacked(tmp_path, monkeypatch, in_float32):
    """Unpacks folders that were made on 16-bit `photos/`, with DeiT-T cut down to one narrow block.

    `logits.npz` has what the version that wrote them gave for each class's first image.
    """
    monkeypatch.setitem(MODELS, "deit_t", replace(MODELS["deit_t"], shape=Vit(16, 1, 2, 1)))
    monkeypatch.chdir(tmp_path)

    def unpack(name):
        with tarfile.open(ROOT / "tests" / "runs" / f"{name}.tar.xz") as archive:
            archive.extractall(filter="data")
        with np.load("logits.npz") as logits:
            return sorted(tmp_path.glob("photos/*/00.png")), dict(logits)

    return unpack


def test_format_1_folders_predict_the_same_and_resume_to_the_same_model(unpacked, cli):
    files, logits = unpacked("format_1")
    for name in ("fit", "unfinished", "finished"):
        np.testing.assert_allclose(vitlt.load(name).logits(files), logits[name], atol=1e-4)
    cli("--config=config.py", "--data_dir=photos", "--workdir=unfinished")
    shutil.rmtree("unfinished/checkpoints")
    np.testing.assert_allclose(vitlt.load("unfinished").logits(files), logits["finished"], atol=2e-3)


def test_a_format_1_run_is_never_scored_on_the_validation_images_that_it_did_not_record(unpacked):
    unpacked("format_1")
    assert sorted(vitlt.evaluate("finished", "photos").names) == sorted(RunDir("finished").predictions()["names"])
    assert vitlt.evaluate("finished", data_dir="photos").per_class == RunDir("finished").result()["per_class"]
