"""What a layout makes of a folder, and the account of the files that it leaves."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from vitlt.data.listing import Listing
from vitlt.data.tree import Tree, ZipTree, folder_of


@dataclass
class Found:
    listing: Listing = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unlabelled: dict[str, str] = field(default_factory=dict)  # folders that are set aside, and their splits
    refusal: str | None = None  # why the layout does not explain the folder

    def names(self) -> set[str]:
        return {name for rows in self.listing.values() for name in rows.names}

    def labels(self) -> dict[str, str]:
        return {n: label for rows in self.listing.values() for n, label in zip(rows.names, rows.labels, strict=True)}

    def classes(self) -> set[str]:
        return {label for rows in self.listing.values() for label in rows.labels}


def some(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def passed_over(tree: Tree, found: Found, why: str, mentioned: Iterable[str]) -> Iterator[str]:
    """Every file under the root is used, `mentioned` or counted here. `why` is for images with no better reason."""
    used, unlabelled, unused = found.names(), Counter[str](), []
    for name in tree.images():
        if name not in used:
            if folder := next((folder for folder in found.unlabelled if name.startswith(folder)), None):
                unlabelled[folder] += 1
            else:
                unused.append(name)
    for folder, number in unlabelled.items():
        command = f"vitlt predict RUN {shlex.quote(str(tree.root / folder))}"
        advice = "unpack it, and `vitlt predict`" if isinstance(tree, ZipTree) else f"`{command}`"
        yield f"Set aside {counted(number, 'image')} without labels in {folder}; {advice} can label them."
    if unused:
        places = sorted(unused) if len(unused) < 4 else sorted({folder_of(name) or "./" for name in unused})
        yield f"Passed over {counted(len(unused), 'image')} {why}: {some(places)}."
    everything = list(tree.walk())
    if others := sorted({name for contents in everything for name in contents.others} - set(mentioned)):
        kinds = Counter(PurePosixPath(name).suffix.lower() or "without an extension" for name in others)
        shown = others if len(others) < 6 else [f"{number:,} {kind}" for kind, number in kinds.most_common()]
        yield f"Passed over {counted(len(others), 'file')} not read as images or labels: {some(shown)}."
    if own := [contents.folder for contents in everything if contents.own]:
        yield f"Passed over {counted(len(own), 'folder')} that vitlt wrote: {some(own, 3)}."
    if hidden := sum(contents.hidden for contents in everything):
        yield f"Passed over {counted(hidden, 'hidden file')} or folder{'s' * (hidden != 1)}."
