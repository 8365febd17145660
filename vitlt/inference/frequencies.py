"""How common the classes are where a model is used, as a user states it."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from vitlt.errors import UserError, itemise, suggestion

Frequencies = str | Path | Mapping[str, float]
_MOST_BYTES = 10**7
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? ?%?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def read_frequencies(given: Frequencies, classes: Sequence[str], train_counts: Sequence[int]) -> np.ndarray:
    """From "balanced", "natural", or counts or shares by class: a mapping, or a file with a line for each."""
    if given in ("balanced", "natural"):
        return np.array(train_counts, float) if given == "natural" else np.ones(len(classes))
    by_class = given if isinstance(given, Mapping) else _from_file(Path(given).expanduser(), classes)
    if unknown := [f"{name}{suggestion(str(name), classes)}" for name in by_class if name not in classes]:
        raise UserError(itemise("The frequencies name classes that the model does not have", unknown))
    if missing := [name for name in classes if name not in by_class]:
        raise UserError(itemise("The frequencies leave out these classes; give each a number", missing))
    counts = np.array([by_class[name] for name in classes], float)
    if not (all(0 <= count < math.inf for count in counts) and counts.any()):
        raise UserError("Frequencies are counts or shares: 0 or more, and not all 0.")
    return np.maximum(counts / counts.sum(), 1e-30)  # so that the logarithm of a class that never occurs is finite


def _from_file(path: Path, classes: Sequence[str]) -> dict[str, float]:
    """Lines of a class and a number. Titles and headings may stand above the first."""
    from bs4 import UnicodeDammit  # slow to import

    if not path.is_file():
        raise UserError(f"--frequencies is balanced, natural, estimate or a file, and there is no file {path}.")
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is over {_MOST_BYTES // 10**6} MB, too large to be a line for each class.")
    text = UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    numbers: dict[str, str] = {}
    known = {normalize("NFC", name): name for name in classes}  # a Mac's folders spell accents in another way
    for number, line in enumerate((text or "").splitlines(), 1):
        row = next(filter(None, (_class_and_number(_cells(line, separator), known) for separator in ",;\t|")), None)
        if row and row[0] not in numbers and _NUMBER.fullmatch(row[1]):
            numbers[row[0]] = row[1]
        elif (row or numbers) and line.strip(",;\t| "):
            raise UserError(
                f"{path}, line {number} needs one of the model's classes, not named before, and a plain number, as in "
                f"'{classes[0]},120' or '{classes[0]},0.25': {line.strip()[:80]!r}."
            )
    if not numbers:
        raise UserError(f"{path} needs a line for each class, such as '{classes[0]},120'.")
    given = numbers.values()
    if any(map(_THOUSANDS.fullmatch, given)) and any(text.isdecimal() and int(text) > 1 for text in given):
        raise UserError(f"In {path}, {next(filter(_THOUSANDS.fullmatch, given))} may be thousands. Drop separators.")
    return {name: float(text.rstrip("% ")) / (100 if "%" in text else 1) for name, text in numbers.items()}


def _class_and_number(cells: list[str], known: Mapping[str, str]) -> tuple[str, str] | None:
    """In either order, unless the class is itself a number. Cells without digits are remarks."""
    for i, cell in enumerate(cells):
        if (name := known.get(normalize("NFC", cell))) and len(cells) > 1 and not (i and _NUMBER.fullmatch(cell)):
            return name, ",".join(other for other in cells[:i] + cells[i + 1 :] if re.search(r"\d", other))
    return None


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]
