"""A label file's text as columns: a CSV, `path label` lines, or JSON Lines."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from vitlt.data.images import SUFFIXES
from vitlt.data.layouts.words import LABEL_HEADINGS, OTHER_LABEL_HEADINGS, OTHER_PATH_HEADINGS, PATH_HEADINGS, matching
from vitlt.errors import UserError

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
_LINES_ABOVE_HEADER = 30
_SEPARATORS = ",;\t|"
_END = "\0"  # a last line, which a quotation that is never closed will swallow

NamesImage = Callable[[str], bool]


@dataclass
class Sheet:
    where: str  # the file, as messages name it
    columns: dict[str, list[str]] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)  # at which each row starts
    encoding: str = "utf-8"
    fault: str | None = None  # what stopped the reading. It only matters if the file is used.

    def add(self, line: int, cells: list[str]) -> None:
        self.lines.append(line)
        for i, column in enumerate(self.columns.values()):
            column.append(sys.intern(cells[i].strip()) if i < len(cells) else "")

    def set_headings(self, headings: list[str]) -> None:
        for number, heading in enumerate(map(str.strip, headings), 1):
            self.columns[heading if heading and heading not in self.columns else f"column {number}"] = []

    def at(self, row: int) -> str:
        return f"{self.where}, line {self.lines[row]}"


def read_sheet(where: str, content: bytes, names_image: NamesImage) -> Sheet:
    """A file that says nothing of images may come back without columns."""
    from bs4 import UnicodeDammit  # slow to import

    # A byte-order mark comes first. Latin-1 takes any bytes, so the library never goes on to a statistical guess.
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252", "latin-1"])
    text, sheet = decoded.unicode_markup or "", Sheet(where, encoding=str(decoded.original_encoding))
    try:
        if where.lower().endswith(".jsonl"):
            _read_json_lines(sheet, text)
        elif table := _find_table(list(islice(_lines(text), _LINES_ABOVE_HEADER)), names_image, where):
            _read_table(sheet, text, *table, names_image)
        else:
            _read_list(sheet, text, names_image)
    except UserError as error:
        sheet.fault = str(error)
    if _END in text or sheet.encoding == "latin-1":
        sheet.fault = f"{where} is not UTF-8, UTF-16 with a byte-order mark or Windows-1252. Save it as 'CSV UTF-8'."
    return sheet


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))


def _find_table(lines: list[str], names_image: NamesImage, where: str) -> tuple[int, str, bool] | None:
    """The table's first line, its separator, and whether that line is a header. A title may stand above it."""

    def cells(number: int, separator: str) -> list[str]:
        row = next(csv.reader([lines[number][:100_000]], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in row]

    places = [(number, separator) for number in range(len(lines)) for separator in _SEPARATORS]
    for paths, labels in (
        (PATH_HEADINGS, LABEL_HEADINGS),
        (PATH_HEADINGS + OTHER_PATH_HEADINGS, LABEL_HEADINGS + OTHER_LABEL_HEADINGS),
    ):
        for place in places:
            path, label = matching(cells(*place), paths), matching(cells(*place), labels)
            if path and label and len({*path, *label}) > 1:
                return *place, True
    for number, separator in places:  # under other headings, the header is above the first image
        row = cells(number, separator)
        if len(row) > 1 and any(map(names_image, row)):
            above = {line: [cell for cell in cells(line, separator) if cell] for line in range(number)}
            if above := {line: filled for line, filled in above.items() if len(filled) > 1}:
                headed = [n for n, filled in above.items() if matching(filled, PATH_HEADINGS + OTHER_PATH_HEADINGS)]
                # A row that is wrongly taken for data is reported; one taken for the header would be lost.
                return max(headed or above, key=lambda line: len(above[line])), separator, True
            return (number, separator, False) if separator == "\t" or not where.lower().endswith(".txt") else None
    return None


def _read_table(sheet: Sheet, text: str, first: int, separator: str, headed: bool, names_image: NamesImage) -> None:
    lines = chain(islice(_lines(text), first, None), [_END])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header, line = None, first + 1
    try:
        for cells in reader:
            swallowed = (rest.split(separator) for cell in cells if len(cell) > 1 for rest in cell.splitlines()[1:])
            if any(len(rest) > 1 and any(map(names_image, rest)) for rest in swallowed):
                raise csv.Error
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise csv.Error
            if not sheet.columns:
                header = cells if headed else None
                sheet.set_headings(header or [""] * len(cells))
            if any(cell.strip() for cell in cells[len(sheet.columns) :]):
                raise UserError(
                    f"{sheet.where}, line {line} has more cells than the header. Quote text that holds {separator!r}."
                )
            if cells != header and any(cell.strip() for cell in cells):
                sheet.add(line, cells)
            line = first + reader.line_num + 1
    except csv.Error:
        raise UserError(f"{sheet.where}, line {line} has a quotation mark that is never closed. Close it.") from None


def _read_list(sheet: Sheet, text: str, names_image: NamesImage) -> None:
    """The path ends at its extension, so both it and the label may hold spaces. An id ends at the first space."""
    label = r'"?(?:[\s,;]+"?(.*?)"?)?\s*'
    with_suffix = re.compile(rf'\s*"?(.+(?:{"|".join(map(re.escape, SUFFIXES))})){label}', re.IGNORECASE)
    as_id = re.compile(rf'\s*"?([^\s,;"]+){label}')
    for number, line in enumerate(_lines(text), 1):
        if len(line) > 10_000 or not line.strip():
            continue
        comment = line.lstrip().startswith("#")
        match = with_suffix.fullmatch(line) or (None if comment else as_id.fullmatch(line))
        if match and (sheet.columns or names_image(match[1])):  # above the first image, a line is a title
            if not sheet.columns:
                sheet.set_headings(["", ""])
            sheet.add(number, [match[1], match[2] or ""])
        elif sheet.columns and not comment:
            raise UserError(f"{sheet.where}, line {number} needs an image's path and its label: {line.strip()!r}.")
        elif not sheet.columns and number > _LINES_ABOVE_HEADER:
            return


def _read_json_lines(sheet: Sheet, text: str) -> None:
    for number, line in enumerate(_lines(text), 1):
        if not line.strip():
            continue
        try:
            record = {**json.loads(line)}
        except (ValueError, TypeError, RecursionError):
            raise UserError(f"{sheet.where}, line {number} is not a JSON object. Repair it.") from None
        for key in record:
            if key not in sheet.columns:
                sheet.columns[key] = [""] * len(sheet.lines)
        sheet.add(number, [_as_cell(record.get(key)) for key in sheet.columns])


def _as_cell(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(str, value))
    return "" if value is None else str(value)
