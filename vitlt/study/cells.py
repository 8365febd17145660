"""Turns a declared table and the user's words into cells, each with the config of its run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

from ml_collections import ConfigDict

from vitlt.config import recipes, resolve
from vitlt.config.checks import given_fields
from vitlt.config.fields import assign
from vitlt.config.files import unchecked_config
from vitlt.config.models import vit_shape
from vitlt.config.words import fields_of, model_words, split_words
from vitlt.errors import UserError
from vitlt.study.tables import Axis, Table

DATA_WORDS = {  # word: its config, and its name in a heading
    "cifar10": ("cifar10_lt", "CIFAR-10"),
    "cifar100": ("cifar100_lt", "CIFAR-100"),
    "imagenet": ("imagenet", "ImageNet"),
    "imagenet_lt": ("imagenet_lt", "ImageNet-LT"),
    "digits": ("digits_lt", "Digits"),
    "custom": ("custom", "Your data"),
}
_PAPER_MODELS = {"cnn": ("resnet32", "resnet50"), "vit": ("deit_t", "deit_s")}


@dataclass(frozen=True)
class Cell:
    """`row` and `column` are labels; the one for an unlabelled column follows the data, and is made last."""

    row: str
    column: str | None
    column_words: tuple[str, ...]
    file: str | None
    data: str | None
    words: tuple[str, ...]
    values: tuple[str, ...] = ()  # the user's `name=value` words, which apply only where they have an effect
    declared: "Cell | None" = None  # what the table asked for
    comparable: bool = True  # with the paper's figure for that

    @property
    def model(self) -> str | None:
        return next((word for word in self.words if word in model_words()), None)

    def value_of(self, name: str) -> str | None:
        return next((word.partition("=")[2] for word in self.words if word.startswith(f"{name}=")), None)

    def without(self, *words: str | None) -> tuple[str, ...]:
        return tuple(word for word in self.words if word not in words)

    @property
    def heading(self) -> str:
        if self.column is not None:
            return self.column
        rho = self.value_of("rho")
        data = [DATA_WORDS[self.data][1] if self.data else "", f"ρ={rho}" if rho not in (None, "1") else ""]
        others = [word for word in self.column_words if word not in DATA_WORDS and not word.startswith("rho=")]
        return " ".join(filter(None, [*data, *others])) or "accuracy"

    @cached_property
    def alternatives(self) -> dict[str, tuple[str, ...]]:
        """The words of each run that the cell could be, under the ones that set it apart."""

        def options(word: str) -> list[str]:
            name, equals, values = word.rpartition("=")
            return [name + equals + value for value in values.split("|")]

        combinations = product(*map(options, self.words))
        return {",".join(word for word in words if word not in self.words): words for words in combinations}

    def config(self, alternative: str = "") -> ConfigDict:
        file = self.file or DATA_WORDS[self.data or "cifar10"][0]
        config = unchecked_config(f"{file}:{','.join(self.alternatives[alternative])}")
        if self.file and self.data and config.data.source != self.data:
            raise UserError(f"This table's own config decides its data, so '{self.data}' cannot. Drop the word.")
        for word in self.values:
            fields = fields_of(word, config)
            if own := set(fields) & set(given_fields(config)):
                raise UserError(f"The table sets {own.pop()} itself, so '{word}' cannot. Name a value that it has.")
            assign(config, fields)
        return resolve(config)


def _labelled(axis: Axis) -> list[tuple[str | None, str]]:
    return list(axis.items()) if isinstance(axis, Mapping) else [(None, words) for words in axis]


def declared_cells(table: Table, folder: Path) -> list[Cell]:
    """`folder` is the study file's, where the table's own config is looked for first."""
    file = str(folder / table.config) if table.config and (folder / table.config).is_file() else table.config
    cells = []
    for (row, row_words), (column, column_words) in product(_labelled(table.rows), _labelled(table.columns)):
        words = split_words(f"{table.words},{row_words},{column_words}")
        data = next((word for word in words if word in DATA_WORDS), None if file else "cifar10")
        large = (data or "").startswith("imagenet")
        words = [_PAPER_MODELS[word][large] if word in _PAPER_MODELS else word for word in words if word != data]
        cell = Cell(row or row_words or "ce", column, tuple(split_words(column_words)), file, data, tuple(words))
        cells.append(replace(cell, declared=cell))
    return cells


def apply_words(tables: list[list[Cell]], words: list[str]) -> list[list[Cell]]:
    """A word that names something in the study narrows it to that. Any other word changes its runs."""
    data_words = [word for word in words if word in DATA_WORDS]
    if data_words:
        tables = _with_data(tables, data_words, keep_rho=any(word.startswith("rho=") for word in words))
    if data_words == ["digits"] and not any(word in model_words() and _is_vit(word) for word in words):
        tables = [[_with_small_vit(cell) for cell in cells] for cells in tables]
    # Models come first, since `native` depends on them.
    for word in sorted((word for word in words if word not in data_words), key=lambda word: word not in model_words()):
        if word in model_words():
            tables = _with_model(tables, word)
        elif "=" in word:
            tables = _with_value(tables, word)
        elif word == "native" and any(vit_shape(cell.model or "") for cells in tables for cell in cells):
            tables = [
                [_adding(cell, word) if vit_shape(cell.model or "") else cell for cell in cells] for cells in tables
            ]
        else:
            tables = [[_adding(cell, word) for cell in cells] for cells in tables]
    # Where a change made two columns the same, the first stays.
    return [list({(cell.row, cell.heading): cell for cell in reversed(cells)}.values())[::-1] for cells in tables]


def _adding(cell: Cell, word: str) -> Cell:
    return replace(cell, words=(*cell.without(word), word))


def _with_small_vit(cell: Cell) -> Cell:
    return replace(cell, words=(*cell.without(cell.model), "vit_xs")) if cell.model in _PAPER_MODELS["vit"] else cell


def _with_data(tables: list[list[Cell]], words: list[str], keep_rho: bool) -> list[list[Cell]]:
    wanted = {*words, *(["imagenet_lt"] if "imagenet" in words else [])}
    narrowed = [[cell for cell in cells if cell.data in wanted] for cells in tables]
    if any(narrowed):
        return narrowed
    if len(words) > 1:
        raise UserError(f"'{words[0]}' and '{words[1]}' both replace the data. Keep one.")
    if any(cell.column is not None and set(cell.column_words) & set(DATA_WORDS) for cells in tables for cell in cells):
        raise UserError(f"The table's own column labels name its data, so '{words[0]}' cannot replace that.")

    def changed(cell: Cell) -> Cell:
        if words == ["custom"]:  # a user's own data is subsampled only when they ask for it
            kept = cell.words if keep_rho else cell.without(f"rho={cell.value_of('rho')}")
            return replace(cell, data="custom", words=kept, comparable=False)
        return replace(cell, data=words[0])

    return [[changed(cell) for cell in cells if cell.data == cells[0].data] for cells in tables]


def _is_vit(model: str | None) -> bool:
    return model is None or bool(vit_shape(recipes.trained_like(model)))


def _with_model(tables: list[list[Cell]], model: str) -> list[list[Cell]]:
    narrowed = [[cell for cell in cells if cell.model == model] for cells in tables]
    if any(narrowed):
        return narrowed
    # It stands in for its own kind, and leaves the other kind to compare with.
    has_kind = any(_is_vit(cell.model) == _is_vit(model) for cells in tables for cell in cells)

    def changed(cell: Cell) -> Cell:
        stays = has_kind and _is_vit(cell.model) != _is_vit(model)
        return cell if stays else replace(cell, words=(*cell.without(cell.model), model))

    return [[changed(cell) for cell in cells] for cells in tables]


def _same(ours: str | None, theirs: str) -> bool:
    try:
        return ours is not None and (ours == theirs or float(ours) == float(theirs))
    except ValueError:
        return False


def _with_value(tables: list[list[Cell]], word: str) -> list[list[Cell]]:
    name, _, value = word.partition("=")
    if any(_same(cell.value_of(name), value) for cells in tables for cell in cells):
        return [[cell for cell in cells if _same(cell.value_of(name), value)] for cells in tables]

    def changed(cell: Cell) -> Cell:
        if name != "rho":
            return _adding(cell, word) if "|" in value else replace(cell, values=(*cell.values, word))
        if cell.value_of("rho") == "1":  # the balanced column is what the others are compared with
            return cell
        return replace(cell, words=(*cell.without(f"rho={cell.value_of('rho')}"), word), comparable=False)

    return [[changed(cell) for cell in cells] for cells in tables]
