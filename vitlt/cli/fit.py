"""Commands for a folder of one's own images: `vitlt inspect` and `vitlt fit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.cli.flags import add_command, add_skip_unreadable, positive
from vitlt.cli.study import print_sheets
from vitlt.cli.terminal import print_pairs, print_table
from vitlt.config.recipes import PRETRAINED
from vitlt.errors import itemise

if TYPE_CHECKING:
    from vitlt.data.dataset import Dataset

_DATA_HELP = "a folder with a folder of images for each class, a CSV of paths and labels, or a list"
_CLASSES_AT_EACH_END = 15


def add_commands(commands: Any) -> None:
    parser = add_command(commands, fit, "fit", "example:\n  vitlt fit photos/ --workdir=runs/mine")
    parser.add_argument("data", type=Path, help=_DATA_HELP)
    parser.add_argument(
        "--workdir", type=Path, help="where the model and its report go (default: runs/ and the data's name)"
    )
    parser.add_argument("--model", choices=PRETRAINED, help="default: deit_s, or deit_t for much data on a CPU")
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
    parser = add_command(commands, inspect, "inspect")
    parser.add_argument("data", type=Path, help=_DATA_HELP)
    parser.add_argument("--all", action="store_true", help="list every class and duplicate, however many")


def inspect(arguments: argparse.Namespace) -> None:
    """Show class sizes, unreadable files and duplicates."""
    from vitlt.data import inspection

    found = inspection.inspect(arguments.data.expanduser())
    _print_sizes(found.dataset, arguments.all)
    lists = {
        "Missing files": found.missing,
        "Unreadable images": [f"{n}: {why}" for n, why in found.unreadable.items()],
    }
    problems = found.class_problems + [itemise(heading, items, None) for heading, items in lists.items() if items]
    problems += _duplicate_lists(found.duplicates, None if arguments.all else 20)
    print("", *problems or ["No missing, unreadable or duplicate images."], sep="\n")


def _duplicate_lists(duplicates: dict[str, list[list[str]]], most: int | None) -> list[str]:
    return [
        itemise(f"Duplicate files {kind}", [" = ".join(names) for names in sets], most)
        for kind, sets in duplicates.items()
    ]


def _print_sizes(dataset: "Dataset", everything: bool = False) -> None:
    counts = {name: dataset.counts(name) for name in ("train", "val", "test") if name in dataset.splits}
    first = next(iter(counts.values()))
    header = ["class", *(counts if len(counts) > 1 else ["images"])]
    rows = [[dataset.classes[i], *(f"{c[i]:,}" for c in counts.values())] for i in (-first).argsort(kind="stable")]
    if len(rows) > 2 * _CLASSES_AT_EACH_END and not everything:
        rows[_CLASSES_AT_EACH_END:-_CLASSES_AT_EACH_END] = [["..."]]
    print_table(f"{sum(map(sum, counts.values())):,} images in {len(dataset.classes):,} classes", header, rows)
    if first.any():
        print(f"Imbalance ratio (largest class over smallest): {first.max() / first[first > 0].min():.4g}")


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
    _print_sizes(dataset)
    print("", *_duplicate_lists(inspection.duplicates(dataset), 5), sep="\n")
    fit_model(dataset, options, workdir, print_pairs)
    report = build_report(workdir)
    per_class = report.sections[0].groups[0].per_class
    print_sheets(report.sections[0].sheets + ([per_class] if per_class and len(per_class.rows) <= 30 else []))
    print(f"\nReport: {write_report(report, workdir / 'report')}")
