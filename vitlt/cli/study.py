"""`vitlt study` and `vitlt report`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from vitlt.cli.flags import add_command, add_config, positive
from vitlt.cli.terminal import print_sheets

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
    where.add_argument("--dry_run", action="store_true", help="print the tree, and the epochs, disk and time needed")
    where.add_argument("--jobs", type=positive, metavar="N", help="branches to train at once (default: as many as pay)")
    where.add_argument("--slurm", nargs="?", const="", metavar="SETTINGS", help="submit jobs; e.g. partition=gpu")
    parser = add_command(commands, report, "report")
    parser.add_argument("folder", help="a fit, a run or a study, finished or not")
    parser.add_argument("--out", type=Path, help="where the files go (default: report/ in that folder)")


def study(arguments: argparse.Namespace) -> None:
    """Train the runs of a table, shared work once, and report it."""
    from vitlt.study import api

    if arguments.dry_run:
        print(api.dry_run(arguments.config, arguments.workdir, overrides=arguments.overrides))
        return
    api.run(
        arguments.config,
        arguments.workdir,
        arguments.data_dir,
        overrides=arguments.overrides,
        jobs=arguments.jobs or ("auto" if arguments.slurm is None else None),
        slurm=arguments.slurm,
        announce=partial(print, flush=True),
        show=print_sheets,
    )


def report(arguments: argparse.Namespace) -> None:
    """Write the tables, findings and plots of a run or a study."""
    from vitlt.report import build_report, write_report
    from vitlt.report.account_page import is_fit, write_fit_report

    folder = Path(arguments.folder).expanduser()
    out = (arguments.out or folder / "report").expanduser()
    if is_fit(folder):
        print(f"Report: {write_fit_report(folder, out)}")
        return
    built = build_report(folder)
    print_sheets(sheet for section in built.sections for sheet in section.sheets)
    print(f"\nReport: {write_report(built, out)}")
