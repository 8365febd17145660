"""One table of a study, joined to the runs that fill it."""

from vitlt.report.contrasts import Scores
from vitlt.report.measures import Measure, measure
from vitlt.report.outcome import Outcome
from vitlt.report.sheets import Series
from vitlt.runs.study_folder import CellRecord, StudyDir, TableRecord


class TableView:
    def __init__(self, folder: StudyDir, table: TableRecord) -> None:
        self.folder, self.table = folder, table
        self.title = f"{table.title} ({table.words})" if table.words else table.title
        self.measures = [measure(name) for name in table.metrics]
        self.cells = {(cell.row, cell.column): cell for cell in table.cells}
        self.rows = list(dict.fromkeys(cell.row for cell in table.cells))
        self.columns = list(dict.fromkeys(cell.column for cell in table.cells))
        runs = {key: map(folder.run, cell.runs.values()) for key, cell in self.cells.items()}
        self.series = {
            key: Series(key[0], [run for run in seeds if run.started or run.finished]) for key, seeds in runs.items()
        }
        self._scores: dict[str, Scores] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for series in self.series.values() for outcome in series.outcomes]

    def scores(self, shown: Measure) -> Scores:
        """Of the seeds that have finished and have this metric."""
        if shown.name not in self._scores:
            self._scores[shown.name] = {
                key: {str(o.record.config.seed): value for o in series.outcomes if (value := shown.read(o)) is not None}
                for key, series in self.series.items()
            }
        return self._scores[shown.name]

    def failures(self, cell: CellRecord) -> dict[str, str]:
        names = [*cell.runs.values(), *(name for names in cell.candidates.values() for name in names)]
        causes = {name: self.folder.failure(name) for name in names if not self.folder.run(name).finished}
        return {name: cause for name, cause in causes.items() if cause}

    def paper(self, cell: CellRecord) -> float | None:
        """A format 1 study kept the paper's figure even where a word had replaced the data."""
        return None if any(text.startswith("data.source") for text in self.table.departures) else cell.paper
