"""`vitlt fit`."""

import argparse
from pathlib import Path
from typing import Any

from vitlt.cli.flags import add_columns, add_command, add_skip_unreadable, positive
from vitlt.cli.inspect import DATA_HELP, print_sizes
from vitlt.cli.terminal import print_pairs, print_sheets
from vitlt.config.models import pretrained_models
from vitlt.fitting.options import AUGMENTATION, Options
from vitlt.system.text import printable


def add_commands(commands: Any) -> None:
    parser = add_command(commands, fit, "fit", "example:\n  vitlt fit photos/ --workdir=runs/mine")
    parser.add_argument("data", type=Path, help=DATA_HELP)
    parser.add_argument(
        "--workdir", type=Path, help="where the model and its report go (default: runs/ and the data's name)"
    )
    parser.add_argument("--minutes", type=float, metavar="N", help="try costlier models for up to about this long")
    parser.add_argument("--normal", metavar="CLASS", help="the class that needs no attention, such as sound parts")
    parser.add_argument("--catch", type=float, metavar="SHARE", help="of all other images that must not pass as normal")
    parser.add_argument(
        "--natural_frequencies",
        action="store_true",
        help="aim at plain accuracy, because classes will be as frequent in use as they are in this data",
    )
    parser.add_argument("--model", choices=pretrained_models(), help="default: dinov2_s and vit_s_in21k together")
    parser.add_argument("--size", type=positive, metavar="PIXELS", help="default: 224, or less for tiny images")
    parser.add_argument("--weights", metavar="FILE", help="that model's weights as safetensors, instead of a download")
    parser.add_argument(
        "--finetune",
        action=argparse.BooleanOptionalAction,
        help="also train the whole network, or never train any of it",
    )
    parser.add_argument("--augment", choices=AUGMENTATION, help="for fine-tuning, which it implies (default: light)")
    add_skip_unreadable(parser)
    add_columns(parser)


def fit(arguments: argparse.Namespace) -> None:
    """Get a good model for your images from pretrained weights, with a report on it."""
    options = Options(**{name: getattr(arguments, name) for name in Options.__dataclass_fields__})

    from vitlt.fitting.reading import read, workdir_for

    dataset = read(arguments.data, options)
    print(*map(printable, dataset.reading), sep="\n")
    print_sizes(dataset)
    print()

    from vitlt.fitting.run import fit_dataset
    from vitlt.report.account_text import terminal_sheets

    result = fit_dataset(dataset, options, arguments.data, workdir_for(arguments.data, arguments.workdir), print_pairs)
    print_sheets(terminal_sheets(result.scores))
    for paragraph in filter(None, (result.changes, result.summary)):
        print("", *map(printable, paragraph), sep="\n")
    print(f"\nReport: {result.report}")
