"""`vitlt fit`."""

import argparse
from pathlib import Path
from typing import Any

from vitlt.cli.flags import add_command, add_skip_unreadable, positive
from vitlt.cli.inspect import DATA_HELP, duplicate_lists, print_sizes
from vitlt.cli.study import print_sheets
from vitlt.cli.terminal import print_pairs
from vitlt.config.models import pretrained_models


def add_commands(commands: Any) -> None:
    parser = add_command(commands, fit, "fit", "example:\n  vitlt fit photos/ --workdir=runs/mine")
    parser.add_argument("data", type=Path, help=DATA_HELP)
    parser.add_argument(
        "--workdir", type=Path, help="where the model and its report go (default: runs/ and the data's name)"
    )
    parser.add_argument(
        "--model", choices=pretrained_models(), help="default: deit_s, or deit_t for much data on a CPU"
    )
    parser.add_argument("--size", type=positive, metavar="PIXELS", help="default: 224, or less for tiny images")
    parser.add_argument("--weights", metavar="FILE", help="that model's weights as safetensors, instead of a download")
    parser.add_argument(
        "--finetune", action=argparse.BooleanOptionalAction, help="default: on a GPU, or with --augment"
    )
    parser.add_argument("--augment", choices=("none", "light", "strong"), help="for fine-tuning (default: light)")
    parser.add_argument(
        "--natural_frequencies",
        action="store_true",
        help="aim at plain accuracy, because classes will be as frequent in use as they are in this data",
    )
    add_skip_unreadable(parser)


def fit(arguments: argparse.Namespace) -> None:
    """Get a good model for your images from pretrained weights, with a report on it."""
    from vitlt.fitting.options import Options

    options = Options(**{name: getattr(arguments, name) for name in Options.__dataclass_fields__})
    data = arguments.data.expanduser()
    workdir = (arguments.workdir or Path("runs") / data.resolve().stem).expanduser()
    dataset = options.dataset(data)

    from vitlt.data import inspection
    from vitlt.fitting.run import fit as fit_model
    from vitlt.report import build_report, write_report
    from vitlt.system import backend

    backend.tune_process()
    backend.warn_of_unused_gpu()
    print_sizes(dataset)
    print("", *duplicate_lists(inspection.duplicates(dataset), 5), sep="\n")
    fit_model(dataset, options, workdir, print_pairs)
    report = build_report(workdir)
    per_class = report.sections[0].groups[0].per_class
    print_sheets(report.sections[0].sheets + ([per_class] if per_class and len(per_class.rows) <= 30 else []))
    print(f"\nReport: {write_report(report, workdir / 'report')}")
