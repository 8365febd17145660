"""The files in a folder or a zip archive. Names are relative to its root, and a folder's name ends in a slash."""

import json
import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vitlt.data.images import SUFFIXES, Unreadable
from vitlt.errors import UserError
from vitlt.system.paths import OWN_MARK

_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")
# Format 1 left its folders unmarked. These files, with these keys, show a run or a study of that time.
_OWN_RECORDS = {"config.json": {"format_version", "ingredients"}, "study.json": {"format_version", "tables"}}
_LARGEST_ZIPPED_FILE = 2**30


@dataclass
class Contents:
    folder: str
    images: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    hidden: int = 0  # `.DS_Store`, `._*`, `.ipynb_checkpoints` and the like
    own: bool = False  # vitlt wrote this folder, so it counts as empty


class Tree:
    """Each folder is listed once, when it is first asked for."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listed: dict[str, Contents] = {}

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def size(self, name: str) -> int:
        return (self.root / name).stat().st_size

    def is_file(self, name: str) -> bool:
        return os.path.isfile(os.path.join(self.root, name))

    def contents(self, folder: str = "") -> Contents:
        if folder not in self._listed:
            self._listed[folder] = self._sort_out(folder)
        return self._listed[folder]

    def walk(self, folder: str = "") -> Iterator[Contents]:
        yield (contents := self.contents(folder))
        for inner in contents.folders:
            yield from self.walk(inner)

    def images(self, folder: str = "") -> Iterator[str]:
        return (name for contents in self.walk(folder) for name in contents.images)

    def subfolders(self, folder: str) -> list[str]:
        """Those that have an image at some depth."""
        return [inner for inner in self.contents(folder).folders if any(self.images(inner))]

    def _sort_out(self, folder: str) -> Contents:
        contents = Contents(folder)
        for name, is_folder in self._entries(folder):
            if name == OWN_MARK or (name in _OWN_RECORDS and self._has_keys(folder + name, _OWN_RECORDS[name])):
                return Contents(folder, own=True)
            if name.startswith(".") or name in _SYSTEM_NAMES:
                contents.hidden += 1
            elif is_folder:
                contents.folders.append(f"{folder}{name}/")
            else:
                (contents.images if name.lower().endswith(SUFFIXES) else contents.others).append(folder + name)
        contents.folders.sort()
        contents.others.sort()
        return contents

    def _has_keys(self, name: str, keys: set[str]) -> bool:
        try:
            return keys <= set(json.loads(self.read(name)))
        except (ValueError, TypeError, IsADirectoryError, FileNotFoundError, Unreadable):
            return False

    def _entries(self, folder: str) -> Iterable[tuple[str, bool]]:
        """A link back to a folder above is not followed."""
        here = Path(folder)
        with os.scandir(self.root / here) as entries:
            for entry in entries:
                linked = entry.is_symlink() and entry.is_dir()
                if not (linked and any((self.root / above).samefile(entry) for above in (here, *here.parents))):
                    yield entry.name, entry.is_dir()


class ZipTree(Tree):
    """Read in place: nothing is unpacked onto the disk."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        try:
            self._archive = zipfile.ZipFile(root)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            raise UserError(f"{root} is not a whole zip archive. Copy or download it again.") from None
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._folders: dict[str, dict[str, bool]] = defaultdict(dict)
        for member in self._archive.infolist():
            *folders, file = self._name_of(member).split("/")
            for depth, inner in enumerate(folders):
                self._folders["".join(f"{above}/" for above in folders[:depth])][inner] = True
            if file:
                folder = "".join(f"{above}/" for above in folders)
                self._folders[folder][file], self._members[folder + file] = False, member

    def _name_of(self, member: zipfile.ZipInfo) -> str:
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(f"{self.root} has a password or an unusual compression. Unpack it, and give the folder.")
        try:  # macOS writes names in UTF-8 without setting the flag that says so
            name = member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
        except UnicodeError:
            if member.is_dir():  # the files in it make it known
                return ""
            raise UserError(f"The names in {self.root} are not UTF-8. Unpack it, and give the folder.") from None
        return name.replace("\\", "/").removeprefix("./").lstrip("/")

    def read(self, name: str) -> bytes:
        if self.size(name) > _LARGEST_ZIPPED_FILE:
            raise Unreadable("larger than the limit of 1 GiB for a file in a zip archive")
        try:
            with self._archive.open(self._members[name]) as file:
                return file.read(self.size(name) + 1)  # the stated size may be false
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise Unreadable("damaged in the zip archive") from None

    def size(self, name: str) -> int:
        if name not in self._members:
            raise FileNotFoundError(name)
        return self._members[name].file_size

    def is_file(self, name: str) -> bool:
        return name in self._members

    def _entries(self, folder: str) -> Iterable[tuple[str, bool]]:
        return self._folders[folder].items()


def folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def last_part(name: str) -> str:
    return name.removesuffix("/").rpartition("/")[2]
