"""A table's figures at full precision, for CSV files and data frames. Accuracies are fractions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from vitlt.report import comparison
from vitlt.report.measures import ACCURACY, MEASURES
from vitlt.report.view import TableView

Records = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class RunRow:
    """One seed of one cell. A metric is None until the run has finished."""

    table: str
    row: str
    column: str
    seed: int
    accuracy: float | None
    top1: float | None
    many: float | None
    medium: float | None
    few: float | None
    worst: float | None
    nll: float | None
    ece: float | None
    time: float | None
    chosen: str | None  # the candidate that won, if the cell is a sweep
    failure: str | None
    folder: Path


def run_rows(view: TableView) -> Iterator[RunRow]:
    for key, cell in view.cells.items():
        failures = view.failures(cell)
        for seed, name in cell.runs.items():
            scores: dict[str, Any] = {shown.name: view.scores(shown)[key].get(seed) for shown in MEASURES.values()}
            failure, folder = failures[name].splitlines()[0] if name in failures else None, view.folder.run(name).path
            yield RunRow(view.title, *key, int(seed), **scores, chosen=cell.chosen, failure=failure, folder=folder)


def _summary(values: list[float], prefix: str = "") -> dict[str, float | None]:
    return {f"{prefix}mean": mean(values) if values else None, f"{prefix}std": stdev(values) if values[1:] else None}


def cells(view: TableView) -> Records:
    for key, cell in view.cells.items():
        accuracies = list(view.scores(ACCURACY)[key].values())
        record = {"table": view.title, "row": cell.row, "column": cell.column, "seeds": len(accuracies)}
        record |= _summary(accuracies) | {
            "paper": view.paper(cell),
            "departures_from_paper": "; ".join(view.table.departures),
            "chosen": cell.chosen,
            "failed": " ".join(view.failures(cell)),
            "runs": " ".join(cell.runs.values()),
        }
        for shown in (shown for shown in view.measures if shown is not ACCURACY):
            record |= _summary(list(view.scores(shown)[key].values()), f"{shown.name}_")
        yield record


def differences(view: TableView) -> Records:
    for shown in view.measures:
        for column in view.columns:
            for row, baseline, estimate in comparison.differences(view, column, shown):
                place = {"table": view.title, "row": row, "against": baseline, "column": column}
                yield place | vars(estimate) | {"metric": shown.name}


def candidates(view: TableView) -> Records:
    for cell, words, results in comparison.validation_results(view):
        place = {"table": view.title, "row": cell.row, "column": cell.column, "candidate": words, "seeds": len(results)}
        yield place | _summary([result["balanced_top1"] for result in results]) | {"chosen": words == cell.chosen}


def per_class(view: TableView) -> Records:
    for (row, column), series in view.series.items():
        if series.outcomes:
            for name, recall in zip(series.record.data.classes, series.mean("per_class"), strict=True):
                yield {"table": view.title, "row": row, "column": column, "class": name, "recall": recall}
