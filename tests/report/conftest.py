import numpy as np
import pytest

from vitlt.evaluation.metrics import Predictions, score
from vitlt.runs.folder import DataRecord, Record
from vitlt.study.load import load_study

CLASSES, COUNTS = ["<b>", "=1+1", "a_b&c"], [200, 50, 10]
LABELS = np.repeat([0, 1, 2], 40)


def finish(run, config, logits):
    run.path.mkdir(parents=True)
    run.claim(Record(config, {}, DataRecord("", CLASSES, COUNTS, "device", {}), steps_per_epoch=10))
    rows = [{"split": "train", "loss": 1, "accuracy": 1, "images_per_second": 100 * epoch} for epoch in (1, 2)]
    run.write_metrics({"step": 10 * epoch, "epoch": epoch} | row for epoch, row in enumerate(rows, 1))
    predictions = Predictions.from_logits(logits, LABELS)
    extras = {"head_norms": [3, 2, 1], "movement": {"embed": 0.1, "backbone": 0.2, "head": 0.3}}
    run.write_result(score(predictions, np.array(COUNTS), "digits") | extras, vars(predictions))


@pytest.fixture
def made_up_study(tmp_path):
    """A finished study of three seeds with no training: noisy logits, which are better in each later row."""

    def make(table):
        study = load_study(table, workdir=tmp_path / "study", words="digits,seeds=3")
        study.folder.path.mkdir()
        study.folder.add_tables(study.tables)
        for place, cell in enumerate(study.tables[0].cells):
            for seed, name in cell.runs.items():
                noise = np.random.RandomState([place, int(seed)]).randn(len(LABELS), 3)
                finish(study.folder.run(name), study.configs[name], noise + (1 + 2 * place) * np.eye(3)[LABELS])
        return study.folder

    return make


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("vitlt.report.page.PLOTS", {})
