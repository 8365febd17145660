"""Label files: a CSV with a header, or `path label` lines."""

import csv
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer

from vitlt.data.images import SUFFIXES
from vitlt.data.listing import SPLIT_NAMES, Listing, Rows
from vitlt.errors import UserError

_HEADINGS = {  # in order of preference
    "path": ("path", "filepath", "imagepath", "filename", "file", "image"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split",),
    "group": ("group",),
}
_ROWS_ABOVE_HEADER = 30


def read_lines(path: Path) -> list[str]:
    encodings = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets and Windows write
    text = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1.0).best()
    if text is None:
        raise UserError(f"{path} is not text. Save it as 'CSV UTF-8'.")
    return re.split(r"(?<=\n)|(?<=\r)(?!\n)", str(text).lstrip("\ufeff"))


def has_header(path: Path) -> bool:
    return _find_header(read_lines(path)) is not None


def read_table(path: Path, split: str = "train") -> Listing:
    """`split` is for rows that do not name their own."""
    lines = read_lines(path)
    header = _find_header(lines)
    if header is None and path.suffix.lower() != ".txt":
        raise UserError(f"{path} has no header row with a 'path' and a 'label' column. Add one.")
    listing: Listing = defaultdict(Rows)
    try:
        for number, row in _csv_rows(path, lines, *header) if header else _list_rows(lines):
            where = f"{path}, line {number}"
            if not (row["path"] and row["label"]):
                raise UserError(f"{where} needs both an image's path and its label: {lines[number - 1].strip()!r}.")
            own = SPLIT_NAMES.get(row.get("split", split).lower())
            if own is None:
                raise UserError(f"{where}: the split is {row['split']!r}, but must be train, val or test.")
            name = row["path"].replace("\\", "/").removeprefix("./")
            listing[own].add(name, sys.intern(row["label"]), row.get("group", ""))
    except csv.Error as error:
        raise UserError(f"{path} is not a valid CSV ({error}). Check its quotation marks.") from None
    return listing


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_header(lines: list[str]) -> tuple[int, str, dict[str, int]] | None:
    """The header's line, its separator, and where each column is. A title may stand above it."""
    for number, line in enumerate(lines[:_ROWS_ABOVE_HEADER]):
        for separator in ",;\t|":
            cells = [_key(cell) for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]
            matches = {role: [cells.index(n) for n in names if n in cells] for role, names in _HEADINGS.items()}
            if matches["path"] and matches["label"]:
                return number, separator, {role: found[0] for role, found in matches.items() if found}
    return None


def _csv_rows(
    path: Path, lines: list[str], start: int, separator: str, columns: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True)
    header = next(reader)
    for cells in reader:
        number = start + reader.line_num
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{path}, line {number} has more cells than the header. Quote text that holds {separator!r}."
            )
        row = {role: cells[i].strip() if i < len(cells) else "" for role, i in columns.items()}
        if any(row.values()) and cells != header and not (cells[0].startswith("#") and not row["label"]):
            yield number, row


def _list_rows(lines: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The path ends at its extension, so both it and the label may hold spaces."""
    extensions = "|".join(map(re.escape, SUFFIXES))
    pattern = re.compile(rf'\s*"?(.+(?:{extensions}))"?(?:[\s,;]+"?(.*?)"?)?\s*', re.IGNORECASE)
    started = False
    for number, line in enumerate(lines, 1):
        if match := pattern.fullmatch(line):
            started = True
            yield number, {"path": match[1], "label": match[2] or ""}
        elif line.strip() and not line.lstrip().startswith("#") and started:
            yield number, {"path": "", "label": ""}  # above the first image such a line is a title; here it is a slip
