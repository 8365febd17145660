"""A run folder that a released version wrote must open in every later one. Never regenerate these folders."""

import shutil

import numpy as np
from helpers import ROOT

import vitlt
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
