"""Layouts in which files give the labels: which of a folder's files to believe, and what they say together."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from vitlt.data.dataset import Columns
from vitlt.data.layouts.finder import Finder
from vitlt.data.layouts.found import Found, counted, some
from vitlt.data.layouts.label_file import LabelFile
from vitlt.data.layouts.rows import Row
from vitlt.data.layouts.sheets import SHEET_SUFFIXES
from vitlt.data.layouts.words import NO_VALUE, SPLIT_NAMES, UNLABELLED, only_a_split, rest_of, split_of, split_of_folder
from vitlt.data.listing import Listing, Rows
from vitlt.data.tree import Tree, folder_of
from vitlt.errors import UserError

LARGEST_FILE = 256 * 2**20
_MOST_IN_A_FOLDER = 30  # more than this are notes on single images, such as YOLO's boxes


def find_label_files(tree: Tree, given: Columns) -> list[LabelFile]:
    finder, files = Finder(tree), []
    for contents in tree.walk():
        names = [name for name in contents.others if name.lower().endswith(SHEET_SUFFIXES)]
        if len(names) > _MOST_IN_A_FOLDER:
            names = [name for name in names if not name.lower().endswith(".txt")][:_MOST_IN_A_FOLDER]
        for name in names:
            file = LabelFile(finder, name, given)
            sidecar = name.lower().endswith(".txt") and not split_of(file.stem) and finder.matches(file.stem, "")
            if not sidecar and tree.is_file(name) and tree.size(name) <= LARGEST_FILE and file.roles.paths:
                files.append(file)
    return files


def choose(files: list[LabelFile]) -> list[LabelFile]:
    """For each split, the files nearest the top. A file for `train` is preferred to one that names no split."""
    by_split = defaultdict(list)
    for file in files:
        by_split[file.split].append(file)
    depths = {split: min(file.name.count("/") for file in rivals) for split, rivals in by_split.items()}
    if "train" in depths and None in depths:
        del by_split["train" if depths["train"] > depths[None] else None]
    return [
        file
        for split, rivals in by_split.items()
        for file in _settle([file for file in rivals if file.name.count("/") == depths[split]])
    ]


def _settle(rivals: list[LabelFile]) -> list[LabelFile]:
    """Files that list different images are all read. Of files that agree, one is enough."""
    if len(rivals) == 1:
        return rivals
    first_said: dict[str, tuple[LabelFile, str]] = {}
    overlap = False
    for file in rivals:
        for row in file.rows:
            other, label = first_said.setdefault(row.name, (file, row.label))
            overlap |= other is not file
            if other is not file and label != row.label:
                raise UserError(
                    f"Both {other.sheet.where} and {file.sheet.where} hold labels, and they differ on {row.name}. "
                    "Give the one to use instead of the folder, or move the other away."
                )
    usual = [file for file in rivals if file.stem.lower() in ("labels", *SPLIT_NAMES)]
    if len(usual) == 1:
        return usual
    return [max(rivals, key=lambda file: len(file.rows))] if overlap else rivals


def read_files(tree: Tree, files: list[LabelFile], groups: dict[str, str]) -> Found:
    """Files without labels take them from the images' folders. `groups` is for rows that give none."""
    listing: Listing = defaultdict(Rows)
    found = Found(listing, [note for file in files for note in file.described()])
    placed = {row.name for file in files if file.split for row in file.rows} if len(files) > 1 else set()
    is_own = cache(lambda folder: _inside_own_folder(tree, folder))
    for file in files:
        rows = [row for row in file.rows if (file.split or row.name not in placed) and not is_own(folder_of(row.name))]
        by_split = defaultdict(list)
        for row in _completed(rows, file.has_labels):
            by_split[row.split or "train"].append(row)
        for split, rows in by_split.items():
            withheld = split == "test" and all(row.label.lower() in NO_VALUE for row in rows)
            if split == UNLABELLED or withheld:
                found.notes.append(
                    f"Set aside {counted(len(rows), 'row')} without labels in {file.name}; "
                    "`vitlt predict` can label those images."
                )
                continue
            for row in rows:
                if not row.label:
                    raise UserError(f"{file.sheet.at(row.number)} has no label. Complete the row, or delete it.")
                listing[split].add(row.name, row.label, row.group or groups.get(row.name, ""))
    classes = found.classes()
    if joined := sorted(label for label in classes if _joins_classes(label, classes)):
        found.notes.append(
            f"An image has one class, so each of these is a class of its own: {some(map(repr, joined))}."
        )
    return found


def _joins_classes(label: str, classes: set[str]) -> bool:
    parts = label.translate(str.maketrans("|;,", "   ")).split()
    return len(parts) > 1 and classes.issuperset(parts)


def _inside_own_folder(tree: Tree, folder: str) -> bool:
    above = ""
    for part in folder.split("/")[:-1]:
        if f"{above}{part}/" not in tree.contents(above).folders:
            return False
        if tree.contents(above := f"{above}{part}/").own:
            return True
    return False


def _completed(rows: list[Row], labelled: bool) -> Iterator[Row]:
    """With the split, and the label, that an image's folders give where its row gives none."""
    folders = {folder_of(row.name) for row in rows}
    common = folder_of(posixpath.commonprefix(list(folders)))
    below = {folder: folder.removeprefix(common).split("/")[:-1] for folder in folders}
    tops = {parts[0] if parts else "" for parts in below.values()}
    in_splits = all(map(split_of, tops)) and len({tuple(rest_of(top)) for top in tops}) == 1
    only_split = split_of_folder(common) if common and only_a_split(common.split("/")[-2]) else None
    for row in rows:
        parts = below[folder_of(row.name)]
        split = row.split or (split_of(parts[0]) if in_splits else only_split)
        yield row._replace(split=split, label=row.label if labelled else "".join(parts[in_splits:][:1]))
