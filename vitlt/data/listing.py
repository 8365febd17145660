"""File names and label names by split, and the checks that turn them into a data set."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vitlt.data.dataset import Dataset, Files, Split
from vitlt.data.images import SUFFIXES
from vitlt.errors import UserError, itemise

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validation", "dev"], "val"
)


@dataclass
class Rows:
    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)

    def add(self, name: str, label: str, group: str = "") -> None:
        self.names.append(name)
        self.labels.append(label)
        self.groups.append(group)


Listing = dict[str, Rows]


def visible(folder: str | Path) -> list[os.DirEntry[str]]:
    """Without `.DS_Store`, `._*`, `.ipynb_checkpoints` and the like."""
    with os.scandir(folder) as entries:
        return [
            entry for entry in entries if not entry.name.startswith(".") and entry.name not in ("__MACOSX", "@eaDir")
        ]


def is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(SUFFIXES) and not entry.is_dir()


def images_under(folder: str | Path, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """Relative names, at any depth. A link back to a folder above is not followed."""
    real = os.path.realpath(folder)
    for entry in () if real in above else visible(folder):
        if is_image(entry):
            yield prefix + entry.name
        elif entry.is_dir():
            yield from images_under(entry.path, f"{prefix}{entry.name}/", (*above, real))


def list_class_folders(root: Path, under: str = "") -> Rows:
    entries = visible(root / under)
    if loose := sorted(entry.name for entry in entries if is_image(entry)):
        raise UserError(
            f"{root / under} has {len(loose)} image(s) outside any class folder, such as {loose[0]}. "
            "Put each in a folder named for its class, or list them in a CSV with path and label columns."
        )
    rows = Rows()
    for entry in entries:
        label = entry.name
        for name in images_under(entry.path, f"{under}/{label}/".lstrip("/")) if entry.is_dir() else ():
            rows.add(name, label)
    return rows


def to_dataset(root: Path, listing: Listing) -> Dataset:
    """Rows are sorted by name, so neither the file system's order nor a spreadsheet's changes a run."""
    listing = {split: rows for split, rows in listing.items() if rows.names}
    if not listing:
        raise UserError(f"There are no images in {root}. It should hold a folder of images for each class.")
    # macOS writes accents decomposed.
    spelling = {label: unicodedata.normalize("NFC", label) for rows in listing.values() for label in set(rows.labels)}
    classes = _in_order(set(spelling.values()))
    position = {name: i for i, name in enumerate(classes)}
    index = {label: position[name] for label, name in spelling.items()}

    def split(rows: Rows) -> Split:
        labels = np.array([index[label] for label in rows.labels], np.int32)
        groups = np.array(rows.groups, object) if any(rows.groups) else None
        order = np.array(sorted(range(len(labels)), key=rows.names.__getitem__))
        return Split(labels, names=np.array(rows.names, object), groups=groups).take(order)

    return Dataset(classes, {name: split(rows) for name, rows in listing.items()}, Files(root).read, root)


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    names = sorted(names)
    return tuple(sorted(names, key=int) if all(name.isdecimal() for name in names) else names)


def class_problems(dataset: Dataset) -> list[str]:
    """Signs of a slip in the labels."""
    alike = defaultdict(list)
    for name in dataset.classes:
        alike[name.casefold().removesuffix(".0")].append(repr(name))
    problems = []
    if twins := [" and ".join(names) for names in alike.values() if len(names) > 1]:
        problems.append(itemise("These classes differ only in spelling; use one", twins))
    trained = dataset.counts() > 0 if "train" in dataset.splits else np.zeros(len(dataset.classes), bool)
    for split in sorted(dataset.splits.keys() - {"train"}):
        present = dataset.counts(split) > 0
        if unknown := [dataset.classes[i] for i in np.flatnonzero(present & ~trained)]:
            problems.append(itemise(f"These classes are in {split} but not in train; rename or remove them", unknown))
            if absent := [dataset.classes[i] for i in np.flatnonzero(trained & ~present)]:
                problems.append(itemise(f"These classes are in train but not in {split}", absent))
    return problems
