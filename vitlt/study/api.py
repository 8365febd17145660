"""`vitlt.study.run`: from a study's config to its runs and its report."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.errors import UserError, itemise
from vitlt.report import formats, write_report
from vitlt.report.records import RunRow, run_rows
from vitlt.report.sheets import Sheet
from vitlt.report.study import study_report, table_views
from vitlt.study import preview
from vitlt.study.forecast import forecast
from vitlt.study.load import Config, load_study
from vitlt.system.paths import data_folder

if TYPE_CHECKING:
    from vitlt.study.jobs import Jobs
    from vitlt.study.runner import Executor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyResult:
    workdir: Path
    rows: list[RunRow] = field(repr=False)  # one for each cell and seed; `pandas.DataFrame` takes the list
    sheets: list[Sheet] = field(repr=False)  # the tables, as the command prints them
    report: Path | None  # the page, or None while jobs are in Slurm's queue

    def _repr_markdown_(self) -> str:
        return "\n".join(map(formats.markdown, self.sheets))


class RunsFailed(UserError):
    """Some runs failed. `result` has the others."""

    def __init__(self, message: str, result: StudyResult) -> None:
        super().__init__(message)
        self.result = result


def run(
    config: Config,
    workdir: str | Path | None = None,
    data_dir: str | Path | None = None,
    *,
    words: str = "",
    overrides: Mapping[str, Any] | None = None,
    jobs: "Jobs" = None,
    slurm: str | None = None,
    announce: Callable[[str], None] = log.info,
    show: Callable[[list[Sheet]], None] = lambda sheets: None,
) -> StudyResult:
    """Trains what the study still lacks, shared work once, and writes its report.

    `config` is `"table3:cifar10,seeds=3"`, or one or more `Table`; `words` are any more that would follow the colon.
    `overrides` sets fields, as in `{"optim.lr": 0.05}`. `jobs` and `slurm` are the command's flags.
    """
    study = load_study(config, overrides, workdir, words)
    folder, execute = study.folder, _executor(jobs, slurm)
    announce(preview.totals(study))
    if data_dir and all(config.data.source == "digits" for config in study.configs.values()):
        log.warning("The digits come with scikit-learn, so nothing is read from --data_dir.")

    from vitlt.study.runner import run_study

    failures = run_study(study, data_folder(data_dir), execute)
    views, ours = table_views(folder), {table.key for table in study.tables}
    report = study_report(folder, views)
    rows = [row for view in views if view.table.key in ours for row in run_rows(view)]
    sheets = [sheet for section in report.sections if section.key in ours for sheet in section.sheets]
    if not failures and not all(folder.run(name).finished for name in study.configs):
        announce("When the jobs have ended, run the same command again. `vitlt report` works at any time.")
        return StudyResult(folder.path, rows, sheets, None)
    show(sheets)
    result = StudyResult(folder.path, rows, sheets, write_report(report, folder.path / "report"))
    announce(f"\nReport: {result.report}")
    if failures:
        causes = [f"{name}: {cause.splitlines()[0]}" for name, cause in failures.items()]
        raise RunsFailed(itemise("These runs failed. The same command tries them again", causes), result)
    return result


def dry_run(
    config: Config, workdir: str | Path | None = None, *, words: str = "", overrides: Mapping[str, Any] | None = None
) -> str:
    """What `run` would train, and what that would take."""
    study = load_study(config, overrides, workdir, words)
    return "\n".join([*preview.tree_lines(study), preview.totals(study), forecast(study)])


def _executor(jobs: "Jobs", slurm: str | None) -> "Executor":
    if jobs is not None and (slurm is not None or (jobs != "auto" and not (isinstance(jobs, Integral) and jobs > 0))):
        raise UserError('Give either jobs, which is "auto" or a whole number above 0, or slurm.')
    if slurm is None:
        from vitlt.study import local

        return local.executor(jobs)
    from vitlt.study.slurm_settings import parse_settings

    settings = parse_settings(slurm)
    from vitlt.study.slurm import submit

    return partial(submit, settings)
