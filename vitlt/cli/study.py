"""`vitlt study` and `vitlt report`."""

import argparse
import logging
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.cli.flags import add_command, add_config, positive
from vitlt.cli.terminal import print_table
from vitlt.errors import UserError, itemise

if TYPE_CHECKING:
    from vitlt.report.sheets import Sheet
    from vitlt.study.runner import Executor

log = logging.getLogger(__name__)

_EPILOG = """\
studies: table1 to table10, paper, reproduce, equal_size, start_epoch, classifier_only, slow_embedding, methods,
  or your file

words, in any order after the colon:
  narrow   cifar10  cifar100  imagenet  rho=100  resnet32  beta=0.999: keep the cells that have it
  shrink   epochs=30  vit_xs  native  digits
  repeat   seeds=3
  replace  custom (your --data_dir), or any word of `vitlt train`

example:
  vitlt study --config=table3:cifar10,seeds=3 --workdir=runs/t3"""


def add_commands(commands: Any) -> None:
    parser = add_command(commands, study, "study", _EPILOG)
    add_config(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--dry_run", action="store_true", help="print the tree, the epochs and the disk needed")
    where.add_argument("--jobs", type=positive, metavar="N", help="branches to train at once (default: one to a GPU)")
    where.add_argument("--slurm", nargs="?", const="", metavar="SETTINGS", help="submit jobs; e.g. partition=gpu")
    parser = add_command(commands, report, "report")
    parser.add_argument("folder", help="a run or a study, finished or not")
    parser.add_argument("--out", type=Path, help="where the files go (default: report/ in that folder)")


def study(arguments: argparse.Namespace) -> None:
    """Train the runs of a table, shared work once, and report it."""
    from vitlt.study import preview
    from vitlt.study.load import load_study
    from vitlt.study.manifest import StudyDir
    from vitlt.system.paths import data_folder

    planned = load_study(arguments.config, arguments.overrides)
    folder = StudyDir(arguments.workdir or Path("runs") / re.sub(r"\W+", "-", planned.files[0].stem))
    if arguments.dry_run:
        print("\n".join(preview.tree_lines(planned.configs, folder)))
    print(preview.totals(planned.configs, folder), flush=True)
    if planned.undecided:
        print(f"After these, {len(planned.undecided)} cell(s) train their best candidate on all the data.")
    if arguments.dry_run:
        return

    from vitlt.study.runner import run_study

    failures = run_study(planned, folder, data_folder(arguments.data_dir), _executor(arguments))
    if arguments.slurm is not None and not failures and not all(folder.run(name).finished for name in planned.configs):
        print("When the jobs have ended, run the same command again. `vitlt report` works at any time.")
        return
    _report(folder.path, None, {(table.title, table.words) for table in planned.tables})
    if failures:
        causes = [f"{name}: {cause.splitlines()[0]}" for name, cause in failures.items()]
        raise UserError(itemise("These runs failed. The same command tries them again", causes))


def _executor(arguments: argparse.Namespace) -> "Executor":
    if arguments.slurm is not None:
        from vitlt.study import slurm

        return partial(slurm.submit, slurm.parse_options(arguments.slurm))

    from vitlt.study import local
    from vitlt.system import backend

    gpus: list[Any] = local.visible_gpus() if backend.has_nvidia_gpu() else []
    jobs = arguments.jobs or len(gpus)
    if gpus and jobs > len(gpus):
        raise UserError(f"--jobs={jobs} is more than the {len(gpus)} visible GPU(s), and each job takes a whole one.")
    if jobs > 1:
        return partial(local.in_parallel, gpus[:jobs] or [None] * jobs)
    backend.tune_process()
    backend.warn_of_unused_gpu()
    return local.in_turn


def report(arguments: argparse.Namespace) -> None:
    """Write the tables, findings and plots of a run or a study."""
    _report(Path(arguments.folder).expanduser(), arguments.out)


def _report(folder: Path, out: Path | None, only: set[tuple[str, str]] | None = None) -> None:
    from vitlt.report import build_report, write_report

    built = build_report(folder)
    for section in built.sections:
        if only is None or section.key in only:
            print_sheets(section.sheets)
    print(f"\nReport: {write_report(built, out or folder / 'report')}")


def print_sheets(sheets: list["Sheet"]) -> None:
    for sheet in sheets:
        print_table(sheet.title, sheet.header, sheet.rows)
        print(*sheet.notes, sep="\n", end="\n" if sheet.notes else "")
