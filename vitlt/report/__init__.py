"""Reports on a run or a study, made from its folder alone: no data, no weights and no JAX."""

from pathlib import Path

from vitlt.errors import UserError
from vitlt.report import formats
from vitlt.report.run import run_report
from vitlt.report.sheets import Report
from vitlt.report.study import study_report
from vitlt.runs.folder import RunDir
from vitlt.study.manifest import StudyDir
from vitlt.system.paths import write_whole


def build_report(folder: Path) -> Report:
    if StudyDir(folder).started:
        return study_report(StudyDir(folder))
    if RunDir(folder).started:
        return run_report(RunDir(folder))
    raise UserError(f"{folder} is neither a run nor a study. Give the folder that was their --workdir.")


def write_report(report: Report, out: Path) -> Path:
    """Returns the page."""
    from vitlt.report.page import page  # matplotlib is slow to import, and the terminal's tables come first

    (out / "plots").mkdir(parents=True, exist_ok=True)
    sheets = [sheet for section in report.sections for sheet in section.sheets]
    per_class = [group.per_class for section in report.sections for group in section.groups if group.per_class]
    for name, chosen in (("tables", sheets), ("per_class", per_class)):
        write_whole(out / f"{name}.md", "\n".join(map(formats.markdown, chosen)))
        write_whole(out / f"{name}.tex", "\n".join(map(formats.latex, chosen)))
    for name, records in report.records.items():
        write_whole(out / f"{name}.csv", formats.csv_text(records))
    write_whole(out / "index.html", page(report, out / "plots"))
    return out / "index.html"
