"""A label file's rows, and the one image that each of them means."""

import posixpath
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from vitlt.data.layouts import words
from vitlt.data.layouts.finder import Finder, tidy
from vitlt.data.layouts.sheets import Sheet
from vitlt.data.layouts.words import split_of_folder
from vitlt.data.tree import folder_of, last_part
from vitlt.errors import UserError


class Row(NamedTuple):
    number: int  # in the sheet
    name: str
    label: str
    split: str | None
    group: str


def located(rows: list[Row], sheet: Sheet, finder: Finder, folder: str) -> Iterator[Row]:
    """Where names repeat from folder to folder, a row means the one in its split's folder, or in its class's."""
    matches = [finder.matches(row.name, folder) for row in rows]
    for fits in (_in_its_split, _in_its_class, _is_no_mask):
        if any(len(names) > 1 for names in matches):
            fewer = [[name for name in names if fits(name, row)] for row, names in zip(rows, matches, strict=True)]
            matches = fewer if 2 * sum(map(bool, fewer)) > sum(map(bool, matches)) else matches
    for row, names in zip(rows, matches, strict=True):
        if len(names) > 1:
            raise UserError(
                f"{sheet.at(row.number)}: {row.name} could be {' or '.join(sorted(names)[:2])}. "
                "Write its folder and extension in the file, or move the other images away."
            )
        if not names and (PureWindowsPath(row.name).drive or row.name.startswith("/")) and not any(matches):
            raise UserError(
                f"{sheet.at(row.number)} names {row.name}, which seems to be on another machine. "
                "Write the paths relative to the label file."
            )
        yield row._replace(name=names[0] if names else posixpath.join(folder, tidy(row.name)))


def _in_its_split(name: str, row: Row) -> bool:
    return (split_of_folder(folder_of(name)) or "train") == (row.split or "train")


def _in_its_class(name: str, row: Row) -> bool:
    return last_part(folder_of(name)) == row.label


def _is_no_mask(name: str, row: Row) -> bool:
    return not words.holds_masks(last_part(folder_of(name)))
