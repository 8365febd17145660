"""ImageNet (Russakovsky et al., 2015) and ImageNet-LT (Liu et al., 2019), over an ordinary ImageNet copy."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from vitlt.data.dataset import Dataset
from vitlt.data.listing import Listing, Rows, is_image, list_class_folders, to_dataset, visible
from vitlt.data.tables import read_table
from vitlt.errors import UserError

_LISTS = "They are published with OLTR: https://github.com/zhmiao/OpenLongTailRecognition-OLTR"


def read_imagenet(folder: Path) -> Dataset:
    root = _root(folder)
    flat = any(is_image(entry) for entry in visible(root / "val"))
    # A flat val/ says nothing of classes; ImageNet-LT's test list labels all of it.
    test = _read_list(root, "test") if flat else list_class_folders(root, "val")
    return to_dataset(root, {"train": list_class_folders(root, "train"), "test": test})


def read_imagenet_lt(folder: Path, with_validation: bool) -> Dataset:
    root = _root(folder)
    splits = ("train", "val", "test") if with_validation else ("train", "test")
    listing: Listing = {split: _read_list(root, split) for split in splits}
    return to_dataset(root, listing)


def _root(folder: Path) -> Path:
    for root in (folder, folder / "imagenet"):
        if (root / "train").is_dir() and (root / "val").is_dir():
            return root
    raise UserError(f"ImageNet is not in {folder}, and cannot be downloaded. Point --data_dir at its train/ and val/.")


def _read_list(root: Path, split: str) -> Rows:
    name = f"ImageNet_LT_{split}.txt"
    path = next((place / name for place in (root, root / "ImageNet_LT") if (place / name).is_file()), None)
    if path is None:
        raise UserError(f"{name} is not in {root}. Put ImageNet-LT's lists there. {_LISTS}")
    rows = read_table(path, split)[split]
    # Lists name val/<wnid>/<file>. The folder gives the class its name; sorted, these are in the lists' own order.
    parts = [PurePosixPath(name).parts for name in rows.names]
    if any(len(part) != 3 for part in parts):
        raise UserError(f"{path} should have lines like 'val/n01440764/ILSVRC2012_val_00000293.JPEG 0'. {_LISTS}")
    flat = {top: any(is_image(entry) for entry in visible(root / top)) for top in ("train", "val")}
    names = [f"{top}/{file}" if flat.get(top) else f"{top}/{wnid}/{file}" for top, wnid, file in parts]
    return replace(rows, names=names, labels=[wnid for _, wnid, _ in parts])
