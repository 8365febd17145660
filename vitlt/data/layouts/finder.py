"""From what a label file calls an image to the file itself."""

import posixpath
import unicodedata
from collections import defaultdict

from vitlt.data.images import SUFFIXES
from vitlt.data.tree import Tree


def tidy(cell: str) -> str:
    return cell.replace("\\", "/").removeprefix("./")


def has_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _folded(name: str) -> str:
    """Windows ignores letter case, and macOS writes accents decomposed."""
    return unicodedata.normalize("NFKC", name).casefold()


def _bare(name: str) -> str:
    return name.rpartition(".")[0] if has_suffix(name) else name


class Finder:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._indexes: dict[tuple[str, int], dict[str, list[str]]] = {}

    def matches(self, cell: str, folder: str) -> list[str]:
        """The file that `cell` names from `folder`, or else every image whose path ends that way.

        The extension may be left off. The search stays in `folder` if that has any images.
        """
        name = tidy(cell)
        beside = posixpath.normpath(posixpath.join(folder, name)) if folder else name
        if not name or self.tree.is_file(beside):
            return [beside] if name else []
        if "/" in name and name.startswith(f"{self.tree.root.absolute().name}/") and self.tree.is_file(f"../{name}"):
            return [name.partition("/")[2]]
        ending = "/" + _folded(name).lstrip("/")
        parts = min(2, ending.count("/"))
        alike = self._index(folder, parts).get(self._key(name, parts), [])
        found = [
            image for image in alike if f"/{_folded(image if has_suffix(name) else _bare(image))}".endswith(ending)
        ]
        return found or ([f"../{name}"] if "/" in name and self.tree.is_file(f"../{name}") else [])

    def names_image(self, cell: str, folder: str) -> bool:
        return has_suffix(cell) or bool(self.matches(cell, folder))

    @staticmethod
    def _key(name: str, parts: int) -> str:
        return "/".join(_folded(_bare(name)).split("/")[-parts:])

    def _index(self, folder: str, parts: int) -> dict[str, list[str]]:
        if (folder, parts) not in self._indexes:
            index = defaultdict(list)
            for image in self.tree.images(folder):
                index[self._key(image, parts)].append(image)
            self._indexes[folder, parts] = self._index("", parts) if folder and not index else index
        return self._indexes[folder, parts]
