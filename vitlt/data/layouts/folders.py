"""Layouts in which folders give the classes. Each explains a folder or returns None, and the first that does wins."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from vitlt.data.layouts.found import Found, counted, some
from vitlt.data.layouts.words import SPLIT_NAMES, UNLABELLED, holds_masks, only_a_split, rest_of, split_of
from vitlt.data.listing import Rows, rows_of_classes
from vitlt.data.tree import Tree, last_part

FOLDER, SUBFOLDER = "folder", "subfolder"  # values of --label_column that take the classes from folders
_CONTAINERS = ("images", "imgs", "jpegimages", "dataset")


def numbered(folders: list[str]) -> bool:
    """Whether names differ only in their digits, as those of batches or years do."""
    return len({re.sub(r"\d+", "", last_part(folder)) for folder in folders}) == 1


@dataclass(frozen=True)
class Folders:
    tree: Tree
    level: str | None = None  # FOLDER or SUBFOLDER, if the user has said
    in_split: bool = False
    known: frozenset[str] = frozenset()  # the training classes, while another split is read

    def read(self, top: str = "") -> Found:
        folders = self.tree.subfolders(top)
        for layout in (self._splits_in_classes, self._splits, self._wrapped):
            if found := layout(top, folders):
                return found
        return self._classes(top, folders)

    def _splits(self, top: str, folders: list[str]) -> Found | None:
        """train/cat/, test/cat/"""
        splits = self._split_folders(folders)
        if not splits:
            return None
        found, sources, known = Found(), dict[str, str](), self.known
        # Training comes first, for its classes. Then `test` comes before `test_2`, which is passed over.
        for folder in sorted(splits, key=lambda f: (splits[f] != "train", last_part(f).lower() not in SPLIT_NAMES)):
            split = splits[folder]
            if split in sources and _is_usual(sources[split]) and not _is_usual(folder):
                continue
            inner = replace(self, in_split=True, known=known).read(folder)
            labels = inner.classes()
            if (
                split == UNLABELLED
                or not labels
                or (split != "train" and known and len(labels - known) == len(labels) == 1)
            ):
                found.unlabelled[folder] = split
                continue
            found.refusal = found.refusal or inner.refusal
            found.notes += inner.notes
            found.unlabelled |= inner.unlabelled
            for own, rows in inner.listing.items():
                own = split if own == "train" or len(inner.listing) == 1 else own
                if sources.setdefault(own, folder) != folder:
                    found.refusal = f"Both {sources[own]} and {folder} could be the {own} split. Move one away."
                found.listing[own] = rows
            known = known | labels if split == "train" else known
        if "train" in found.unlabelled.values() and "train" not in found.listing:
            found.refusal = self._no_labels(next(iter(found.unlabelled)))
        return found

    def _split_folders(self, folders: list[str]) -> dict[str, str]:
        """A class may be called `train` or `test tube`, so a name is not enough."""
        splits = {f: split for f in folders if last_part(f) not in self.known and (split := split_of(last_part(f)))}
        trains = [folder for folder, split in splits.items() if split == "train"]
        alike = {
            folder: split
            for folder, split in splits.items()
            if rest_of(last_part(folder)) in [[], *(rest_of(last_part(train)) for train in trains)]
        }
        deep = [folder for folder in trains if self.tree.subfolders(folder)]
        if (deep and len(alike) > 1) or (deep and not self.in_split and any(map(_is_usual, deep))):
            classes = set(map(last_part, self.tree.subfolders(deep[0])))
            return alike | {f: s for f, s in splits.items() if classes & set(map(last_part, self.tree.subfolders(f)))}
        if trains and len(set(alike.values())) > 1 and 2 * len(alike) >= len(folders) and self.level != FOLDER:
            return alike
        if len(splits) == len(set(splits.values())) == len(folders) and self.level != FOLDER:
            return splits if all(self.tree.subfolders(folder) for folder in folders) or len(folders) == 1 else {}
        return {}

    def _splits_in_classes(self, top: str, folders: list[str]) -> Found | None:
        """cat/train/, cat/test/"""
        inner = {folder: self.tree.subfolders(folder) for folder in folders}
        if len(folders) < 2 or self.in_split or any(self.tree.contents(folder).images for folder in [top, *folders]):
            return None
        splits = {part: only_a_split(last_part(part)) for parts in inner.values() for part in parts}
        if (
            not all(splits.values())
            or "train" not in splits.values()
            or any(only_a_split(last_part(f)) for f in folders)
        ):
            return None
        found = Found(defaultdict(Rows), [f"The classes are the folders in {top or './'}, each with splits inside."])
        for folder, parts in inner.items():
            for part in parts:
                if splits[part] == UNLABELLED:
                    found.unlabelled[part] = UNLABELLED
                    continue
                for name in self.tree.images(part):
                    found.listing[str(splits[part])].add(name, last_part(folder))
                if merged := self.tree.subfolders(part):
                    found.notes.append(f"Subfolders were merged into their class: {some(merged, 3)}.")
        return found

    def _wrapped(self, top: str, folders: list[str]) -> Found | None:
        """The data is one folder further down, as unpacking an archive leaves it."""
        deep = [folder for folder in folders if self.tree.subfolders(folder) and last_part(folder) not in self.known]
        if len(folders) > 1 or self.tree.contents(top).images:
            deep = [folder for folder in deep if self._holds_a_data_set(folder) and not self.level]
        return self.read(deep[0]) if len(deep) == 1 else None

    def _holds_a_data_set(self, folder: str) -> bool:
        splits = self._split_folders(self.tree.subfolders(folder))
        return last_part(folder).lower() in _CONTAINERS or len(set(splits.values())) > 1

    def _classes(self, top: str, folders: list[str]) -> Found:
        """cat/, dog/, and perhaps a held-out or unlabelled folder beside them."""
        found, names = Found(), set(map(last_part, folders))
        for folder in [] if self.level == FOLDER or len(folders) < 3 else folders:
            split, inner = only_a_split(last_part(folder)), self.tree.subfolders(folder)
            if self.in_split and not last_part(folder).lower().startswith("unlabel"):
                continue
            if split in ("val", "test") and names & set(map(last_part, inner)) and split not in found.listing:
                held = replace(self, in_split=True, known=frozenset(names)).read(folder)
                found.listing[split], found.refusal = held.listing.get("train", Rows()), found.refusal or held.refusal
                found.notes += held.notes
            elif split in ("test", UNLABELLED):
                found.unlabelled[folder] = split
                found.notes.append(f"If {folder} is a class, say so with --label_column={FOLDER}.")
            else:
                continue
            folders = [other for other in folders if other != folder]
        inner_folders = [inner for folder in folders for inner in self.tree.subfolders(folder)]
        masks = () if self.level else tuple(inner for inner in inner_folders if holds_masks(last_part(inner)))
        inner_folders, by_subfolder = [inner for inner in inner_folders if inner not in masks], self.level == SUBFOLDER
        found.listing["train"] = rows = rows_of_classes(self.tree, inner_folders if by_subfolder else folders, masks)
        found.notes[:0] = self._remarks(top, len(set(rows.labels)), [] if by_subfolder else inner_folders)
        found.refusal = found.refusal or self._doubt(top, folders, inner_folders)
        return found

    def _remarks(self, top: str, classes: int, merged: list[str]) -> list[str]:
        notes = [f"Read {counted(classes, 'class folder')} in {top or './'}"]
        empty = [f for f in self.tree.contents(top).folders if not any(c.own or c.images for c in self.tree.walk(f))]
        if empty:
            notes.append(f"These folders have no images, so they are not classes: {some(empty)}.")
        if merged:
            notes.append(
                f"Merged {counted(len(merged), 'subfolder')} into the class above: {some(merged, 3)}. "
                f"If they are the classes, say so with --label_column={SUBFOLDER}."
            )
        return notes

    def _doubt(self, top: str, folders: list[str], inner: list[str]) -> str | None:
        loose = sorted(self.tree.contents(top).images)
        if loose and folders:
            return (
                f"{self.tree.root / top} has {len(loose)} image(s) outside any class folder, such as "
                f"{last_part(loose[0])}. Put each in a folder named for its class, or list them in a CSV."
            )
        if loose:
            return self._no_labels(top)
        if self.level == SUBFOLDER and folders and not inner:
            return f"The folders in {self.tree.root / top} have no subfolders. Drop --label_column={SUBFOLDER}."
        if self.level:
            return None
        if containers := [folder for folder in folders if last_part(folder).lower() in _CONTAINERS]:
            return f"{self._no_labels(containers[0])} If it is itself a class, say so with --label_column={FOLDER}."
        names = sorted(set(map(last_part, inner)))
        repeated = len(folders) > 1 and len(names) > 1 and 4 * len(inner) >= 3 * len(names) * len(folders)
        like_parts = len(names) > len(folders) or numbered(folders) or any(split_of(last_part(f)) for f in folders)
        if repeated and like_parts and not numbered(inner) and not any(self.tree.contents(f).images for f in folders):
            return (
                f"The classes in {self.tree.root / top} could be {some(map(last_part, folders), 3)} "
                f"(--label_column={FOLDER}), or the subfolders that those share, {some(names, 3)} "
                f"(--label_column={SUBFOLDER}). Say which. If the folders are splits, name them train, val and test."
            )
        return None

    def _no_labels(self, folder: str) -> str:
        return (
            f"Nothing gives the labels of the images in {self.tree.root / folder}. "
            "Put each in a folder named for its class, or list them in a CSV with path and label columns."
        )


def _is_usual(folder: str) -> bool:
    return last_part(folder).lower() in SPLIT_NAMES
