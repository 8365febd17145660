"""One label file: how far it can be believed, and its rows."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from vitlt.data.dataset import Columns
from vitlt.data.layouts import words
from vitlt.data.layouts.columns import Roles, roles_of, truth_of
from vitlt.data.layouts.finder import Finder
from vitlt.data.layouts.found import some
from vitlt.data.layouts.rows import Row, located
from vitlt.data.layouts.sheets import Sheet, read_sheet
from vitlt.data.layouts.words import UNLABELLED, matching, only_a_split, split_of, split_of_folder
from vitlt.data.tree import folder_of
from vitlt.errors import UserError


@dataclass(eq=False)
class LabelFile:
    finder: Finder
    name: str
    given: Columns

    @cached_property
    def sheet(self) -> Sheet:
        tree, folder = self.finder.tree, folder_of(self.name)
        return read_sheet(
            str(tree.root / self.name), tree.read(self.name), lambda c: self.finder.names_image(c, folder)
        )

    @cached_property
    def roles(self) -> Roles:
        return roles_of(self.sheet, self.given, lambda cell: bool(self.finder.matches(cell, folder_of(self.name))))

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @cached_property
    def split(self) -> str | None:
        """Going by its own name, or else by a folder that it is in."""
        own = split_of(self.stem)
        if own == UNLABELLED and "label" not in self.stem.lower():  # `predictions.csv` names no split
            own = None
        return own or split_of_folder(folder_of(self.name))

    @property
    def has_labels(self) -> bool:
        return bool(self.roles.labels or self.roles.one_hot)

    @property
    def gives_splits(self) -> bool:
        return bool(split_of(self.stem) or self.roles.splits or self.roles.split_flags)

    @property
    def called_labels(self) -> bool:
        return bool(only_a_split(self.stem) or re.search(r"(?i)label|annot|truth|class", self.stem))

    @property
    def is_template(self) -> bool:
        return bool(re.search(r"(?i)submi(ssion|t)", self.stem))

    @property
    def sure(self) -> bool:
        """That it holds labels: its headings say so, or its name does and there is no other column."""
        return self.roles.sure or (self.called_labels and len(self.roles.labels) == 1 and not self.roles.unused)

    @cached_property
    def doubt(self) -> str | None:
        """Why its labels may be nobody's judgement."""
        headings = self.roles.labels + self.roles.unused
        if self.is_template:
            return "its labels are placeholders for a submission"
        if self.given.label_column:
            return None
        predictions, columns = matching(headings, words.PREDICTION_HEADINGS), self.sheet.columns
        scores = matching(headings, words.CONFIDENCE_HEADINGS)
        scores = [heading for heading in scores if heading.lower() != "score" or "." in "".join(columns[heading])]
        predicted = scores or words.PREDICTION_FILES & set(words.words_of(self.stem))
        if (predictions or predicted) and not (predictions and self.roles.sure):  # beside those, `label` is true
            return "its labels look like a model's predictions"
        constant = {len(set(columns[heading])) for heading in self.roles.labels + self.roles.one_hot} == {1}
        if constant and len(self.sheet.lines) > 1 and not self.sheet.fault and self.split != "val":
            return "every row has the same label"
        return None

    @cached_property
    def rows(self) -> list[Row]:
        sheet, roles = self.sheet, self.roles
        if sheet.fault:
            raise UserError(sheet.fault)
        for headings, what in ((roles.paths, "path"), (roles.labels, "label")):
            if len(headings) > 1:
                flags = " or ".join(f"--{what}_column={heading!r}" for heading in headings[:6])
                raise UserError(f"Several columns of {sheet.where} could hold the {what}s. Choose one: {flags}.")
        if len(roles.splits) > 1:
            raise UserError(f"{some(roles.splits)} in {sheet.where} each give splits. Name the right one 'split'.")
        rows = []
        for number, cell in enumerate(sheet.columns[roles.paths[0]]):
            label = self._label(number) if cell or not roles.one_hot else ""
            if not cell and label:
                raise UserError(f"{sheet.at(number)} has a label but no path. Complete the row, or delete it.")
            if cell and (label or not cell.startswith("#")):
                rows.append(Row(number, cell, label, self._split(number), self._group(number)))
        return list(located(rows, sheet, self.finder, folder_of(self.name)))

    def _label(self, number: int) -> str:
        sheet, one_hot = self.sheet, self.roles.one_hot
        if not one_hot:
            return sheet.columns[self.roles.labels[0]][number] if self.roles.labels else ""
        marked = [heading for heading in one_hot if truth_of(sheet.columns[heading][number])]
        if len(marked) > 1 or not (marked or self._split(number) in ("test", UNLABELLED)):
            raise UserError(
                f"{sheet.at(number)} marks {some(marked) or 'no class'}, but an image must have exactly one class. "
                f"Correct it, or learn one column as yes or no, with --label_column={one_hot[0]!r} for example."
            )
        return marked[0] if marked else ""

    def _split(self, number: int) -> str | None:
        sheet, flags = self.sheet, self.roles.split_flags
        if any(truth_of(sheet.columns[heading][number]) for heading in self._unlabelled_columns):
            return UNLABELLED
        for heading in self.roles.splits:
            if split := only_a_split(cell := sheet.columns[heading][number]):
                return split
            raise UserError(f"{sheet.at(number)}: the {heading} is {cell!r}, but must be train, val or test.")
        marked = [split for heading, split in flags.items() if truth_of(sheet.columns[heading][number])]
        if len(marked) > 1:
            raise UserError(f"{sheet.at(number)} is marked as both {marked[0]} and {marked[1]}. Keep one.")
        if flags and not marked:
            return next((split for split in ("train", "test", "val") if split not in flags.values()), UNLABELLED)
        return marked[0] if marked else self.split

    @cached_property
    def _unlabelled_columns(self) -> list[str]:
        """Roboflow gives images without a class a column of their own."""
        return matching(self.roles.one_hot, ("unlabell?ed",))

    def first_matches(self) -> list[str]:
        """An image that each row may mean, or a blank, without judging the rest of the file."""
        matches = (self.finder.matches(cell, folder_of(self.name)) for cell in self.sheet.columns[self.roles.paths[0]])
        return [min(names, default="") for names in matches]

    def groups(self) -> dict[str, str]:
        if self.sheet.fault:
            raise UserError(self.sheet.fault)
        cells = enumerate(self.sheet.columns[self.roles.paths[0]])
        rows = [Row(number, cell, "", self.split, self._group(number)) for number, cell in cells]
        return {row.name: row.group for row in located(rows, self.sheet, self.finder, folder_of(self.name))}

    def _group(self, number: int) -> str:
        cell = self.sheet.columns[self.roles.group][number] if self.roles.group else ""
        return "" if self.roles.group != "group" and cell.lower() in words.NO_VALUE else cell

    def described(self) -> list[str]:
        sheet, roles = self.sheet, self.roles
        parts = {
            "images": roles.paths,
            "one-hot labels" if roles.one_hot else "labels": roles.one_hot or roles.labels,
            "splits": roles.splits or list(roles.split_flags),
            "groups": [roles.group] if roles.group else [],
        }
        said = "; ".join(f"{role} from {some(map(repr, headings))}" for role, headings in parts.items() if headings)
        unused = f" Columns not used: {some(map(repr, roles.unused), 8)}." if roles.unused else ""
        notes = [f"Read {self.name}: {said}.{unused}"]
        if self.doubt:
            notes.append(f"Check that {self.name} holds the true classes: {self.doubt}.")
        if sheet.encoding == "windows-1252":
            notes.append(
                f"{self.name} is not UTF-8, so it was read as Windows-1252. "
                "If the names of the classes look wrong, save it as 'CSV UTF-8'."
            )
        elif sheet.encoding != "utf-8":
            notes.append(f"{self.name} was read as {sheet.encoding.upper()}, going by its byte-order mark.")
        return notes
