"""Turns a declared table into cells, each with the config of its run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

from ml_collections import ConfigDict

from vitlt.config import resolve
from vitlt.config.checks import given_fields
from vitlt.config.fields import assign
from vitlt.config.files import split_spec, unchecked_config
from vitlt.config.words import fields_of, model_words, split_words
from vitlt.errors import UserError
from vitlt.study.tables import Axis, Table

DATA_WORDS = {  # word: its config, and its name in a heading
    "cifar10": ("cifar10_lt", "CIFAR-10"),
    "cifar100": ("cifar100_lt", "CIFAR-100"),
    "imagenet": ("imagenet", "ImageNet"),
    "imagenet_lt": ("imagenet_lt", "ImageNet-LT"),
    "places_lt": ("places_lt", "Places-LT"),
    "inat2018": ("inat2018", "iNaturalist 2018"),
    "digits": ("digits_lt", "Digits"),
    "custom": ("custom", "Your data"),
}
PAPER_MODELS = {"cnn": ("resnet32", "resnet50"), "vit": ("deit_t", "deit_s")}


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
        data = [DATA_WORDS[self.data][1] if self.data else "", f"ρ={rho}" if rho not in (None, "None", "1") else ""]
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

    def config(self, alternative: str = "", crop_own_images: bool = False) -> ConfigDict:
        file = self.file or DATA_WORDS[self.data or "cifar10"][0]
        config = unchecked_config(f"{file}:{','.join(self.alternatives[alternative])}")
        if self.file and self.data and config.data.source != self.data:
            raise UserError(f"This table's own config decides its data, so '{self.data}' cannot. Drop the word.")
        if crop_own_images and config.data.source == "custom":
            said = "".join([*self.words, split_spec(file)[0].read_text("utf-8") if self.file else ""])
            config.input.whole_frame &= "whole_frame" in said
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
        large = data in ("imagenet", "imagenet_lt", "places_lt", "inat2018")
        words = [PAPER_MODELS[word][large] if word in PAPER_MODELS else word for word in words if word != data]
        cell = Cell(row or row_words or "ce", column, tuple(split_words(column_words)), file, data, tuple(words))
        cells.append(replace(cell, declared=cell))
    return cells
