"""`vitlt inspect`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.cli.flags import add_command
from vitlt.cli.terminal import print_table
from vitlt.errors import itemise

if TYPE_CHECKING:
    from vitlt.data.dataset import Dataset

DATA_HELP = "a folder with a folder of images for each class, a CSV of paths and labels, or a list"
_CLASSES_AT_EACH_END = 15


def add_commands(commands: Any) -> None:
    parser = add_command(commands, inspect, "inspect")
    parser.add_argument("data", type=Path, help=DATA_HELP)
    parser.add_argument("--all", action="store_true", help="list every class and duplicate, however many")


def inspect(arguments: argparse.Namespace) -> None:
    """Show class sizes, unreadable files and duplicates."""
    from vitlt.data import inspection

    found = inspection.inspect(arguments.data.expanduser())
    print_sizes(found.dataset, arguments.all)
    lists = {
        "Missing files": found.missing,
        "Unreadable images": [f"{n}: {why}" for n, why in found.unreadable.items()],
    }
    problems = found.class_problems + [itemise(heading, items, None) for heading, items in lists.items() if items]
    problems += duplicate_lists(found.duplicates, None if arguments.all else 20)
    print("", *problems or ["No missing, unreadable or duplicate images."], sep="\n")


def duplicate_lists(duplicates: dict[str, list[list[str]]], most: int | None) -> list[str]:
    return [
        itemise(f"Duplicate files {kind}", [" = ".join(names) for names in sets], most)
        for kind, sets in duplicates.items()
    ]


def print_sizes(dataset: "Dataset", everything: bool = False) -> None:
    counts = {name: dataset.counts(name) for name in ("train", "val", "test") if name in dataset.splits}
    first = next(iter(counts.values()))
    header = ["class", *(counts if len(counts) > 1 else ["images"])]
    rows = [[dataset.classes[i], *(f"{c[i]:,}" for c in counts.values())] for i in (-first).argsort(kind="stable")]
    if len(rows) > 2 * _CLASSES_AT_EACH_END and not everything:
        rows[_CLASSES_AT_EACH_END:-_CLASSES_AT_EACH_END] = [["..."]]
    print_table(f"{sum(map(sum, counts.values())):,} images in {len(dataset.classes):,} classes", header, rows)
    if first.any():
        print(f"Imbalance ratio (largest class over smallest): {first.max() / first[first > 0].min():.4g}")
