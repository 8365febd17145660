"""What each column of a label file holds. Headings are believed first, and contents after them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from vitlt.data.dataset import Columns
from vitlt.data.layouts import words
from vitlt.data.layouts.finder import has_suffix
from vitlt.data.layouts.sheets import Sheet
from vitlt.data.layouts.words import matching, plain

NO_GROUP = "none"
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False, "": False}
_ROWS_SAMPLED = 50


@dataclass
class Roles:
    """Lists hold the headings that fit. More than one is a doubt for the user to settle."""

    paths: list[str]
    labels: list[str] = field(default_factory=list)
    one_hot: list[str] = field(default_factory=list)
    sure: bool = False  # that the file holds labels, going by its headings
    splits: list[str] = field(default_factory=list)
    split_flags: dict[str, str] = field(default_factory=dict)  # a yes-or-no column, and the split that yes means
    group: str | None = None
    unused: list[str] = field(default_factory=list)


@lru_cache(maxsize=64)
def truth_of(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _TRUTHS.get(cell.lower())


def named(sheet: Sheet, heading: str | None) -> list[str]:
    if heading is None or heading in sheet.columns:
        return [heading] if heading else []
    return [found for found in sheet.columns if plain(found) == plain(heading)][:1]


def roles_of(sheet: Sheet, given: Columns, exists: Callable[[str], bool]) -> Roles:
    """Without `paths`, the file is not about images."""
    label, group = named(sheet, given.label_column), named(sheet, given.group_column)
    free = [heading for heading in sheet.columns if heading not in label + group]
    roles = Roles(named(sheet, given.path_column) if given.path_column else _paths(sheet, free, exists))
    if not roles.paths:
        return roles
    free = [heading for heading in free if heading not in roles.paths]
    values = {heading: set(sheet.columns[heading]) for heading in free}
    headed = matching(free, words.LABEL_HEADINGS + words.OTHER_LABEL_HEADINGS)
    binary = [h for h in free if values[h] != {""} and all(truth_of(cell) is not None for cell in values[h])]
    flags = {h: split for h in binary if (split := words.only_a_split(re.sub(r"(?i)^(is|in[\W_])", "", h)))}
    if not given.label_column:
        roles.one_hot = _one_hot(sheet, binary, list(flags), headed)
    flags = {heading: split for heading, split in flags.items() if heading not in roles.one_hot}
    free = [heading for heading in free if heading not in roles.one_hot]
    roles.splits = matching(free, ("split",)) or [h for h in free if h not in headed and _holds_splits(values[h])]
    roles.split_flags = {} if roles.splits else flags
    free = [heading for heading in free if heading not in [*roles.splits, *flags]]
    if not given.group_column:
        group = [heading for heading in matching(free, words.GROUP_HEADINGS) if values[heading] != {""}]
    if given.label_column:
        roles.labels = label
    elif not roles.one_hot:
        exact = matching(headed, ("label",))
        roles.labels = exact or _distinct(
            sheet, headed or _plausible(sheet, roles, [h for h in free if h not in group])
        )
    roles.group = next(iter(group), None)
    roles.sure = bool(roles.one_hot or (roles.labels and (headed or given.label_column)))
    roles.unused = [heading for heading in free if heading not in [*roles.labels, roles.group]]
    return roles


def _paths(sheet: Sheet, headings: list[str], exists: Callable[[str], bool]) -> list[str]:
    """A column of files that are there, or else one that looks like it, so that its files are reported missing."""

    def mostly(test: Callable[[str], bool], heading: str) -> bool:
        cells = [cell for cell in sheet.columns[heading][:: len(sheet.lines) // _ROWS_SAMPLED + 1] if cell]
        return 2 * sum(map(test, cells)) >= len(cells) > 0

    usual = matching(headings, words.PATH_HEADINGS)
    known = usual + matching(headings, words.OTHER_PATH_HEADINGS[:1])
    if found := next((heading for heading in known if mostly(exists, heading)), None):
        return [found]
    # Row numbers and class numbers can pass for the ids of 0.jpg and 1.jpg, so full names come first.
    files = [heading for heading in headings if mostly(has_suffix, heading)]
    if files:
        return [heading for heading in files if mostly(exists, heading)] or usual[:1] or files[:1]
    rows = len(sheet.lines)
    ids = [h for h in headings if 2 * len(set(sheet.columns[h])) > rows and mostly(exists, h)]
    return matching(ids, words.OTHER_PATH_HEADINGS)[:1] or ids or usual[:1]


def _one_hot(sheet: Sheet, binary: list[str], flags: list[str], headed: list[str]) -> list[str]:
    """Among one-hot columns, `train` is a vehicle and `target` a thing to shoot at."""
    others = [heading for heading in binary if heading not in flags]
    if matching(headed, ("label",)) or set(headed) - set(binary):
        return []
    if others and len(binary) > 1 and _one_in_each_row(sheet, binary):
        return binary
    return others if len(others) > 1 and not headed else []


def _one_in_each_row(sheet: Sheet, headings: list[str]) -> bool:
    rows = zip(*(sheet.columns[heading] for heading in headings), strict=True)
    return all(sum(bool(truth_of(cell)) for cell in row) == 1 for row in rows)


def _holds_splits(cells: set[str]) -> bool:
    """One misspelt value must not hide the column: it is refused later, with its line."""
    splits = [words.only_a_split(cell) for cell in cells if cell] if len(cells) < 10 else []
    return any(splits) and (all(splits) or len(set(splits) - {None}) > 1)


def _plausible(sheet: Sheet, roles: Roles, headings: list[str]) -> list[str]:
    """Columns that could be classes: not remarks or measurements, and not another value in every row."""
    remarks = matching(headings, words.REMARK_HEADINGS + words.CONFIDENCE_HEADINGS)
    found = []
    for heading in headings:
        cells = set(sheet.columns[heading]) - {""}
        measured = any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", cell) for cell in cells)
        only_choice = len(sheet.columns) == 2 and all(map(has_suffix, sheet.columns[roles.paths[0]][:1]))
        if cells and heading not in remarks and not measured and (only_choice or len(cells) < len(sheet.lines)):
            found.append(heading)
    return found


def _distinct(sheet: Sheet, headings: list[str]) -> list[str]:
    """One column for each way of sorting the rows. A class's name is kept rather than its number."""
    usual = matching(headings, words.LABEL_HEADINGS)
    kept: list[str] = []
    for heading in usual + sorted(headings, key=lambda h: all(map(str.isdecimal, sheet.columns[h]))):
        if not any(same_classes(sheet.columns[heading], sheet.columns[other]) for other in kept):
            kept.append(heading)
    return kept


def same_classes(ours: list[str], theirs: list[str]) -> bool:
    return len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))
