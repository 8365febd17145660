"""Works out how a user's own images are laid out, and says how."""

from dataclasses import astuple, replace
from pathlib import Path

from vitlt.data import tfds
from vitlt.data.dataset import Columns, Dataset
from vitlt.data.images import Unreadable
from vitlt.data.layouts.columns import NO_GROUP, named
from vitlt.data.layouts.finder import Finder
from vitlt.data.layouts.folders import FOLDER, SUBFOLDER, Folders
from vitlt.data.layouts.found import Found, passed_over, some
from vitlt.data.layouts.label_file import LabelFile
from vitlt.data.layouts.label_files import LARGEST_FILE, find_label_files, read_files
from vitlt.data.layouts.ranking import believed, why_unused, with_folders
from vitlt.data.layouts.sheets import SHEET_SUFFIXES
from vitlt.data.listing import to_dataset
from vitlt.data.tree import Tree, ZipTree
from vitlt.errors import UserError
from vitlt.system.paths import OWN_MARK


def read_custom(path: Path, columns: Columns | None = None) -> Dataset:
    columns, suffix = columns or Columns(), path.suffix.lower()
    if path.is_dir():
        if prepared := tfds.find_prepared(path):
            _require_columns(columns, [], path)
            return replace(tfds.read_prepared(prepared), reading=(f"Read the tensorflow-datasets set in {prepared}.",))
        return _read_tree(Tree(path), columns)
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a folder with a folder of images for each class, or a CSV.")
    if suffix in SHEET_SUFFIXES:
        return _read_file(Tree(path.parent), path.name, columns)
    if suffix != ".zip":
        raise UserError(
            f"{path} is not a folder, a zip archive or a label file. Unpack an archive, or save a sheet as CSV, first."
        )
    try:
        return _read_tree(ZipTree(path), columns)
    except Unreadable as error:
        raise UserError(f"A label file in {path} is {error}. Copy or download the archive again.") from None


def _read_file(tree: Tree, name: str, columns: Columns) -> Dataset:
    """A file that is given by name is believed, whatever it is called and whatever lies beside it."""
    if tree.size(name) > LARGEST_FILE:
        raise UserError(f"{tree.root / name} is over the limit of {LARGEST_FILE >> 20} MiB. Delete unneeded columns.")
    file = LabelFile(Finder(tree), name, columns)
    file.split = None
    _require_columns(columns, [file], tree.root / name)
    if not (file.roles.paths and file.has_labels):
        lacking = "label" if file.roles.paths else "path"
        raise UserError(
            file.sheet.fault
            or f"No column of {file.sheet.where} plainly holds {lacking}s of images. Name one with --{lacking}_column, "
            "or give the folder that holds both this file and the images."
        )
    found = _as_training_if_alone(read_files(tree, [file], {}), [file])
    return to_dataset(tree, found.listing, found.notes)


def _read_tree(tree: Tree, columns: Columns) -> Dataset:
    if tree.contents().own:
        raise UserError(
            f"{tree.root} was written by vitlt, so it is not data. "
            f"Give the folder of your images; if this is it, delete its file {OWN_MARK}."
        )
    files, level = find_label_files(tree, columns), None
    if columns.label_column in (FOLDER, SUBFOLDER) and not any(file.has_labels for file in files):
        level = columns.label_column
    _require_columns(replace(columns, label_column=None) if level else columns, files, tree.root)
    by_folders = Folders(tree, level).read()
    chosen = believed(tree, files, by_folders)
    grouping = [
        file
        for file in files
        if file.roles.group and any(file.first_matches()) and not any(f.roles.group for f in chosen)
    ]
    groups = {image: group for file in grouping for image, group in file.groups().items()}
    if chosen:
        found = _as_training_if_alone(with_folders(read_files(tree, chosen, groups), by_folders), files)
    else:
        found = by_folders
        for rows in found.listing.values() if groups else ():
            rows.groups = [groups.get(name, "") for name in rows.names]
    found.notes += [f"Took the groups from {file.roles.group!r} in {file.name}." for file in grouping]
    found.notes += [why_unused(file) for file in files if file not in chosen + grouping]
    why = "without a row in the label files" if chosen else "outside the class folders"
    reading = [*found.notes, *passed_over(tree, found, why, (file.name for file in files))]
    if found.refusal or not any(rows.names for rows in found.listing.values()):
        nothing = f"There are no labelled images in {tree.root}. It should hold a folder of images for each class."
        left = [note for note in reading if note.startswith("Passed over") and "outside the class" not in note]
        left += [f"If a column of {file.name} holds the classes, name it with --label_column." for file in files[:1]]
        raise UserError("\n".join([found.refusal or nothing, *left]))
    return to_dataset(tree, found.listing, reading)


def _as_training_if_alone(found: Found, files: list[LabelFile]) -> Found:
    """A name like `test_labels.csv` means a split only beside another."""
    other_splits = any(file.split == "train" or file.roles.splits or file.roles.split_flags for file in files)
    if len(found.listing) == 1 and not other_splits:
        found.listing = {"train": next(iter(found.listing.values()))}
    return found


def _require_columns(columns: Columns, files: list[LabelFile], where: Path) -> None:
    for flag, heading in zip(("path_column", "label_column", "group_column"), astuple(columns), strict=True):
        if (
            heading
            and (flag, heading) != ("group_column", NO_GROUP)
            and not any(named(f.sheet, heading) for f in files)
        ):
            known = dict.fromkeys(repr(heading) for file in files for heading in file.sheet.columns)
            cure = f"The headings are {some(known, 20)}." if known else "Check its spelling, or drop the flag."
            raise UserError(f"--{flag} is {heading!r}, but no label file at {where} has that column. {cure}")
