"""File names and label names by split, and the data set that they make."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vitlt.data.dataset import Dataset, Files, Split
from vitlt.data.tree import Tree, ZipTree, last_part
from vitlt.errors import UserError
from vitlt.system.text import printable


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


def images_under(folder: str | Path, prefix: str = "") -> Iterator[str]:
    """Relative names, at any depth, without hidden files and without anything that vitlt wrote."""
    return (prefix + name for name in Tree(Path(folder)).images())


def rows_of_classes(tree: Tree, folders: Iterable[str], besides: tuple[str, ...] = ()) -> Rows:
    rows = Rows()
    for folder in folders:
        label = last_part(folder)
        for name in tree.images(folder):
            if not name.startswith(besides):
                rows.add(name, label)
    return rows


def to_dataset(tree: Tree, listing: Listing, reading: Iterable[str] = ()) -> Dataset:
    """Rows are sorted by name, so neither the file system's order nor a spreadsheet's changes a run."""
    listing = {split: rows for split, rows in listing.items() if rows.names}
    if not listing:
        raise UserError(f"There are no images in {tree.root}. It should hold a folder of images for each class.")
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

    splits: dict[str, Split] = {name: split(listing[name]) for name in ("train", "val", "test") if name in listing}
    read, root = (tree.read, None) if isinstance(tree, ZipTree) else (Files(tree.root).read, tree.root)
    return Dataset(classes, splits, read, root, reading=tuple(map(printable, reading)))


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    names = sorted(names)
    return tuple(sorted(names, key=int) if all(name.isdecimal() for name in names) else names)
