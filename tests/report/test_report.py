import csv
import re

import numpy as np
import pytest
from scipy import stats

from vitlt.report import contrasts, findings, formats
from vitlt.report.sheets import Sheet
from vitlt.study import Claim, Table
from vitlt.study.load import load_study


def by_seed(*values):
    return {str(seed): value for seed, value in enumerate(values)}


def test_differences_are_paired_by_seed_with_students_interval():
    ours, theirs = [0.52, 0.61, 0.73], [0.50, 0.60, 0.70]
    estimate = contrasts.paired([(1, by_seed(*ours, 0.99)), (-1, by_seed(*theirs))])
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval())


@pytest.mark.parametrize(
    "within,values,verdict",
    [
        (None, (0.05, 0.06, 0.07), "supported"),
        (None, (-0.05, -0.06, -0.07), "contradicted"),
        (None, (0.05, -0.04, 0.07), "cannot tell"),
        (None, (0.5,), "cannot tell"),
        (None, (0.3 - 0.2, 0.2 - 0.1, 0.1), "cannot tell"),
        (0.01, (0.0, 0.0, 0.0), "cannot tell"),
        (0.01, (0.001, -0.001, 0.0), "supported"),
        (0.01, (0.05, 0.06, 0.07), "contradicted"),
        (0.01, (0.02, -0.02, 0.0), "cannot tell"),
    ],
)
def test_a_verdict_needs_the_whole_interval(within, values, verdict):
    assert contrasts.verdict(Claim({}, within), contrasts.paired([(1, by_seed(*values))])) == verdict


def test_the_papers_own_figures_bear_out_table_ones_finding():
    (table,) = load_study("table1").tables
    scores = {(cell.row, cell.column): by_seed(cell.paper) for cell in table.cells}
    found = dict(contrasts.tests_of(table.findings[0].claims[0], table, scores))
    assert len(found) == 5 and all(estimate.mean > 0 for estimate in found.values())
    assert found["CIFAR-10 ρ=100"].mean == pytest.approx((0.903 - 0.467) - (0.930 - 0.712))


def test_class_names_stay_text_in_every_format(tmp_path, made_up_study, cli):
    run = made_up_study(Table("Mine", ["drw"])).all_runs()[0]
    cli("report", run.path, "--out", tmp_path / "report")
    files = {path.name: path.read_text("utf-8") for path in (tmp_path / "report").glob("[!.]*.*")}
    assert "&lt;b&gt;" in files["index.html"] and "<b>" not in files["index.html"] + files["per_class.md"]
    assert r"a\_b\&c" in files["per_class.tex"] and r"\textless{}b\textgreater{}" in files["per_class.tex"]
    rows = list(csv.DictReader(files["per_class.csv"].splitlines()))
    assert [row["class"] for row in rows] == ["<b>", "'=1+1", "a_b&c"]
    assert np.mean([float(row["recall"]) for row in rows]) == pytest.approx(run.result()["balanced_top1"])
    assert set(re.findall(r'(?:src|href)="(\w+):', files["index.html"])) == {"data"}
    assert len(list((tmp_path / "report" / "plots").glob("*.pdf"))) >= 7


def test_the_papers_labels_and_findings_have_no_character_that_pdflatex_lacks():
    for table in load_study("paper").tables:
        formulas = [[findings.sentence(claim), "±"] for finding in table.findings for claim in finding.claims]
        rows = [*([cell.row, cell.column] for cell in table.cells), *formulas]
        assert formats.latex([Sheet(table.title, ["", ""], rows)]).isascii()


def test_a_long_sheet_becomes_latex_tables_that_fit_a_page_and_lose_no_row():
    tables = formats.latex([Sheet("Recall", ["class"], [[f"c{i}"] for i in range(100)])]).split(r"\begin{table}")[1:]
    rows = [re.findall(r"^c(\d+) ", table, re.MULTILINE) for table in tables]
    assert [int(row) for part in rows for row in part] == list(range(100))
    assert max(map(len, rows)) <= 40  # an article's page has 46 lines
