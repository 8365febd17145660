"""format_1.tar.xz is a study of mlp.py by version 0.1.0, with one plot, and the checkpoints of its CE run alone."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from vitlt import study
from vitlt.evaluation.metrics import Predictions
from vitlt.study.load import load_study

HERE = Path(__file__).parent


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(HERE / "format_1.tar.xz", tmp_path, filter="data")
    shutil.copy(HERE / "mlp.py", tmp_path)
    return tmp_path / "study"


def means(folder):
    with (folder / "report" / "tables.csv").open(encoding="utf-8") as file:
        return [(row["row"], row["mean"], row["chosen"]) for row in csv.DictReader(file)]


def test_it_reports_the_same_figures_over_its_own_report(old, cli):
    before = means(old)
    (old / "report" / "plots" / "1-mine.pdf").write_bytes(b"%PDF Matplotlib")
    assert "The accuracy of swept is higher than that of CE." in cli("report", old)
    assert means(old) == before
    assert [path.name for path in (old / "report" / "plots").iterdir()] == ["1-mine.pdf"]


def test_a_file_of_the_users_beside_its_report_is_kept(old, cli):
    (old / "report" / "tables.csv").write_text("mine")
    assert "tables.csv" in cli("report", old, status=1)
    assert (old / "report" / "tables.csv").read_text() == "mine"


def test_it_goes_on_without_training_anything_again(old, steps_taken):
    before, names = means(old), sorted(old.glob("runs/*"))
    study.run(old.parent / "old.py", old)
    assert (means(old), sorted(old.glob("runs/*")), steps_taken) == (before, names, [])

    plain, _ = study.run(study.Table("New", ["ce", "drw"], config=str(old.parent / "mlp.py")), old).rows
    assert sum(steps_taken) == 16  # DRW's last epoch, from the old trunk
    assert plain.nll is None


def test_its_ten_bin_calibration_error_is_never_shown_as_the_fifteen_bin_one(old):
    (path,) = old.glob("runs/*-ce-*/result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"calibration_error": 0.999}))
    plain, _ = study.run(old.parent / "old.py", old).rows
    assert plain.ece == Predictions(**np.load(path.with_name("predictions.npz"))).calibration(15)[2]


def test_a_study_begun_on_other_defaults_keeps_them(old):
    (path,) = old.glob("runs/*-ce-*/config.json")
    saved = json.loads(path.read_text())

    def first_config(spec, **sections):
        for section, fields in sections.items():
            saved["config"][section] |= fields
        path.write_text(json.dumps(saved))
        return next(iter(load_study(spec, workdir=old).configs.values()))

    assert first_config("table3:digits").model.name == "vit_xxs"
    assert first_config("table3:digits", model={"name": "vit_xs"}).model.name == "vit_xs"
    assert first_config("table3:custom").input.whole_frame
    assert not first_config("table3:custom", data={"source": "custom"}).input.whole_frame
    assert first_config("table3:custom,input.whole_frame=True").input.whole_frame
