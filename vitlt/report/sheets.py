"""What a report holds, before it takes any format."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vitlt.evaluation.metrics import Predictions
from vitlt.methods.phases import phases_of
from vitlt.report.outcome import Outcome
from vitlt.runs.folder import Record, Row, RunDir

DETAIL = "    "  # starts a row that explains the one above it


@dataclass
class Sheet:
    """A table of plain text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    bold: set[tuple[int, int]] = field(default_factory=set)  # by row and column
    prose: tuple[int, ...] = ()  # columns of sentences, which wrap

    def add_column(self, heading: str, cells: list[str]) -> None:
        self.header.append(heading)
        for row, cell in zip(self.rows, cells, strict=True):
            row.append(cell)


@dataclass
class Series:
    """One method: a run for each seed that has started."""

    label: str
    runs: list[RunDir]

    @cached_property
    def record(self) -> Record:
        return self.runs[0].record()

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return [Outcome.read(run) for run in self.runs if run.finished]

    @property
    def results(self) -> list[Row]:
        return [outcome.result for outcome in self.outcomes]

    @cached_property
    def predictions(self) -> Predictions:
        """Of all seeds together."""
        saved = [vars(outcome.predictions) for outcome in self.outcomes]
        return Predictions(
            *(np.concatenate([each[name] for each in saved]) for name in ("labels", "predicted", "confidence"))
        )

    def mean(self, name: str) -> np.ndarray:
        """Over seeds. A missing value is NaN."""
        return np.array([result[name] for result in self.results], float).mean(0)

    @property
    def phase_epochs(self) -> list[float]:
        return [phase.start * self.record.config.epochs for phase in phases_of(self.record.config)[1:]]


@dataclass
class Group:
    """Methods that are plotted together."""

    title: str
    series: list[Series]
    per_class: Sheet | None = None

    @property
    def finished(self) -> list[Series]:
        return [series for series in self.series if series.results]

    @property
    def head_to_tail(self) -> np.ndarray:
        records = [series.record.data for series in self.series]
        counts = np.sum([data.tail_counts or data.train_counts for data in records], axis=0)
        return np.argsort(-counts, kind="stable")


@dataclass
class Section:
    title: str
    sheets: list[Sheet]
    groups: list[Group]
    key: tuple[str, str] | None = None
    pictures: list[tuple[bytes, str]] = field(default_factory=list)  # a JPEG and its caption


@dataclass
class Report:
    title: str
    sections: list[Section]
    records: dict[str, list[dict[str, Any]]]  # the figures at full precision, by CSV file
