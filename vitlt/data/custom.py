"""Works out how a user's own images are laid out."""

from pathlib import Path

from vitlt.data import tfds
from vitlt.data.dataset import Columns, Dataset
from vitlt.data.listing import SPLIT_NAMES, Listing, list_class_folders, to_dataset, visible
from vitlt.data.tables import has_header, read_table
from vitlt.errors import UserError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def read_custom(path: Path, columns: Columns | None = None) -> Dataset:
    if path.is_file():
        if path.suffix.lower() not in _TABLE_SUFFIXES:
            raise UserError(
                f"{path} is not a folder, a CSV or a list. Unpack an archive, or save a sheet as CSV, first."
            )
        return to_dataset(path.parent, read_table(path))
    if not path.is_dir():
        raise UserError(f"{path} does not exist. Give a folder with a folder of images for each class, or a CSV.")
    if prepared := tfds.find_prepared(path):
        return tfds.read_prepared(prepared)
    return to_dataset(path, _from_tables(path) or _from_folders(path))


def _by_split(paths: list[Path], names: list[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path, name in zip(paths, names, strict=True):
        if (split := SPLIT_NAMES.get(name.lower())) and found.setdefault(split, path) != path:
            raise UserError(f"Both {found[split]} and {path} could be the {split} split. Move one away.")
    return found


def _from_tables(folder: Path) -> Listing:
    tables = sorted(Path(entry.path) for entry in visible(folder) if entry.name.lower().endswith(_TABLE_SUFFIXES))
    by_split = _by_split(tables, [table.stem.rpartition("_")[2] for table in tables])
    if "train" in by_split:
        listing: Listing = {}
        for split, table in by_split.items():
            for own, rows in read_table(table, split).items():
                if listing.setdefault(own, rows) is not rows:
                    raise UserError(f"{table} and another file both list {own} images. Keep each split in one file.")
        return listing
    labelled = [
        table for table in tables if table.name.lower() in ("labels.txt", "labels.csv") and _lists_images(table)
    ]
    labelled = labelled or [table for table in tables if has_header(table)]
    if len(labelled) > 1:
        raise UserError(f"Both {labelled[0]} and {labelled[1]} hold labels. Give the one to use instead of the folder.")
    return read_table(labelled[0]) if labelled else {}


def _lists_images(table: Path) -> bool:
    """`labels.txt` is as often a list of class names."""
    return has_header(table) or (table.suffix.lower() == ".txt" and bool(read_table(table)))


def _from_folders(root: Path) -> Listing:
    folders = sorted(Path(entry.path) for entry in visible(root) if entry.is_dir())
    by_split = _by_split(folders, [folder.name for folder in folders])
    # A class may be called "train", but then it holds images and no folders.
    if "train" not in by_split or not any(entry.is_dir() for entry in visible(by_split["train"])):
        return {"train": list_class_folders(root)}
    return {split: list_class_folders(root, folder.name) for split, folder in by_split.items()}
