"""The sheets that compare a table's rows: their scores, paired differences, and the candidates of each sweep."""

import math
from collections.abc import Iterator, Sequence
from itertools import batched
from statistics import mean, stdev

from vitlt.evaluation.metrics import GROUPS
from vitlt.report import contrasts
from vitlt.report.contrasts import Estimate
from vitlt.report.measures import ACCURACY, Measure
from vitlt.report.run import caveats
from vitlt.report.sheets import Sheet
from vitlt.report.view import TableView
from vitlt.runs.folder import Row
from vitlt.runs.study_folder import CellRecord
from vitlt.system.text import percent

_MOST_INTERVALS = 4  # across a page
Layout = list[tuple[str, str, Measure]]  # for each column of a sheet: its heading, the table's column and the metric


def _layouts(view: TableView) -> Iterator[tuple[str, Layout]]:
    """With one metric a sheet has the table's columns. With more, each of those gets a sheet, and its title says so."""
    if len(view.measures) == 1:
        yield "", [(column, column, view.measures[0]) for column in view.columns]
        return
    for column in view.columns:
        yield f", {column}" * (column != "accuracy"), [(shown.heading, column, shown) for shown in view.measures]


def _spread(values: Sequence[float], shown: Measure, seeds: int) -> str:
    deviation = f" ± {shown.text(stdev(values))}" if len(values) > 1 else ""
    return shown.text(mean(values)) + deviation + f" ({len(values)} of {seeds} seeds)" * (len(values) < seeds)


def _cell_text(view: TableView, cell: CellRecord, shown: Measure) -> str:
    if values := list(view.scores(shown)[cell.row, cell.column].values()):
        chosen = f" ({cell.chosen})" if cell.chosen and shown is view.measures[0] else ""
        return _spread(values, shown, len(cell.runs)) + chosen
    return "-" if view.series[cell.row, cell.column].outcomes else "failed" if view.failures(cell) else "not run"


def _best_rows(view: TableView, column: str, shown: Measure) -> list[int]:
    """Rows that look tied are all the best."""
    scores = view.scores(shown)
    means = {i: mean(seeds.values()) for i, row in enumerate(view.rows) if (seeds := scores.get((row, column)))}
    if len(means) < 2:
        return []
    return [i for i, value in means.items() if shown.text(value) == shown.text(shown.best(list(means.values())))]


def score_sheets(view: TableView) -> Iterator[Sheet]:
    for suffix, layout in _layouts(view):
        sheet = Sheet(view.title + suffix, [""], [[row] for row in view.rows])
        published = False
        for heading, column, shown in layout:
            cells = [view.cells.get((row, column)) for row in view.rows]
            sheet.bold |= {(i, len(sheet.header)) for i in _best_rows(view, column, shown)}
            sheet.add_column(heading, [_cell_text(view, cell, shown) if cell else "" for cell in cells])
            if shown is ACCURACY and any(view.paper(cell) for cell in cells if cell):
                sheet.add_column("paper", [percent(view.paper(cell)) if cell else "" for cell in cells])
                published = True
        sheet.notes = list(dict.fromkeys(_notes(view, {column for _, column, _ in layout}, published)))
        yield sheet


def _notes(view: TableView, columns: set[str], published: bool) -> Iterator[str]:
    outcomes = [o for (_, column), series in view.series.items() if column in columns for o in series.outcomes]
    seeds = max(len(cell.runs) for cell in view.table.cells)
    over = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
    even = all(len(set(outcome.result["test_counts"])) == 1 for outcome in outcomes)
    if view.measures == [ACCURACY]:
        yield f"{'Top-1' if even else 'Balanced'} test accuracy (%) at the last epoch; {over}."
    else:
        what = f"Test {view.measures[0].noun}" if len(view.measures) == 1 else "Test scores"
        yield f"{what} at the last epoch; {over}."
        yield from [f"Accuracy (%) is {'top-1' if even else 'the mean recall'}."] * (ACCURACY in view.measures)
    if any(shown.name in GROUPS for shown in view.measures):
        rules = dict.fromkeys(outcome.result["group_rule"] for outcome in outcomes)
        yield from (f"Many, medium and few are mean recalls (%) of groups of classes: {rule}." for rule in rules)
    yield from (shown.note for shown in view.measures if shown.note)
    if "nll" in view.table.metrics and any(outcome.result.get("nll") is None for outcome in outcomes):
        yield "Runs in folder format 1 kept no NLL."
    if view.table.departures:
        yield f"Not the paper's setting: {'; '.join(view.table.departures)}."
    if published:
        yield "The 'paper' columns are Li, Duggal and Chau's published figures, in their own setting."
    yield from (note for outcome in outcomes for note in caveats(outcome.record))


def differences(view: TableView, column: str, shown: Measure) -> Iterator[tuple[str, str, Estimate]]:
    """Each row against the first one with the same model or, if it is that one, against the column's first."""
    cells, scores = [cell for cell in view.table.cells if cell.column == column], view.scores(shown)
    for cell in cells[1:]:
        baseline = next(other for other in cells if other.model == cell.model)
        baseline = cells[0] if baseline is cell else baseline
        if estimate := contrasts.paired([(1, scores[cell.row, column]), (-1, scores[baseline.row, column])]):
            yield cell.row, baseline.row, estimate


def difference_sheets(view: TableView) -> Iterator[Sheet]:
    units = "points" + "".join(f", or {shown.unit} for {shown.noun}" for shown in view.measures if shown.scale == 1)
    units = view.measures[0].unit if len(view.measures) == 1 else units
    note = f"In {units}, paired by seed, with a 95% interval where two or more seeds differ."
    for suffix, layout in _layouts(view):
        texts: dict[str, dict[str, str]] = {}
        for heading, column, shown in layout:
            for row, baseline, estimate in differences(view, column, shown):
                texts.setdefault(f"{row} vs {baseline}", {})[heading] = estimate.text(shown)
        parts = math.ceil(len(layout) / _MOST_INTERVALS)
        for part, headings in enumerate(
            batched((heading for heading, _, _ in layout), math.ceil(len(layout) / parts), strict=False)
        ):
            rows = [[name, *(found.get(heading, "") for heading in headings)] for name, found in texts.items()]
            yield Sheet(f"Differences{suffix}{', continued' * bool(part)}", ["", *headings], rows, [note])


def validation_results(view: TableView) -> Iterator[tuple[CellRecord, str, list[Row]]]:
    """For each candidate of each sweep, its finished seeds' scores on the validation images."""
    for cell in view.table.cells:
        for words, names in cell.candidates.items():
            yield cell, words, [run.result()["validation"] for run in map(view.folder.run, names) if run.finished]


def candidates_sheet(view: TableView) -> Sheet:
    rows = []
    for cell, words, results in validation_results(view):
        values = [result["balanced_top1"] for result in results]
        fewest, most = (pick(results[0]["test_counts"]) if results else 0 for pick in (min, max))
        rows.append(
            [
                f"{cell.row}, {cell.column}" if len(view.columns) > 1 else cell.row,
                words,
                _spread(values, ACCURACY, len(cell.candidates[words])) if values else "not run",
                (f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}") if results else "",
                "chosen" * (words == cell.chosen),
            ]
        )
    note = "Balanced accuracy (%) on validation images. The test images took no part in these choices."
    return Sheet("Candidates", ["", "candidate", "validation", "images in a class", ""], rows, [note])
