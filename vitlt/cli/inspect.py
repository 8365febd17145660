"""`vitlt inspect`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.cli.flags import add_columns, add_command, add_skip_unreadable, columns_of
from vitlt.cli.terminal import print_table
from vitlt.errors import UserError, itemise

if TYPE_CHECKING:
    from vitlt.data.dataset import Dataset

DATA_HELP = "a folder or zip archive of labelled images, or a file of paths and labels"
_CLASSES_AT_EACH_END = 15


def add_commands(commands: Any) -> None:
    parser = add_command(commands, inspect, "inspect", "The exit status is 1 if the data could not be trained on.")
    parser.add_argument("data", type=Path, help=DATA_HELP)
    parser.add_argument("--all", action="store_true", help="list every class and duplicate, however many")
    parser.add_argument("--json", action="store_true", help="print everything as one JSON object")
    add_skip_unreadable(parser)
    add_columns(parser)


def inspect(arguments: argparse.Namespace) -> None:
    """Show how the data is read, its class sizes, unreadable files and duplicates."""
    from vitlt.data import inspection

    found = inspection.inspect(arguments.data, **columns_of(arguments), skip_unreadable=arguments.skip_unreadable)
    if arguments.json:
        print(json.dumps(vars(found) | {"trainable": found.trainable}), flush=True)
    else:
        print(*found.reading, sep="\n")
        _print_counts(found.counts, found.imbalance_ratio, arguments.all)
        remarks = duplicate_lists(found.duplicates, None if arguments.all else 20)
        if found.unreadable and arguments.skip_unreadable:
            remarks.append(itemise("Unreadable images", [f"{n}: {why}" for n, why in found.unreadable.items()], None))
        print("", *remarks or ["No missing, unreadable or duplicate images."] * found.trainable, sep="\n", flush=True)
    if not found.trainable:
        raise UserError("\n".join(found.problems))


def duplicate_lists(duplicates: dict[str, list[list[str]]], most: int | None) -> list[str]:
    return [
        itemise(f"Duplicate files {kind}", [" = ".join(names) for names in sets], most)
        for kind, sets in duplicates.items()
    ]


def print_sizes(dataset: "Dataset") -> None:
    from vitlt.data.inspection import counts_of, imbalance_ratio

    counts = counts_of(dataset)
    _print_counts(counts, imbalance_ratio(counts))


def _print_counts(counts: dict[str, dict[str, int]], ratio: float | None, everything: bool = False) -> None:
    splits = list(counts.values())
    classes = sorted(
        dict.fromkeys(name for split in splits for name in split), key=lambda name: -splits[0].get(name, 0)
    )
    rows = [[name, *(f"{split.get(name, 0):,}" for split in splits)] for name in classes]
    if len(rows) > 2 * _CLASSES_AT_EACH_END and not everything:
        rows[_CLASSES_AT_EACH_END:-_CLASSES_AT_EACH_END] = [["..."]]
    title = f"{sum(sum(split.values()) for split in splits):,} images in {len(classes):,} classes"
    print_table(title, ["class", *(counts if len(counts) > 1 else ["images"])], rows)
    if ratio:
        print(f"Imbalance ratio (largest class over smallest): {ratio:.4g}")
