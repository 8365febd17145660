import csv
import json
import re

import numpy as np
import pytest
from scipy import special, stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import accuracy_score, log_loss, recall_score

from vitlt.report import build_report
from vitlt.report.findings import sentence
from vitlt.report.terms import terms_sheet
from vitlt.study import Claim, Finding, Table

pytestmark = pytest.mark.usefixtures("no_plots")
ROWS = {"CE": "ce", "DRW": "drw"}


def expected_scores(run):
    saved = run.predictions()
    labels, predicted, confidence = saved["labels"], saved["predicted"], saved["confidence"]
    recalls = recall_score(labels, predicted, average=None)
    right, sure = calibration_curve(labels == predicted, confidence, n_bins=15, strategy="uniform")
    sizes = np.histogram(confidence, 15, (0, 1))[0]
    return dict(zip(("many", "medium", "few"), recalls, strict=True)) | {
        "worst": recalls.min(),
        "nll": log_loss(labels, special.softmax(saved["logits"], 1)),
        "ece": np.average(abs(right - sure), weights=sizes[sizes > 0]),
        "time": 10 * 32 / 100 + 10 * 32 / 200,
        "forward25": accuracy_score(labels, predicted, sample_weight=np.array([25, 5, 1])[labels]),
        "backward4": accuracy_score(labels, predicted, sample_weight=np.array([1, 2, 4])[labels]),
    }


def test_every_metric_and_its_paired_interval_agree_with_scikit_learn_and_scipy(made_up_study):
    names = ["many", "medium", "few", "worst", "nll", "ece", "time", "forward25", "backward4"]
    folder = made_up_study(Table("Mine", ROWS, metrics=names))
    plain, better = ([expected_scores(folder.run(n)) for n in cell.runs.values()] for cell in folder.tables()[0].cells)
    records = build_report(folder.path).records
    for name, difference in zip(names, records["differences"], strict=True):
        theirs, ours = ([seed[name] for seed in row] for row in (plain, better))
        assert [row[f"{name}_mean"] for row in records["tables"]] == pytest.approx([np.mean(theirs), np.mean(ours)])
        interval = (None, None) if name == "time" else stats.ttest_rel(ours, theirs).confidence_interval()
        assert (difference["metric"], difference["low"], difference["high"]) == pytest.approx((name, *interval))


def test_latex_has_the_best_in_bold_a_caption_and_a_label_of_its_own(made_up_study, cli):
    finding = Finding("DRW is surer", [Claim.beats("DRW", "CE", metric="nll")])
    folder = made_up_study(Table("Mine", ROWS, metrics=("accuracy", "nll", "time"), findings=[finding]))
    assert re.search("DRW is surer +SUPPORTED", cli("report", folder.path))
    tex = (folder.path / "report" / "tables.tex").read_text("utf-8")
    rows = [re.search(rf"^{row} & (.*)", tex, re.MULTILINE)[1].split(" & ") for row in ROWS]
    assert [["textbf" in cell for cell in row] for row in rows] == [[False, False, True], [True, True, True]]
    labels = re.findall(r"\\caption\{Mine.*\}\n\\label\{(tab:[a-z:0-9-]+)\}", tex)
    assert len(set(labels)) == tex.count(r"\begin{table}") == 4 and tex.isascii()


def test_shifts_are_the_eleven_of_the_literature(made_up_study):
    header = build_report(made_up_study(Table("Mine", ["ce"], metrics="shifts")).path).sections[0].sheets[0].header
    assert (len(header), header[1], header[6], header[-1]) == (12, "forward 50", "accuracy", "backward 50")


@pytest.mark.parametrize("change", [{"balanced_top1": 0.99}, {"few": "high"}, {"per_class": [1]}])
def test_a_result_that_its_predictions_contradict_is_never_shown(made_up_study, cli, change):
    folder = made_up_study(Table("Mine", ["ce"]))
    run = folder.all_runs()[0]
    (run.path / "result.json").write_text(json.dumps(run.result() | change))
    for path in (folder.path, run.path):
        assert "result.json is damaged" in (printed := cli("report", path, status=1)) and "accuracy" not in printed


def test_a_report_keeps_nothing_of_a_result_that_has_gone(made_up_study, cli):
    run = made_up_study(Table("Mine", ["ce"])).all_runs()[0]
    cli("report", run.path)
    with (run.path / "report" / "tables.csv").open() as file:
        assert float(next(csv.DictReader(file))["ece"]) == pytest.approx(expected_scores(run)["ece"])
    (run.path / "result.json").unlink()
    printed = cli("report", run.path)
    assert "has not finished" in printed and "top-1" not in printed
    assert not list((run.path / "report").glob("*.csv"))


@pytest.mark.parametrize(
    "claim,text",
    [
        (Claim.beats("A", "B", metric="few"), "The few-shot accuracy of A is higher than that of B."),
        (Claim.beats("A", "B", metric="nll"), "The NLL of B is higher than that of A."),
        (Claim({"A": 1, "B": -1}, within=0.02), "The accuracy of A is within 2.0 points of that of B."),
        (Claim({"A": 1, "B": -1}, of_loss=True), "A loses more accuracy to imbalance than B does."),
        (Claim({"B": 2, "A": -1, "C": -1}), "The rise in accuracy from A to B is larger than that from B to C."),
        (Claim({"A": 0.5, "B": -1}), "The sum of accuracy, with weights of 0.5 for A, -1 for B, is above zero."),
    ],
)
def test_a_claim_reads_as_a_sentence(claim, text):
    assert sentence(claim) == text


def test_the_terms_that_labels_use_are_defined_and_no_others():
    sheet = terms_sheet(["FR-PE-240", "post-hoc LA", "drw160", "τ-norm", "a large layer", "Digits ρ=10"])
    assert {term for term, _ in sheet.rows} == {"FR-PE", "post-hoc LA", "drw", "τ-norm", "ρ"}
