"""A study's report: a section for each of its tables."""

import json
from collections.abc import Iterator

from vitlt.report import comparison, records
from vitlt.report.findings import findings_sheet
from vitlt.report.sheets import Group, Report, Section, Series, Sheet
from vitlt.report.terms import terms_sheet
from vitlt.report.view import TableView
from vitlt.runs.study_folder import StudyDir
from vitlt.system.text import percent


def table_views(folder: StudyDir) -> list[TableView]:
    """An earlier table says so in its title if a later study found its code or data changed."""
    views = [TableView(folder, table) for table in folder.tables()]
    newest = _versions(views)
    for view in views:
        if changed := sorted({key[0] for key, digest in _versions([view]).items() if newest[key] != digest}):
            view.title = f"Out of date (changed {' and '.join(changed)}): {view.title}"
    return views


def study_report(folder: StudyDir, views: list[TableView]) -> Report:
    makers = {"tables": records.cells, "differences": records.differences, "per_class": records.per_class}
    files = {name: [record for view in views for record in make(view)] for name, make in makers.items()}
    if candidates := [record for view in views for record in records.candidates(view)]:
        files["candidates"] = candidates
    return Report(folder.path.resolve().name, list(map(_section, views)), files)


def _versions(views: list[TableView]) -> dict[tuple[str, str], str]:
    """The digest of each piece of user code and each data set, by its kind and name. The last table's stands."""
    found = {}
    for record in (outcome.record for view in views for outcome in view.outcomes):
        found["data", json.dumps(record.config.data.to_dict())] = record.data.fingerprint
        for kind in {"loss", "model"} & record.ingredients.keys():
            found[kind, record.config[kind].name] = record.ingredients[kind]
    return found


def _section(view: TableView) -> Section:
    failed = {name: cause for cell in view.table.cells for name, cause in view.failures(cell).items()}
    sheets = [
        *comparison.score_sheets(view),
        *comparison.difference_sheets(view),
        comparison.candidates_sheet(view),
        findings_sheet(view),
        terms_sheet([*view.rows, *view.columns]),
        Sheet("Failed runs", ["run", "cause"], [[n, cause.splitlines()[0]] for n, cause in failed.items()], prose=(1,)),
    ]
    return Section(view.title, [sheet for sheet in sheets if sheet.rows], list(_groups(view)), view.table.key)


def _groups(view: TableView) -> Iterator[Group]:
    """A column's methods, apart where their classes differ."""
    found: dict[tuple[str, tuple[str, ...]], list[Series]] = {}
    for (_, column), series in view.series.items():
        if series.runs:
            found.setdefault((column, tuple(series.record.data.classes)), []).append(series)
    for (column, classes), members in found.items():
        group = Group(column, members)
        if recalls := {series.label: series.mean("per_class") for series in group.finished}:
            rows = [[classes[i], *(percent(recall[i]) for recall in recalls.values())] for i in group.head_to_tail]
            group.per_class = Sheet(f"{view.title}, {column}: recall (%) by class", ["class", *recalls], rows)
        yield group
