"""Reports on a run or a study, made from its folder alone: no data, no weights and no JAX."""

from dataclasses import replace
from pathlib import Path

from vitlt.errors import UserError
from vitlt.report import formats
from vitlt.report.output import write_files
from vitlt.report.run import run_report
from vitlt.report.sheets import Report
from vitlt.report.study import study_report, table_views
from vitlt.runs.folder import RunDir
from vitlt.runs.study_folder import StudyDir


def build_report(folder: Path) -> Report:
    if (study := StudyDir(folder)).started:
        return study_report(study, table_views(study))
    if RunDir(folder).started:
        return run_report(RunDir(folder))
    raise UserError(f"{folder} is neither a run nor a study. Give the folder that was their --workdir.")


def write_report(report: Report, out: Path) -> Path:
    """Returns the page."""
    from vitlt.report.page import page_files  # matplotlib is slow to import, and the terminal's tables come first

    sheets = [  # pasted into a paper, a table has no heading above it
        sheet if sheet.title.startswith(section.title) else replace(sheet, title=f"{section.title}: {sheet.title}")
        for section in report.sections
        for sheet in section.sheets
    ]
    per_class = [group.per_class for section in report.sections for group in section.groups if group.per_class]
    files: dict[str, str | bytes] = {f"{name}.csv": formats.csv_text(rows) for name, rows in report.records.items()}
    for name, chosen in (("tables", sheets), ("per_class", per_class)):
        files |= {f"{name}.md": "\n".join(map(formats.markdown, chosen)), f"{name}.tex": formats.latex(chosen)}
    write_files(out, files | page_files(report))
    return out / "index.html"
