"""The large benchmarks, from the user's own copy of the images and the lists that were published with each."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from vitlt.data.dataset import Dataset
from vitlt.data.layouts.finder import has_suffix, tidy
from vitlt.data.layouts.sheets import read_sheet
from vitlt.data.listing import Rows, rows_of_classes, to_dataset
from vitlt.data.tree import Tree
from vitlt.errors import UserError

_OLTR = "https://github.com/zhmiao/OpenLongTailRecognition-OLTR"
_PUBLISHED_AT = {
    "ImageNet_LT": _OLTR,
    "Places_LT": _OLTR,
    "iNaturalist18": "https://github.com/facebookresearch/classifier-balancing",
}


def read_imagenet(folder: Path) -> Dataset:
    """Russakovsky et al., 2015."""
    tree = _imagenet(folder)
    if loose := tree.contents("train/").images:
        raise UserError(f"{tree.root / loose[0]} is outside any class folder. Sort train/ into a folder for each.")
    train, test = (rows_of_classes(tree, tree.subfolders(top)) for top in ("train/", "val/"))
    # A flat val/ says nothing of classes; ImageNet-LT's test list labels all of it.
    return to_dataset(
        tree, {"train": train, "test": _wnid_rows(tree, "test") if tree.contents("val/").images else test}
    )


def read_imagenet_lt(folder: Path, with_validation: bool) -> Dataset:
    """Liu et al., 2019."""
    tree = _imagenet(folder)
    return to_dataset(tree, {split: _wnid_rows(tree, split) for split in _splits(with_validation)})


def read_places_lt(folder: Path, with_validation: bool) -> Dataset:
    """Liu et al., 2019, over Places365 (Zhou et al., 2017). Classes are the lists' numbers."""
    return to_dataset(Tree(folder), {split: _list(folder, "Places_LT", split) for split in _splits(with_validation)})


def read_inat2018(folder: Path) -> Dataset:
    """Van Horn et al., 2018. Its test labels are withheld, so results are reported on its validation list."""
    lists = {"train": "train", "test": "val"}
    return to_dataset(Tree(folder), {split: _list(folder, "iNaturalist18", name) for split, name in lists.items()})


def _splits(with_validation: bool) -> tuple[str, ...]:
    return ("train", "val", "test") if with_validation else ("train", "test")


def _imagenet(folder: Path) -> Tree:
    for root in (folder, folder / "imagenet"):
        if (root / "train").is_dir() and (root / "val").is_dir():
            return Tree(root)
    raise UserError(f"ImageNet is not in {folder}, and cannot be downloaded. Point --data_dir at its train/ and val/.")


def _list(root: Path, benchmark: str, split: str) -> Rows:
    name, cure = f"{benchmark}_{split}.txt", f"The lists are published at {_PUBLISHED_AT[benchmark]}"
    path = next((place / name for place in (root, root / benchmark) if (place / name).is_file()), None)
    if path is None:
        raise UserError(f"{name} is not in {root}. Point --data_dir at the images, and put it there. {cure}")
    sheet = read_sheet(str(path), path.read_bytes(), has_suffix)
    names, labels = [*sheet.columns.values(), [], []][:2]
    if sheet.fault or not (names and all(map(has_suffix, names)) and all(map(str.isdecimal, labels))):
        raise UserError(sheet.fault or f"Each line of {path} should have a path and a class's number. {cure}")
    return Rows([tidy(name) for name in names], labels, [""] * len(names))


def _wnid_rows(tree: Tree, split: str) -> Rows:
    rows = _list(tree.root, "ImageNet_LT", split)
    # Lists name val/<wnid>/<file>. The folder gives the class its name; sorted, these are in the lists' own order.
    parts = [PurePosixPath(name).parts for name in rows.names]
    if any(len(part) != 3 for part in parts):
        raise UserError(f"The {split} list should have lines like 'val/n01440764/ILSVRC2012_val_00000293.JPEG 0'.")
    flat = {top: bool(tree.contents(f"{top}/").images) for top in ("train", "val")}
    names = [f"{top}/{file}" if flat.get(top) else f"{top}/{wnid}/{file}" for top, wnid, file in parts]
    return replace(rows, names=names, labels=[wnid for _, wnid, _ in parts])
