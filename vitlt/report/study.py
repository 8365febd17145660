"""A study's tables, paired differences and findings."""

from collections.abc import Iterator
from statistics import mean, stdev
from typing import Any

from vitlt.report import contrasts
from vitlt.report.contrasts import Scores
from vitlt.report.run import caveats
from vitlt.report.sheets import Group, Report, Section, Series, Sheet
from vitlt.study.manifest import CellRecord, StudyDir, TableRecord
from vitlt.system.text import percent


def study_report(folder: StudyDir) -> Report:
    report = Report(folder.path.resolve().name, [], {"tables": [], "differences": [], "per_class": []})
    for table in folder.tables():
        view = _TableView(folder, table)
        sheets = [view.accuracies(), view.differences(report.records["differences"]), view.findings(), view.failures()]
        groups = list(view.groups(report.records["per_class"]))
        report.sections.append(Section(view.title, [s for s in sheets if s.rows], groups, (table.title, table.words)))
        report.records["tables"] += map(view.record, table.cells)
    return report


class _TableView:
    def __init__(self, folder: StudyDir, table: TableRecord) -> None:
        self.folder, self.table = folder, table
        self.title = f"{table.title} ({table.words})" if table.words else table.title
        self.cells = {(cell.row, cell.column): cell for cell in table.cells}
        self.rows = list(dict.fromkeys(cell.row for cell in table.cells))
        self.columns = list(dict.fromkeys(cell.column for cell in table.cells))
        runs = {key: {seed: folder.run(name) for seed, name in cell.runs.items()} for key, cell in self.cells.items()}
        self.series = {
            key: Series(key[0], [run for run in seeds.values() if run.started]) for key, seeds in runs.items()
        }
        # On a balanced test set this is top-1 accuracy. On any other, top-1 would hide the rare classes.
        self.scores: Scores = {
            key: {seed: run.result()["balanced_top1"] for seed, run in seeds.items() if run.finished}
            for key, seeds in runs.items()
        }

    def _names(self, cell: CellRecord) -> list[str]:
        return [*cell.runs.values(), *(name for names in cell.candidates.values() for name in names)]

    def _failed(self, cell: CellRecord) -> dict[str, str]:
        causes = {name: self.folder.failure(name) for name in self._names(cell) if not self.folder.run(name).finished}
        return {name: cause for name, cause in causes.items() if cause}

    def _ours(self, cell: CellRecord) -> str:
        values = list(self.scores[cell.row, cell.column].values())
        if not values:
            return "failed" if self._failed(cell) else "not run"
        spread = f" ± {percent(stdev(values))}" if len(values) > 1 else ""
        partial = f" ({len(values)} of {len(cell.runs)} seeds)" if len(values) < len(cell.runs) else ""
        return percent(mean(values)) + spread + partial + (f" ({cell.chosen})" if cell.chosen else "")

    def accuracies(self) -> Sheet:
        published = {cell.column for cell in self.table.cells if cell.paper is not None}
        header, rows = [""], [[row] for row in self.rows]
        for column in self.columns:
            header += [column, "paper"] if column in published else [column]
            for line in rows:
                cell = self.cells.get((line[0], column))
                line += [self._ours(cell) if cell else "", percent(cell.paper) if cell else ""][
                    : 1 + (column in published)
                ]
        finished = [series for series in self.series.values() if series.results]
        even = all(len(set(series.results[0]["test_counts"])) == 1 for series in finished)
        seeds = max(len(cell.runs) for cell in self.table.cells)
        over = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
        notes = [f"{'Top-1' if even else 'Balanced'} test accuracy (%) at the last epoch; {over}."]
        if self.table.departures:
            notes.append(f"Not the paper's setting: {'; '.join(self.table.departures)}.")
        if published:
            notes.append("The 'paper' columns are Li, Duggal and Chau's published figures, in their own setting.")
        notes += dict.fromkeys(note for series in finished for note in caveats(series.record))
        return Sheet(self.title, header, rows, notes)

    def differences(self, records: list[dict[str, Any]]) -> Sheet:
        """Each row against the first one with the same model or, if it is that one, against the table's first."""
        found: dict[str, dict[str, str]] = {}
        for (row, column), cell in self.cells.items():
            above = [other for other in self.table.cells if other.column == column]
            baseline = next(other for other in above if other.model == cell.model)
            baseline = above[0] if baseline is cell else baseline
            estimate = contrasts.paired([(1, self.scores[row, column]), (-1, self.scores[baseline.row, column])])
            if estimate and baseline is not cell:
                found.setdefault(f"{row} vs {baseline.row}", {})[column] = str(estimate)
                records.append(
                    {"table": self.title, "row": row, "against": baseline.row, "column": column} | vars(estimate)
                )
        rows = [[name, *(texts.get(column, "") for column in self.columns)] for name, texts in found.items()]
        note = "In points, paired by seed, with a 95% interval when there are two or more seeds."
        return Sheet("Differences", ["", *self.columns], rows, [note])

    def findings(self) -> Sheet:
        rows = []
        for finding in self.table.findings:
            tests = [
                [
                    f"    {column}: {contrasts.formula(claim)}",
                    str(estimate or "not run"),
                    contrasts.verdict(claim, estimate),
                ]
                for claim in finding.claims
                for column, estimate in contrasts.tests_of(claim, self.table, self.scores)
            ]
            if tests:
                rows += [[finding.text, "", contrasts.overall([test[2] for test in tests]).upper()], *tests]
        note = (
            "A finding is supported if every interval agrees with it, and contradicted if any rules it out. "
            "Intervals cover training seeds only, and are not widened for making several comparisons."
        )
        return Sheet("Findings", ["", "points", "verdict"], rows, [note])

    def failures(self) -> Sheet:
        failed = {name: cause for cell in self.table.cells for name, cause in self._failed(cell).items()}
        return Sheet("Failed runs", ["run", "cause"], [[name, cause.splitlines()[0]] for name, cause in failed.items()])

    def record(self, cell: CellRecord) -> dict[str, Any]:
        values = list(self.scores[cell.row, cell.column].values())
        return {
            "table": self.title,
            "row": cell.row,
            "column": cell.column,
            "seeds": len(values),
            "mean": mean(values) if values else None,
            "std": stdev(values) if len(values) > 1 else None,
            "paper": cell.paper,
            "departures_from_paper": "; ".join(self.table.departures),
            "chosen": cell.chosen,
            "failed": " ".join(self._failed(cell)),
            "runs": " ".join(cell.runs.values()),
        }

    def groups(self, records: list[dict[str, Any]]) -> Iterator[Group]:
        """A column's methods, apart where their classes differ."""
        found: dict[tuple[str, tuple[str, ...]], list[Series]] = {}
        for (_, column), series in self.series.items():
            if series.runs:
                found.setdefault((column, tuple(series.record.data.classes)), []).append(series)
        for (column, classes), members in found.items():
            group = Group(column, members)
            recalls = {series.label: series.mean("per_class") for series in group.finished}
            if recalls:
                rows = [[classes[i], *(percent(recall[i]) for recall in recalls.values())] for i in group.head_to_tail]
                group.per_class = Sheet(f"{self.title}, {column}: recall (%) by class", ["class", *recalls], rows)
            for row, recall in recalls.items():
                place = {"table": self.title, "row": row, "column": column}
                records += (
                    place | {"class": name, "recall": value} for name, value in zip(classes, recall, strict=True)
                )
            yield group
